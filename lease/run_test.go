package lease_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/lease"
)

func TestRunReleasesHoweverItsWorkEnds(t *testing.T) {
	simulated(t, func(w world) {
		l := w.process(nil)
		require.NoError(w, l.Run(w.Context(), func(context.Context, *lease.Hold) error { return nil }))
		require.Equal(w, assert.AnError, l.Run(w.Context(), func(context.Context, *lease.Hold) error { return assert.AnError }))
		require.Panics(w, func() { _ = l.Run(w.Context(), func(context.Context, *lease.Hold) error { panic("a bug") }) })
		require.Equal(w, []string{"fence-2", "fence-3", "released-2", "released-3"}, w.records())
	})
}

func TestRunKeepsRenewingWhileItsWorkWindsDown(t *testing.T) {
	simulated(t, func(w world) {
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		err := w.process(nil).Run(ctx, func(ctx context.Context, hold *lease.Hold) error {
			<-ctx.Done()
			time.Sleep(5 * ttl)
			w.requireRefused(w.process(nil))
			require.NoError(w, hold.Context().Err())
			return ctx.Err()
		})
		require.ErrorIs(w, err, context.DeadlineExceeded)
		require.Contains(w, w.records(), "released-1")
	})
}

func TestRunReportsALossWhateverItsWorkReturned(t *testing.T) {
	for _, returned := range []error{nil, assert.AnError, context.Canceled} {
		simulated(t, func(w world) {
			err := w.process(nil).Run(w.Context(), func(ctx context.Context, hold *lease.Hold) error {
				require.NoError(w, w.process(nil).ForceRelease(ctx, hold.Fence()))
				<-ctx.Done()
				require.ErrorIs(w, context.Cause(ctx), lease.ErrLost)
				return returned
			})
			require.ErrorIs(w, err, lease.ErrLost)
		})
	}
}
