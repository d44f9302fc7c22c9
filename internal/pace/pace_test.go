package pace_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/pace"
)

func TestADelayDoublesUpToItsLimitAndNeverSpins(t *testing.T) {
	backoff := pace.Backoff{First: time.Second, Most: 5 * time.Second}
	for n, limit := range map[int]time.Duration{0: time.Second, 2: 4 * time.Second, 3: 5 * time.Second, 1000: 5 * time.Second} {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := backoff.Delay(n)
			require.True(t, limit/2 <= delay && delay <= limit, "delay %d is %s", n, delay)
			seen[delay] = true
		}
		require.Greater(t, len(seen), 1, "no jitter")
	}
}

func TestAnEndedContextTellsItsCauseWithoutMatchingIt(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	require.NoError(t, pace.Ended(ctx))
	cause := errors.New("another call failed")
	cancel(cause)
	err := pace.Sleep(ctx, time.Hour)
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, cause)
	require.ErrorContains(t, err, cause.Error())
}

func TestOutlastEndsAGraceAfterItsParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		parent, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		ctx, stop := pace.Outlast(parent, time.Minute)
		defer stop()
		<-ctx.Done()
		require.Equal(t, time.Hour+time.Minute, time.Since(start))
	})
}
