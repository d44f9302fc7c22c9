package lease_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
)

// These run in fake time, which also fails a test if a goroutine outlives it.

// distant returns a process with the default TTL, whose requests take some time.
func (w world) distant(o lease.Options, latency time.Duration) (*lease.Lease, *faultstore.Handle) {
	process := faultstore.Open(w.Open(w.T), controlplane.Options{})
	process.Inject(faultstore.Rule{Fault: faultstore.Delay(latency)})
	l, err := lease.New(process.Provider(), o)
	require.NoError(w, err)
	return l, process
}

// serve runs Serve beside the test, and returns a function that ends it and gives its error.
func (w world) serve(l *lease.Lease, work func(context.Context, *lease.Hold) error) (stop func() error) {
	ctx, cancel := context.WithCancel(w.Context())
	result := make(chan error)
	go func() { result <- l.Serve(ctx, work) }()
	return func() error { cancel(); return <-result }
}

// jobs returns work that takes ten seconds, and counts the jobs that it has finished.
func jobs(done *atomic.Int32) func(context.Context, *lease.Hold) error {
	return func(ctx context.Context, _ *lease.Hold) error {
		if pace.Sleep(ctx, 10*time.Second) == nil {
			done.Add(1)
		}
		return nil
	}
}

func TestALoneWaiterIsGrantedTheLeaseWithinTwoJobs(t *testing.T) {
	prompt := 0
	for trial := range uint64(100) {
		simulated(t, func(w world) {
			draw := func(salt uint64, below time.Duration) time.Duration {
				return time.Duration(storm.Mix(trial*3+salt) % uint64(below))
			}
			holder, _ := w.distant(lease.Options{}, draw(0, 100*time.Millisecond))
			waiter, _ := w.distant(lease.Options{}, draw(1, 100*time.Millisecond))
			var done atomic.Int32
			stop := w.serve(holder, jobs(&done))
			time.Sleep(time.Second + draw(2, 30*time.Second))
			before := done.Load()
			require.NoError(w, waiter.Run(w.Context(), func(context.Context, *lease.Hold) error {
				if done.Load()-before <= 2 {
					prompt++
				}
				return nil
			}))
			require.ErrorIs(w, stop(), context.Canceled)
		})
	}
	t.Log(prompt, "of 100")
	require.GreaterOrEqual(t, prompt, 99)
}

func TestAHolderWithNoWaiterTakesTheLeaseAgainWithNoPause(t *testing.T) {
	simulated(t, func(w world) {
		var done atomic.Int32
		stop := w.serve(w.process(nil), jobs(&done))
		time.Sleep(5 * time.Second)
		w.requireRefused(w.process(nil)) // which is no waiting
		time.Sleep(95*time.Second + time.Millisecond)
		require.EqualValues(w, 10, done.Load())
		require.ErrorIs(w, stop(), context.Canceled)
	})
}

func TestAHolderLearnsThatItIsWantedAndWaitersKeysDoNotPileUp(t *testing.T) {
	everywhere(t, func(w world) {
		hold := w.acquire(w.process(nil))
		w.requireRefused(w.process(nil))
		require.NoError(w, hold.Check(w.Context()))
		select {
		case <-hold.Wanted():
			w.Fatal("TryAcquire told the holder")
		default:
		}
		go func() {
			<-hold.Wanted()
			assert.NoError(w, hold.Release(context.Background()))
		}()
		w.acquire(w.process(nil))
		require.Eventually(w, func() bool {
			return !slices.ContainsFunc(w.Keys(w.T), func(key string) bool { return strings.Contains(key, "wanted-") })
		}, time.Minute, 50*time.Millisecond)
	})
}

func TestAHoldThatIsWantedBeforeItsGrantKnowsSoAtOnce(t *testing.T) {
	simulated(t, func(w world) {
		hold := w.acquire(w.process(after(rig.Write, "fence-", func() {
			w.Plant(w.T, key("wanted", 1), `{"fence":1,"holder":"other@host-a"}`)
		})))
		select {
		case <-hold.Wanted():
		default:
			w.Fatal("the holder must wait for a renewal to learn of the waiter")
		}
	})
}

func TestServeOutlastsABucketThatIsDownForTenMinutes(t *testing.T) {
	simulated(t, func(w world) {
		l, process := w.distant(lease.Options{}, 0)
		var fence atomic.Int64
		stop := w.serve(l, func(ctx context.Context, hold *lease.Hold) error {
			fence.Store(hold.Fence())
			<-ctx.Done()
			return ctx.Err()
		})
		time.Sleep(time.Second)
		time.AfterFunc(10*time.Minute, process.Inject(faultstore.Rule{Fault: faultstore.LoseRequest()}))
		time.Sleep(10*time.Minute + 20*time.Second)
		require.EqualValues(w, 2, fence.Load())
		require.ErrorIs(w, stop(), context.Canceled)
		require.Contains(w, w.records(), "released-2")
	})
}

