package lease_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

type undeclared struct{ controlplane.Provider }

func (undeclared) Capabilities() capability.Set { return capability.Set{} }

func TestAProviderWithoutTheDeclarationIsRefusedBeforeAnyRequest(t *testing.T) {
	everywhere(t, func(w world) {
		p := w.provider(denying(func(call rig.Call) bool { return assert.Fail(w, "a request was made", call) }))
		_, err := lease.New(undeclared{p}, lease.Options{})
		var missing *capability.MissingError
		require.ErrorAs(w, err, &missing)
		require.ErrorContains(w, err, "datastoreWideLease")
	})
}

func TestTheLongestTTLIsAYear(t *testing.T) {
	simulated(t, func(w world) {
		const year = 365 * 24 * time.Hour
		_, err := lease.New(w.provider(nil), lease.Options{TTL: year})
		require.NoError(w, err)
		_, err = lease.New(w.provider(nil), lease.Options{TTL: year + time.Millisecond})
		require.ErrorContains(w, err, "at most a year")
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	simulated(t, func(w world) {
		for _, bad := range []time.Duration{-time.Second, time.Nanosecond, 3*time.Second - time.Millisecond} {
			_, err := lease.New(w.provider(nil), lease.Options{TTL: bad})
			require.ErrorContains(w, err, "at least 3s")
		}
		for _, floor := range []int64{-1, 999_999_999_999, 1 << 62} {
			_, err := w.over(w.provider(nil), lease.Options{Floor: floorOf(floor)}).Acquire(w.Context())
			require.ErrorContains(w, err, "12 digits")
		}
		_, err := w.over(w.provider(nil), lease.Options{Floor: func(context.Context) (int64, error) { return 0, assert.AnError }}).Acquire(w.Context())
		require.ErrorIs(w, err, assert.AnError)
		require.Empty(w, w.Keys(w.T))
	})
}

func TestFencesRiseAndOldRecordsArePruned(t *testing.T) {
	everywhere(t, func(w world) {
		w.Plant(w.T, "_control/writer/fence-1", "a stray key")
		for want := int64(1); want <= 6; want++ {
			require.Equal(w, want, w.cycle(w.process(nil)))
		}
		require.EqualValues(w, 41, w.cycle(w.over(w.provider(nil), lease.Options{Floor: floorOf(40)})))
		require.Contains(w, w.Keys(w.T), "_control/writer/fence-1")
		w.Remove(w.T, "_control/writer/fence-1")
		require.Contains(w, w.records(), "fence-41")
		if w.Kind == rig.Memory { // a slow machine may leave some to the next holder
			require.Equal(w, []string{"fence-41", "released-41", "released-6"}, w.records())
		}
	})
}

func TestTheFenceIsAboveEveryLeaseKey(t *testing.T) {
	everywhere(t, func(w world) {
		w.Plant(w.T, key("heartbeat", 9), "an orphan")
		require.EqualValues(w, 10, w.cycle(w.process(nil)))
	})
}

func TestOneOfManyProcessesWithTheSameHostAndPIDHolds(t *testing.T) {
	everywhere(t, func(w world) {
		holds := make(chan *lease.Hold, 6)
		var racing sync.WaitGroup
		for range cap(holds) {
			l := w.over(w.provider(nil), lease.Options{TTL: time.Minute, Holder: "twin@host"})
			racing.Go(func() {
				hold, err := l.TryAcquire(w.Context())
				if err == nil {
					holds <- hold
				} else {
					assert.ErrorContains(w, err, "held by twin@host (fence 1")
				}
			})
		}
		racing.Wait()
		require.Len(w, holds, 1)
		require.NoError(w, (<-holds).Release(w.Context()))
	})
}

func TestAcquireWaitsForItsOwnHandleAndSaysForWhom(t *testing.T) {
	everywhere(t, func(w world) {
		var first *lease.Hold
		var waitedFor []lease.Status
		l := w.over(w.provider(nil), lease.Options{Holder: "me", OnWait: func(s lease.Status) {
			waitedFor = append(waitedFor, s)
			require.NoError(w, first.Release(w.Context()))
		}})
		first = w.acquire(l)
		require.EqualValues(w, 2, w.acquire(l).Fence())
		require.Len(w, waitedFor, 1)
		require.Equal(w, "me", waitedFor[0].Holder)
	})
}

func TestTheContextBoundsTheWaitAndNotTheHold(t *testing.T) {
	simulated(t, func(w world) {
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		hold, err := w.process(nil).Acquire(ctx)
		require.NoError(w, err)

		_, err = w.process(nil).Acquire(ctx)
		require.ErrorIs(w, err, context.DeadlineExceeded)
		require.ErrorIs(w, err, lease.ErrHeld)

		time.Sleep(10 * ttl)
		require.NoError(w, hold.Check(w.Context()))
		require.NoError(w, hold.Release(ctx))
		require.ErrorIs(w, context.Cause(hold.Context()), lease.ErrReleased)
	})
}

func TestTheFloorIsAskedBeforeTheListing(t *testing.T) {
	everywhere(t, func(w world) {
		var holder *lease.Hold
		var claimed atomic.Int64
		slow := w.over(w.provider(after(rig.List, "writer/", func() {
			holder = w.acquire(w.process(nil))
			claimed.Store(holder.Fence())
		})), lease.Options{Floor: func(context.Context) (int64, error) { return claimed.Load(), nil }})

		w.requireRefused(slow)
		require.NoError(w, holder.Check(w.Context()), "the contender jumped over a live holder")
	})
}

func TestEveryOpenFenceMustExpireByItsOwnTTL(t *testing.T) {
	everywhere(t, func(w world) {
		w.Plant(w.T, key("fence", 1), foreignFence(1, time.Hour))
		w.Plant(w.T, key("fence", 2), foreignFence(2, time.Millisecond))
		time.Sleep(3 * time.Second)

		require.EqualValues(w, 1, w.requireRefused(w.process(nil)).Fence)
		require.Equal(w, []string{"fence-1", "fence-2"}, w.records())
		status, err := w.process(nil).Inspect(w.Context())
		require.NoError(w, err)
		require.Equal(w, lease.Held, status.State)
	})
}

func TestAPrunedFenceIsNotGrantedAgain(t *testing.T) {
	everywhere(t, func(w world) {
		w.cycle(w.process(nil))
		stale := w.over(w.provider(before(rig.Write, "fence-", func() {
			for range 4 {
				w.cycle(w.process(nil))
			}
		})), lease.Options{TTL: time.Hour})
		require.EqualValues(w, 6, w.cycle(stale))
	})
}

// jumper returns a contender that lists, is overtaken by a holder of fence 1, and then
// creates fence 6 on the strength of its floor.
func (w world) jumper(o lease.Options) (jumper *lease.Lease, lower func() *lease.Hold) {
	var holder *lease.Hold
	o.Floor = floorOf(5)
	return w.over(w.provider(before(rig.Write, "fence-", func() {
		holder = w.acquire(w.over(w.provider(nil), lease.Options{TTL: 2 * ttl}))
	})), o), func() *lease.Hold { return holder }
}

func TestALowerFenceThatTheFirstListingMissedIsWaitedOut(t *testing.T) {
	everywhere(t, func(w world) {
		jumper, lower := w.jumper(lease.Options{})
		hold := w.acquire(jumper)
		require.ErrorIs(w, context.Cause(lower().Context()), lease.ErrLost, "two holds overlap")
		require.EqualValues(w, 6, hold.Fence(), "it was renewed during a wait longer than its TTL")
	})
}

func TestAFenceThatHasNotPassedItsChecksIsNeverMarkedReleased(t *testing.T) {
	everywhere(t, func(w world) {
		ctx, cancel := context.WithCancel(w.Context())
		defer cancel()
		jumper, _ := w.jumper(lease.Options{TTL: time.Hour, OnWait: func(lease.Status) { cancel() }})
		_, err := jumper.Acquire(ctx)
		require.ErrorIs(w, err, context.Canceled)
		require.Contains(w, w.records(), "fence-6")
		require.NotContains(w, w.records(), "released-6")
		w.requireRefused(w.process(nil))
	})
}

func TestARivalsFenceIsNeverMarkedReleased(t *testing.T) {
	everywhere(t, func(w world) {
		ctx, cancel := context.WithCancel(w.Context())
		defer cancel()
		var rival *lease.Hold
		_, err := w.process(before(rig.Write, "fence-", func() {
			rival = w.acquire(w.process(nil))
			cancel()
		})).Acquire(ctx)
		require.ErrorIs(w, err, context.Canceled)
		require.NoError(w, rival.Check(w.Context()))
	})
}

func TestGivingUpAfterTheCreateLeavesTheLeaseFree(t *testing.T) {
	simulated(t, func(w world) {
		ctx, cancel := context.WithCancel(w.Context())
		defer cancel()
		_, err := w.process(after(rig.Write, "fence-", cancel)).Acquire(ctx)
		require.ErrorIs(w, err, context.Canceled)
		require.Equal(w, []string{"fence-1", "released-1"}, w.records())
	})
}

func TestAHoldWhoseCreateWasAnsweredAfterItsTTLIsNotReturned(t *testing.T) {
	everywhere(t, func(w world) {
		late := func() *lease.Lease { return w.process(after(rig.Write, "fence-", func() { time.Sleep(ttl) })) }
		_, err := late().TryAcquire(w.Context())
		require.ErrorIs(w, err, lease.ErrLost)
		require.Equal(w, []string{"fence-1"}, w.records())
		if w.Kind == rig.Memory {
			require.EqualValues(w, 3, w.acquire(late()).Fence())
		}
	})
}

func TestARecordThatVanishesAfterTheListingMeansLookingAgain(t *testing.T) {
	everywhere(t, func(w world) {
		w.Plant(w.T, key("fence", 1), foreignFence(1, time.Hour))
		l := w.process(after(rig.List, "writer/", func() {
			w.Plant(w.T, key("fence", 3), foreignFence(3, time.Hour))
			w.Remove(w.T, key("fence", 1))
		}))
		require.EqualValues(w, 3, w.requireRefused(l).Fence)
	})
}

func TestOneDeadlineCoversRecordsThatKeepVanishing(t *testing.T) {
	simulated(t, func(w world) {
		w.Plant(w.T, key("fence", 1), foreignFence(1, time.Hour))
		l := w.process(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Is(rig.Read, "fence-") {
				return controlplane.ErrNotFound
			}
			return do(ctx)
		})
		w.requireRefused(l)

		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		_, err := l.Acquire(ctx)
		require.ErrorIs(w, err, context.DeadlineExceeded)
		require.Equal(w, time.Minute, time.Since(start))
	})
}

func TestAStoreThatCannotBeReadIsNeverTakenForAFreeLease(t *testing.T) {
	simulated(t, func(w world) {
		w.acquire(w.process(nil))
		time.Sleep(2 * ttl)
		for _, part := range []string{"writer/", "fence-", "heartbeat-"} {
			_, err := w.process(denying(func(c rig.Call) bool { return c.Is(rig.List, part) || c.Is(rig.Read, part) })).Acquire(w.Context())
			require.ErrorIs(w, err, controlplane.ErrAccessDenied)
			require.False(w, errors.Is(err, lease.ErrHeld))
		}
		require.Equal(w, []string{"fence-1", "heartbeat-1"}, w.records())
	})
}
