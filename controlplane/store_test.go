package controlplane_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

// unreachable returns a datastore that fails the test if anything is sent to it.
func unreachable(t *testing.T) *controlplane.Datastore {
	return rig.Intercept(localstore.OpenMemory(), once, func(_ context.Context, call rig.Call, _ func(context.Context) error) error {
		t.Errorf("sent %v", call)
		return errors.New("unreachable")
	})
}

func TestABadKeyIsRefusedBeforeAnyRequest(t *testing.T) {
	root := unreachable(t).Root()
	for _, key := range []string{"/a", "a//b", "./a", "../a", "a/../b", "a\nb", "a\x00", "\u0085", "\xff", strings.Repeat("k", 1024)} {
		for _, call := range fiveCalls {
			require.ErrorIs(t, call.do(t.Context(), root, key), controlplane.ErrInvalidKey, "%s %q", call.name, key)
		}
	}
	for _, key := range []string{"", "a/", "a/.", ".."} { // good prefixes, but not keys
		require.ErrorIs(t, root.Put(t.Context(), key, nil), controlplane.ErrInvalidKey, key)
	}
}

func TestAKeyFits1024BytesWithItsPrefix(t *testing.T) {
	rig.On(t, []rig.Kind{rig.S3, rig.GCS, rig.Directory, rig.Memory}, func(t *testing.T, site *rig.Site) {
		root := site.Open(t).Root()
		key := strings.Repeat("k", 1024-len(strings.TrimPrefix(site.Prefix+"/_control/", "/")))
		require.NoError(t, root.Put(t.Context(), key, []byte("v")))
		requireRecord(t, root, key, "v")
		require.ErrorIs(t, root.Put(t.Context(), key+"k", nil), controlplane.ErrInvalidKey)
	})
}

func TestARecordHoldsAtMost8MiB(t *testing.T) {
	rig.Slow(t)
	over := bytes.Repeat([]byte("x"), 8<<20+1)
	require.ErrorIs(t, unreachable(t).Root().Put(t.Context(), "k", over), controlplane.ErrTooLarge)
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		root := site.Open(t).Root()
		require.NoError(t, root.Put(t.Context(), "most", over[1:]))
		data, err := root.Get(t.Context(), "most")
		require.NoError(t, err)
		require.True(t, bytes.Equal(over[1:], data))

		site.Plant(t, "_control/over", string(over))
		_, err = root.Get(t.Context(), "over")
		require.ErrorIs(t, err, controlplane.ErrTooLarge)
	})
}

func TestConditionsGoByVersion(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		root, ctx := site.Open(t).Root(), t.Context()
		first, err := root.Create(ctx, "k", []byte("1"))
		require.NoError(t, err)
		_, err = root.Create(ctx, "k", []byte("1"))
		require.ErrorIs(t, err, controlplane.ErrConflict)

		second, err := root.PutIfVersion(ctx, "k", []byte("2"), first)
		require.NoError(t, err)
		for _, stale := range []controlplane.Version{first, "0", "nonsense"} {
			_, err = root.PutIfVersion(ctx, "k", []byte("3"), stale)
			require.ErrorIs(t, err, controlplane.ErrConflict, stale)
			require.ErrorIs(t, root.DeleteIfVersion(ctx, "k", stale), controlplane.ErrConflict, stale)
		}
		record, err := root.Read(ctx, "k")
		require.NoError(t, err)
		require.Equal(t, "2", string(record.Data))
		require.Equal(t, second, record.Version)

		for range 2 {
			require.NoError(t, root.DeleteIfVersion(ctx, "k", second))
		}
		_, err = root.PutIfVersion(ctx, "k", []byte("4"), second)
		require.ErrorIs(t, err, controlplane.ErrConflict)
		require.NotErrorIs(t, err, controlplane.ErrNotFound)
		require.Empty(t, site.Keys(t))
	})
}

func TestAnEmptyVersionIsNeverAnUnconditionalChange(t *testing.T) {
	root := unreachable(t).Root()
	_, err := root.PutIfVersion(t.Context(), "k", nil, "")
	require.ErrorContains(t, err, "version is empty")
	require.ErrorContains(t, root.DeleteIfVersion(t.Context(), "k", ""), "version is empty")
}

func TestDeleteIfVersionSparesANewerRecordWhereTheConditionIsIgnored(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.Open(t).Root()
		for _, lostReply := range []bool{false, true} {
			p.Script(nil)
			require.NoError(t, root.Delete(t.Context(), "k"))
			v, err := root.Create(t.Context(), "k", []byte("old"))
			require.NoError(t, err)

			want := controlplane.ErrConflict
			if lostReply { // the retry must compare again
				want = controlplane.ErrOutcomeUnknown
			} else {
				p.Plant(t, "_control/k", "new")
			}
			p.Fault(rig.Forever, rig.Delete, "k", func(x *rig.Exchange) {
				x.IgnoreCondition()
				if x.Forward(); lostReply {
					p.Plant(t, "_control/k", "new")
					serverFault(x)
				}
			})
			p.Calls()
			require.ErrorIs(t, root.DeleteIfVersion(t.Context(), "k", v), want)
			require.Equal(t, rig.Stat, ops(p.Calls())[0])
			requireRecord(t, root, "k", "new")
		}
	})
}

func TestDeleteIfVersionSendsItsConditionToo(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.Open(t).Root()
		v, err := root.Create(t.Context(), "k", nil)
		require.NoError(t, err)
		p.Calls()
		require.NoError(t, root.DeleteIfVersion(t.Context(), "k", v))
		require.Equal(t, []rig.Call{{Op: rig.Stat, Key: "_control/k"}, {Op: rig.Delete, Key: "_control/k", Condition: driver.IfVersion}}, p.Calls())
	})
}

func TestANamespaceCanReadAndDeleteButNotWriteADatastoreWideKey(t *testing.T) {
	site, ctx := rig.New(t, rig.Memory), t.Context()
	infra, err := site.Open(t).Namespace("infra")
	require.NoError(t, err)
	for _, key := range []string{"writer/fence-000000000001", "lineage/head", "datastore-format"} {
		_, create := infra.Create(ctx, key, nil)
		_, swap := infra.PutIfVersion(ctx, key, nil, "1")
		for _, err := range []error{create, swap, infra.Put(ctx, key, nil), infra.PutOnce(ctx, key, nil)} {
			require.ErrorIs(t, err, controlplane.ErrInvalidKey, key)
		}
		site.Plant(t, "infra/_control/"+key, "moved")
		requireRecord(t, infra, key, "moved")
		require.NoError(t, infra.Delete(ctx, key))
	}
	require.NoError(t, infra.Put(ctx, "writers/x", nil))
	require.Equal(t, []string{"infra/_control/writers/x"}, site.Keys(t))
}

func TestANamespaceNeedsAProperName(t *testing.T) {
	for _, name := range []string{"", "_control", "Infra", "a/b", "..", "-a", "a-", "a\n", strings.Repeat("a", 65)} {
		_, err := unreachable(t).Namespace(name)
		require.ErrorIs(t, err, controlplane.ErrInvalidKey, name)
	}
}
