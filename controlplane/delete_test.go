package controlplane_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestDeleteIfVersionSucceedsWhenARivalDeletesAfterTheComparison(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		rival := site.Open(t)
		v, err := rival.Root().Create(t.Context(), "k", []byte("data"))
		require.NoError(t, err)
		overtaken := rig.Intercept(rival, controlplane.Options{}, func(ctx context.Context, c rig.Call, do func(context.Context) error) error {
			if c.Op == rig.Delete {
				require.NoError(t, rival.Root().Delete(ctx, "k"))
			}
			return do(ctx)
		})
		require.NoError(t, overtaken.Root().DeleteIfVersion(t.Context(), "k", v))
	})
}

func TestARefusedConditionalDeleteIsAConflictOnlyIfTheRecordIsThere(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		p := site.Proxy(t)
		root := p.Open(t).Root()
		for want, rival := range map[error]func(){
			nil:                      func() { site.Remove(t, "_control/k") },
			controlplane.ErrConflict: func() { site.Plant(t, "_control/k", "new") },
		} {
			site.Plant(t, "_control/k", "old")
			record, err := root.Read(t.Context(), "k")
			require.NoError(t, err)
			p.Fault(1, rig.Delete, "k", func(x *rig.Exchange) {
				rival()
				x.Fail(http.StatusPreconditionFailed, "PreconditionFailed", "The condition did not hold")
			})
			require.ErrorIs(t, root.DeleteIfVersion(t.Context(), "k", record.Version), want)
		}
	})
}
