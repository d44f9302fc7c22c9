package lease_test

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

func TestAHoldEndsWhenItsRecordsSaySo(t *testing.T) {
	t.Parallel()
	for why, disturb := range map[string]func(world){
		"fence 2 has been taken": func(w world) { w.Plant(w.T, key("fence", 2), foreignFence(2, ttl)) },
		"released by force":      func(w world) { require.NoError(w, w.process(nil).ForceRelease(w.Context(), 1)) },
		"record is gone":         func(w world) { w.Remove(w.T, key("fence", 1)) },
		"has been replaced":      func(w world) { w.Plant(w.T, key("fence", 1), foreignFence(1, ttl)) },
	} {
		t.Run(why, func(t *testing.T) {
			everywhere(t, func(w world) {
				hold := w.acquire(w.process(nil))
				disturb(w)
				w.requireLost(hold)
				require.ErrorContains(w, context.Cause(hold.Context()), why)
				require.ErrorIs(w, hold.Check(w.Context()), lease.ErrLost)

				require.NoError(w, hold.Release(w.Context()))
				require.NotContains(w, w.Contents(w.T)[key("released", 1)], `"holder"`, "the number may be someone else's")
			})
		})
	}
}

func TestARenewalCountsOnlyIfItsChecksSucceed(t *testing.T) {
	t.Parallel()
	for _, check := range []rig.Op{rig.List, rig.Read} {
		t.Run(string(check), func(t *testing.T) {
			everywhere(t, func(w world) {
				var blind atomic.Bool
				hold := w.acquire(w.process(denying(func(c rig.Call) bool { return blind.Load() && c.Op == check })))
				blind.Store(true)
				w.requireLost(hold)
				require.ErrorIs(w, context.Cause(hold.Context()), controlplane.ErrAccessDenied)
				require.Contains(w, w.records(), "heartbeat-1")
			})
		})
	}
}

func TestACutOffHolderStopsAFifthOfItsTTLEarlyAndNeverRevives(t *testing.T) {
	simulated(t, func(w world) {
		var cut atomic.Bool
		hold := w.acquire(w.process(func(ctx context.Context, _ rig.Call, do func(context.Context) error) error {
			if cut.Load() {
				time.Sleep(ttl) // a store that does not even heed its context
			}
			return do(context.WithoutCancel(ctx))
		}))
		start := time.Now()
		cut.Store(true)
		w.requireLost(hold)
		require.Equal(w, ttl-ttl/5, time.Since(start))

		cut.Store(false)
		time.Sleep(3 * ttl)
		require.ErrorIs(w, hold.Check(w.Context()), lease.ErrLost)
		require.EqualValues(w, 2, w.cycle(w.process(nil)))
	})
}

func TestAHoldsTimeCountsFromWhenItsWriteWasSent(t *testing.T) {
	simulated(t, func(w world) {
		var cut atomic.Bool
		slowThenCut := after(rig.Write, "heartbeat-", func() { time.Sleep(ttl / 6); cut.Store(true) })
		start := time.Now()
		hold := w.acquire(w.process(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if cut.Load() {
				return controlplane.ErrAccessDenied
			}
			return slowThenCut(ctx, call, do)
		}))
		w.requireLost(hold)
		require.Equal(w, ttl/3+ttl-ttl/5, time.Since(start))
	})
}

func TestAHoldEndsWhenTheMachineWasSuspended(t *testing.T) {
	everywhere(t, func(w world) {
		var slept atomic.Int64
		l := w.process(nil)
		l.ShiftWallClock(func() time.Duration { return time.Duration(slept.Load()) })
		hold := w.acquire(l)
		slept.Store(int64(time.Hour))
		w.requireLost(hold)
		require.ErrorContains(w, context.Cause(hold.Context()), "not renewed for 1h")
	})
}

func TestALateReleaseLeavesTheSuccessorAlone(t *testing.T) {
	everywhere(t, func(w world) {
		var successor *lease.Hold
		slow := w.acquire(w.process(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Is(rig.Write, "released-") && successor == nil {
				successor = w.acquire(w.process(nil))
			}
			return do(context.WithoutCancel(ctx))
		}))
		require.NoError(w, slow.Release(w.Context()))
		require.NoError(w, successor.Check(w.Context()))
		w.requireRefused(w.process(nil))
	})
}

