package rig_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestTheProxyRecognisesEveryRequest(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		root, ctx := proxy.Open(t).Root(), t.Context()

		v, err := root.Create(ctx, "a b/c", []byte("1"))
		require.NoError(t, err)
		v, err = root.PutIfVersion(ctx, "a b/c", []byte("2"), v)
		require.NoError(t, err)
		_, err = root.Get(ctx, "a b/c")
		require.NoError(t, err)
		_, err = root.List(ctx, "a b/")
		require.NoError(t, err)
		require.NoError(t, root.DeleteIfVersion(ctx, "a b/c", v))

		const key = "_control/a b/c"
		require.Equal(t, []rig.Call{
			{Op: rig.Write, Key: key, Condition: driver.IfAbsent},
			{Op: rig.Write, Key: key, Condition: driver.IfVersion},
			{Op: rig.Read, Key: key},
			{Op: rig.List, Key: "_control/a b/"},
			{Op: rig.Stat, Key: key},
			{Op: rig.Delete, Key: key, Condition: driver.IfVersion},
		}, proxy.Calls())
	})
}

func TestPlantedObjectsAreSeenByEveryHandle(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "_control/writer/x", "planted")
		data, err := site.Open(t).Root().Get(t.Context(), "writer/x")
		require.NoError(t, err)
		require.Equal(t, "planted", string(data))

		site.MoveEverything(t, "infra")
		require.Equal(t, map[string]string{"infra/_control/writer/x": "planted"}, site.Contents(t))
	})
}