func TestServeReturnsAtOnceOnADenialOrAFailureOfItsWork(t *testing.T) {
	everywhere(t, func(w world) {
		l, process := w.distant(lease.Options{}, 0)
		fail := func(context.Context, *lease.Hold) error { return assert.AnError }
		require.ErrorIs(w, l.Serve(w.Context(), fail), assert.AnError)
		require.Contains(w, w.records(), "released-1")

		sent := len(process.Requests())
		process.Inject(faultstore.Rule{Fault: faultstore.Deny()})
		require.ErrorIs(w, l.Serve(w.Context(), fail), controlplane.ErrAccessDenied)
		require.Len(w, process.Requests(), sent+1)
	})
}

func TestServeGoesOnIfItsWorkFailsBecauseTheLeaseWasTaken(t *testing.T) {
	simulated(t, func(w world) {
		l := w.process(nil)
		require.ErrorContains(w, l.Serve(w.Context(), func(ctx context.Context, hold *lease.Hold) error {
			if hold.Fence() == 1 {
				assert.NoError(w, l.ForceRelease(ctx, 1))
			}
			return fmt.Errorf("fence %d failed", hold.Fence())
		}), "fence 2 failed")
	})
}

func TestAWaiterAsksForTheFloorOnlyWhenItMayBeGranted(t *testing.T) {
	simulated(t, func(w world) {
		hold, asked := w.acquire(w.process(nil)), 0
		time.AfterFunc(time.Hour, func() { _ = hold.Release(w.Context()) })
		l, _ := w.distant(lease.Options{Floor: func(context.Context) (int64, error) { asked++; return 0, nil }}, 0)
		require.NoError(w, l.Run(w.Context(), func(context.Context, *lease.Hold) error { return nil }))
		require.Equal(w, 2, asked)
	})
}

func TestAWatcherSeesEachChangeAndTheHoldersAddress(t *testing.T) {
	everywhere(t, func(w world) {
		var hold *lease.Hold
		var seen []string
		steps := []func(){
			func() { hold = w.acquire(w.over(w.provider(nil), lease.Options{TTL: time.Hour, Address: "host-a:80"})) },
			func() { require.NoError(w, hold.Release(w.Context())) },
			func() { w.Plant(w.T, key("fence", 2), foreignFence(2, 5*time.Second)) },
			func() {},
		}
		for status, err := range w.process(denying(rig.Call.Mutates)).Watch(w.Context()) {
			require.NoError(w, err)
			if seen = append(seen, fmt.Sprint(status.State, " ", status.Fence, " ", status.Address)); len(seen) > len(steps) {
				break
			}
			steps[len(seen)-1]()
		}
		require.Equal(w, []string{"free 0 ", "held 1 host-a:80", "released 1 host-a:80", "held 2 ", "expired 2 "}, seen)
	})
}

func TestServeGoesOnIfItsWorkReleasesTheHoldItself(t *testing.T) {
	simulated(t, func(w world) {
		require.ErrorIs(w, w.process(nil).Serve(w.Context(), func(ctx context.Context, hold *lease.Hold) error {
			if hold.Fence() > 1 {
				return assert.AnError
			}
			assert.NoError(w, hold.Release(ctx))
			<-ctx.Done()
			return ctx.Err()
		}), assert.AnError)
	})
}

func TestAReleaseThatIsPrunedBetweenTwoLooksIsStillSeenSoon(t *testing.T) {
	simulated(t, func(w world) {
		hold := w.acquire(w.over(w.provider(nil), lease.Options{TTL: time.Hour}))
		time.AfterFunc(61*time.Second, func() {
			assert.NoError(w, hold.Release(w.Context()))
			w.cycle(w.process(nil))
			w.cycle(w.process(nil))
		})
		start, watched := time.Now(), make(chan time.Duration)
		go func() {
			for status, err := range w.over(w.provider(nil), lease.Options{TTL: time.Hour}).Watch(w.Context()) {
				if !assert.NoError(w, err) || status.Fence > 1 {
					break
				}
			}
			watched <- time.Since(start)
		}()
		w.acquire(w.over(w.provider(nil), lease.Options{TTL: time.Hour}))
		require.Less(w, time.Since(start), 66*time.Second)
		require.Less(w, <-watched, 66*time.Second)
	})
}
