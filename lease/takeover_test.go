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

func TestALiveHolderIsNotTakenWhateverTheWallClocksSay(t *testing.T) {
	everywhere(t, func(w world) {
		behind, ahead := w.process(nil), w.process(nil)
		behind.ShiftWallClock(func() time.Duration { return -time.Hour })
		ahead.ShiftWallClock(func() time.Duration { return time.Hour })
		hold := w.acquire(behind)

		ctx, cancel := context.WithTimeout(w.Context(), ttl+ttl/2)
		defer cancel()
		_, err := ahead.Acquire(ctx)
		require.ErrorIs(w, err, lease.ErrHeld)
		require.NoError(w, hold.Check(w.Context()))
	})
}

func TestADeadHolderDatedInTheFutureIsTakenAfterItsTTL(t *testing.T) {
	everywhere(t, func(w world) {
		died := time.Now()
		w.Plant(w.T, key("fence", 1), foreignFence(1, ttl))
		require.EqualValues(w, 2, w.acquire(w.process(nil)).Fence())
		require.GreaterOrEqual(w, time.Since(died), ttl)
	})
}

func TestALongDeadHolderIsTakenAtOnce(t *testing.T) {
	everywhere(t, func(w world) {
		w.Plant(w.T, key("fence", 1), foreignFence(1, time.Second))
		time.Sleep(ttl)
		hold, err := w.process(nil).TryAcquire(w.Context())
		require.NoError(w, err)
		require.NoError(w, hold.Release(w.Context()))
	})
}

func TestTheHoldersTTLCountsAndNotTheContenders(t *testing.T) {
	everywhere(t, func(w world) {
		died := time.Now()
		w.Plant(w.T, key("fence", 1), foreignFence(1, 2*ttl))
		w.acquire(w.over(w.provider(nil), lease.Options{TTL: 5 * time.Second}))
		require.GreaterOrEqual(w, time.Since(died), 2*ttl)
	})
}

func TestASlowReadOfTheFenceDoesNotAgeAHolderWithNoHeartbeatYet(t *testing.T) {
	everywhere(t, func(w world) {
		hold := w.acquire(w.process(nil))
		w.requireRefused(w.process(before(rig.Read, "fence-", func() { time.Sleep(ttl + ttl/2) })))
		require.NoError(w, hold.Check(w.Context()))
	})
}

func TestTheWatchRunsFromTheFirstReplyToTheConfirmingRequest(t *testing.T) {
	t.Parallel()
	for name, slowRead := range map[string]int32{"a slow first request": 1, "a slow confirming reply": 2} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w world) {
				hold := w.acquire(w.process(nil))
				var reads atomic.Int32
				l := w.over(fiveMethods{w.provider(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
					slow := call.Is(rig.Read, "heartbeat-") && reads.Add(1) == slowRead
					if slow && slowRead == 1 {
						time.Sleep(ttl + ttl/6)
					}
					err := do(ctx)
					if slow && slowRead == 2 {
						time.Sleep(ttl + ttl/6)
					}
					return err
				})}, lease.Options{})
				w.requireRefused(l)
				w.requireRefused(l)
				require.NoError(w, hold.Check(w.Context()))
			})
		})
	}
}

func TestAStoreWithOnlyTheFiveMethodsHoldsALease(t *testing.T) {
	everywhere(t, func(w world) {
		plain := func() *lease.Lease { return w.over(fiveMethods{w.provider(nil)}, lease.Options{}) }
		require.EqualValues(w, 1, w.cycle(plain()))

		w.Plant(w.T, key("fence", 2), foreignFence(2, time.Second))
		time.Sleep(3 * time.Second)
		w.requireRefused(plain()) // with no ages, a fresh process has to watch first
		hold := w.acquire(plain())
		require.EqualValues(w, 3, hold.Fence())

		time.Sleep(ttl)
		w.requireRefused(plain())
		require.NoError(w, hold.Check(w.Context()))
	})
}

// forgetful is a store whose SDK retried a create and took its own record for a rival's.
type forgetful struct{ controlplane.Provider }

type forgetfulStore struct {
	controlplane.WritableControlPlaneStore
}

func (p forgetful) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore {
	return forgetfulStore{p.Provider.DatastoreControlPlaneStore()}
}

func (s forgetfulStore) PutIfAbsent(ctx context.Context, key string, data []byte) (bool, error) {
	_, err := s.WritableControlPlaneStore.PutIfAbsent(ctx, key, data)
	return false, err
}

func TestTheNonceSettlesACreateThatTheStoreReportsAsLost(t *testing.T) {
	simulated(t, func(w world) {
		require.EqualValues(w, 1, w.cycle(w.over(forgetful{w.provider(nil)}, lease.Options{})))
	})
}

func TestAWaiterIsCheapAndPrompt(t *testing.T) {
	for _, wrap := range []func(controlplane.Provider) controlplane.Provider{
		func(p controlplane.Provider) controlplane.Provider { return p },
		func(p controlplane.Provider) controlplane.Provider { return fiveMethods{p} },
	} {
		for offset := time.Duration(0); offset < 2*time.Second; offset += 100 * time.Millisecond {
			simulated(t, func(w world) {
				time.Sleep(offset) // the jitter goes by the time
				var requests atomic.Int32
				waiter := w.over(wrap(w.provider(denying(func(rig.Call) bool { requests.Add(1); return false }))), lease.Options{TTL: 30 * time.Second})

				start := time.Now()
				w.Plant(w.T, key("fence", 1), foreignFence(1, 30*time.Second))
				require.NoError(w, w.acquire(waiter).Release(w.Context()))
				require.LessOrEqual(w, requests.Load(), int32(60), "waiting out a dead holder")
				require.InDelta(w, 30, time.Since(start).Seconds(), 0.1)

				hold := w.acquire(w.over(w.provider(nil), lease.Options{TTL: 30 * time.Second}))
				requests.Store(0)
				start = time.Now()
				time.AfterFunc(30*time.Second, func() { _ = hold.Release(w.Context()) })
				w.acquire(waiter)
				require.LessOrEqual(w, requests.Load(), int32(60), "waiting for a live holder")
				require.InDelta(w, 31.25, time.Since(start).Seconds(), 1.25)
			})
		}
	}
}

func TestAListedHeartbeatThatCannotBeFoundDoesNotExpireItsHolder(t *testing.T) {
	simulated(t, func(w world) {
		hold := w.acquire(w.process(nil))
		time.Sleep(2 * ttl)
		var missed atomic.Bool
		w.requireRefused(w.process(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Is(rig.Read, "heartbeat-") && !missed.Swap(true) {
				return controlplane.ErrNotFound // a gateway's 404
			}
			return do(ctx)
		}))
		require.NoError(w, hold.Check(w.Context()))
	})
}
