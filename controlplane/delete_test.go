package controlplane_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/rig"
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
