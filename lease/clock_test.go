package lease_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

func TestBehindAGatewayWithAnotherClockOnlyADeadHolderIsTakenOver(t *testing.T) {
	t.Parallel()
	for _, ahead := range []time.Duration{35 * time.Second, 3 * time.Hour, -3 * time.Hour} {
		t.Run(ahead.String(), func(t *testing.T) {
			throughProxy(t, func(direct, w world, proxy *rig.Proxy) {
				proxy.Script(rig.ShiftDate(ahead))
				hold := direct.acquire(direct.over(direct.provider(nil), lease.Options{TTL: 30 * time.Second}))
				w.requireRefused(w.process(nil))
				require.NoError(w, hold.Check(w.Context()))
				require.NoError(w, hold.Release(w.Context()))

				died := time.Now()
				w.Plant(w.T, key("fence", 2), foreignFence(2, 4*time.Second))
				require.EqualValues(w, 3, w.acquire(w.process(nil)).Fence())
				require.GreaterOrEqual(w, time.Since(died), 4*time.Second)
			})
		})
	}
}

func TestBehindAGatewayThatIsAheadALongDeadHolderIsStillTakenAtOnce(t *testing.T) {
	throughProxy(t, func(_, w world, proxy *rig.Proxy) {
		proxy.Script(rig.ShiftDate(35 * time.Second))
		w.Plant(w.T, key("fence", 1), foreignFence(1, time.Second))
		time.Sleep(ttl)
		hold, err := w.process(nil).TryAcquire(w.Context())
		require.NoError(w, err)
		require.NoError(w, hold.Release(w.Context()))
	})
}

func TestIfAgesCannotBeCheckedTheHolderIsWatchedInstead(t *testing.T) {
	for _, op := range []rig.Op{rig.Write, rig.Read} {
		simulated(t, func(w world) {
			w.Plant(w.T, key("fence", 1), foreignFence(1, ttl))
			time.Sleep(time.Hour)
			l := w.process(denying(func(call rig.Call) bool { return call.Is(op, "age-check") }))
			start := time.Now()
			w.requireRefused(l)
			w.acquire(l)
			require.InDelta(w, ttl.Seconds(), time.Since(start).Seconds(), 0.1)
		})
	}
}

func TestAWaiterChecksAgesOnlyBeforeATakeover(t *testing.T) {
	simulated(t, func(w world) {
		w.acquire(w.process(nil))
		ctx, cancel := context.WithTimeout(w.Context(), 10*ttl)
		defer cancel()
		_, err := w.process(nil).Acquire(ctx)
		require.ErrorIs(w, err, lease.ErrHeld)
		require.NotContains(w, w.Keys(w.T), "_control/lineage/bucketplane/age-check")
	})
}
