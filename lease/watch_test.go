package lease_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

// watchFor watches until an error or for so long, and returns the states and the error.
func (w world) watchFor(l *lease.Lease, limit time.Duration) (states []lease.State, err error) {
	ctx, cancel := context.WithTimeout(w.Context(), limit)
	defer cancel()
	for status, err := range l.Watch(ctx) {
		if err != nil {
			return states, err
		}
		states = append(states, status.State)
	}
	return states, nil
}

func TestAWatchEndsWithTheErrorOfItsContextOrOfTheStore(t *testing.T) {
	simulated(t, func(w world) {
		states, err := w.watchFor(w.process(nil), time.Minute)
		require.Equal(w, []lease.State{lease.Free}, states)
		require.ErrorIs(w, err, context.DeadlineExceeded)

		states, err = w.watchFor(w.process(denying(func(rig.Call) bool { return true })), time.Minute)
		require.Empty(w, states)
		require.ErrorIs(w, err, controlplane.ErrAccessDenied)
	})
}

func TestAWatcherOfAQuietLeaseListsOnlyEveryTwentySeconds(t *testing.T) {
	for state, prepare := range map[lease.State]func(world){
		lease.Free:     func(world) {},
		lease.Held:     func(w world) { w.Plant(w.T, key("fence", 1), foreignFence(1, time.Hour)) },
		lease.Released: func(w world) { w.cycle(w.process(nil)) },
		lease.Expired: func(w world) {
			w.Plant(w.T, key("fence", 1), foreignFence(1, ttl))
			time.Sleep(time.Hour)
		},
	} {
		t.Run(string(state), func(t *testing.T) {
			simulated(t, func(w world) {
				prepare(w)
				var listings atomic.Int32
				states, err := w.watchFor(w.process(countingListings(&listings)), 50*time.Second)
				require.ErrorIs(w, err, context.DeadlineExceeded)
				require.Equal(w, []lease.State{state}, states)
				require.EqualValues(w, 3, listings.Load(), "at 0, 20 and 40 s")
			})
		})
	}
}
