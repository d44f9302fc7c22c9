package lease_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

func countingListings(listings *atomic.Int32) rig.Hook {
	return func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Op == rig.List {
			listings.Add(1)
		}
		return do(ctx)
	}
}

func TestInspectListsOnce(t *testing.T) {
	simulated(t, func(w world) {
		w.acquire(w.process(nil))
		var listings atomic.Int32
		monitor := w.process(countingListings(&listings))

		status, err := monitor.Inspect(w.Context())
		require.NoError(w, err)
		require.Equal(w, lease.Held, status.State)
		require.EqualValues(w, 1, listings.Load())
	})
}

func TestAHandleThatOnlyInspectsForgetsEarlierHolders(t *testing.T) {
	simulated(t, func(w world) {
		holder := w.process(nil)
		monitor := w.process(nil)
		for range 5 {
			w.cycle(holder)
			_, err := monitor.Inspect(w.Context())
			require.NoError(w, err)
		}
		require.Equal(w, 1, monitor.Sightings())
	})
}