func TestNothingIsWrittenAfterAReleaseDuringARenewal(t *testing.T) {
	everywhere(t, func(w world) {
		var mu sync.Mutex
		var writes []string
		renewing := make(chan struct{})
		slow := before(rig.Write, "heartbeat-", func() { close(renewing); time.Sleep(ttl / 20) })
		hold := w.acquire(w.process(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			err := slow(ctx, call, do)
			mu.Lock()
			defer mu.Unlock()
			if call.Mutates() && !call.Is(rig.Write, "probe") {
				writes = append(writes, call.Key)
			}
			return err
		}))
		<-renewing
		require.NoError(w, hold.Release(w.Context()))
		require.NoError(w, hold.Release(w.Context()))
		time.Sleep(ttl / 2)

		mu.Lock()
		defer mu.Unlock()
		require.Equal(w, []string{key("fence", 1), key("heartbeat", 1), key("released", 1)}, writes)
	})
}

func TestAReleaseEndsTheContextFirstAndCanBeRepeated(t *testing.T) {
	simulated(t, func(w world) {
		var hold *lease.Hold
		failures := 1
		hold = w.acquire(w.process(denying(func(c rig.Call) bool {
			if !c.Is(rig.Write, "released-") {
				return false
			}
			assert.ErrorIs(w, context.Cause(hold.Context()), lease.ErrReleased)
			failures--
			return failures >= 0
		})))
		ended, cancel := context.WithCancel(w.Context())
		cancel()
		require.ErrorIs(w, hold.Release(ended), controlplane.ErrAccessDenied)
		require.NoError(w, hold.Release(ended))
		require.Contains(w, w.records(), "released-1")
	})
}

func TestAPruneThatFailsOrHangsFailsNothing(t *testing.T) {
	for _, hook := range []rig.Hook{
		denying(func(c rig.Call) bool { return c.Op == rig.Delete }),
		func(ctx context.Context, c rig.Call, do func(context.Context) error) error {
			if c.Op == rig.Delete {
				<-ctx.Done()
				return ctx.Err()
			}
			return do(ctx)
		},
	} {
		simulated(t, func(w world) {
			for range 4 {
				start := time.Now()
				hold := w.acquire(w.process(hook))
				require.Zero(w, time.Since(start))
				require.NoError(w, hold.Release(w.Context()))
				require.LessOrEqual(w, time.Since(start), time.Second)
			}
			w.cycle(w.process(nil))
			require.Equal(w, []string{"fence-4", "fence-5", "released-4", "released-5"}, w.records())
		})
	}
}

func TestNoGoroutineOutlivesRelease(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		w := world{t, site}
		running := func() bool {
			stacks := make([]byte, 4<<20)
			return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "bucketplane/lease.")
		}
		l := w.process(nil)
		w.cycle(l)
		w.cycle(l)
		hold := w.acquire(l) // the third prunes as well
		require.Eventually(t, running, time.Minute, time.Millisecond)
		require.NoError(t, hold.Release(t.Context()))
		require.False(t, running())
	})
}

func TestForceReleaseFreesAHeldOrGarbledLeaseWithoutTakingIt(t *testing.T) {
	for _, record := range []string{foreignFence(4, time.Hour), `{"holder":`, strings.Repeat("[", 1<<20)} {
		t.Run(record[:10], func(t *testing.T) {
			everywhere(t, func(w world) {
				l := w.over(w.provider(nil), lease.Options{TTL: time.Hour})
				require.ErrorIs(w, l.ForceRelease(w.Context(), 0), controlplane.ErrConflict)
				w.Plant(w.T, key("fence", 4), record)
				w.requireRefused(l)

				require.ErrorIs(w, l.ForceRelease(w.Context(), 3), controlplane.ErrConflict)
				require.ErrorIs(w, l.ForceRelease(w.Context(), 5), controlplane.ErrConflict)
				require.NoError(w, l.ForceRelease(w.Context(), 4))
				require.NoError(w, l.ForceRelease(w.Context(), 4))
				require.Equal(w, []string{"fence-4", "released-4"}, w.records())
				require.EqualValues(w, 5, w.cycle(l))
			})
		})
	}
}
