package lease_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
)

// These tests are about conditions in which a lease is safe, and could still spin, stall or
// fail in silence.

func doNothing(context.Context, *lease.Hold) error { return nil }

func TestServePausesBetweenBriefHoldsAndWarnsOnce(t *testing.T) {
	simulated(t, func(w world) {
		var log bytes.Buffer
		l, _ := w.distant(lease.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}, 0)
		const longHold = 20
		var gaps []time.Duration // before each hold
		ended := time.Now()
		require.ErrorIs(w, l.Serve(w.Context(), func(context.Context, *lease.Hold) error {
			gaps = append(gaps, time.Since(ended))
			switch len(gaps) {
			case longHold:
				time.Sleep(time.Second)
			case longHold + 4:
				return assert.AnError
			}
			ended = time.Now()
			return nil
		}), assert.AnError)

		assert.Equal(w, []time.Duration{0, 0, 0}, gaps[:3])
		assert.InDelta(w, 375*time.Millisecond, gaps[3], float64(125*time.Millisecond))
		assert.InDelta(w, 3750*time.Millisecond, gaps[longHold-1], float64(1250*time.Millisecond))
		assert.Equal(w, []time.Duration{0, 0, 0}, gaps[longHold:longHold+3], "a long hold starts the count again")
		assert.Equal(w, 2, strings.Count(log.String(), "level=WARN"), "one for each series of brief holds")
	})
}

func TestAPrunerThatStopsHalfwayDoesNotReopenAReleasedFence(t *testing.T) {
	everywhere(t, func(w world) {
		w.cycle(w.over(w.provider(nil), lease.Options{TTL: 6 * time.Hour}))
		w.Plant(w.T, key("fence", 2), foreignFence(2, time.Second))

		// It deletes whatever it means to, but for fence records, and dies without a release.
		pruner := w.over(w.provider(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			switch {
			case call.Is(rig.Delete, "fence-"):
				<-ctx.Done()
				return ctx.Err()
			case call.Is(rig.Write, "released-"):
				return driver.ErrAccessDenied
			}
			return do(ctx)
		}), lease.Options{})
		require.Error(w, w.acquire(pruner).Release(w.Context()))

		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		require.NoError(w, w.process(nil).Run(ctx, doNothing), "a released fence was waited for")
	})
}

// together calls RunOnce on all the leases at once, and returns how often the job ran.
func (w world) together(leases []*lease.Lease, lasts time.Duration) int {
	var runs atomic.Int32
	var hosts sync.WaitGroup
	for _, l := range leases {
		hosts.Go(func() {
			_, err := l.RunOnce(w.Context(), "monday", func(ctx context.Context, _ *lease.Hold) error {
				runs.Add(1)
				return pace.Sleep(ctx, lasts)
			})
			assert.NoError(w, err)
		})
	}
	hosts.Wait()
	return int(runs.Load())
}

func TestOneOfSeveralCallersWithDifferentFloorsRunsTheJob(t *testing.T) {
	for trial := range uint64(100) {
		simulated(t, func(w world) {
			var leases []*lease.Lease
			for host := range 2 + trial%2 {
				latency := 20*time.Millisecond + time.Duration(storm.Mix(trial*3+host)%uint64(20*time.Millisecond))
				l, _ := w.distant(lease.Options{Floor: floorOf(int64(host) * 5)}, latency)
				leases = append(leases, l)
			}
			require.Equal(w, 1, w.together(leases, 0), "runs of the job in trial %d", trial)
		})
	}
}

func TestACrowdOfCallersAllSucceedWhereAKeyTakesOneWriteASecond(t *testing.T) {
	for _, c := range []struct {
		hosts uint64
		lasts time.Duration
	}{{16, 0}, {100, 0}, {100, time.Hour}} {
		t.Run(fmt.Sprint(c.hosts, " hosts, for ", c.lasts), func(t *testing.T) {
			simulated(t, func(w world) {
				var limit rig.WriteLimit
				var leases []*lease.Lease
				for host := range c.hosts {
					l, process := w.distant(lease.Options{}, time.Duration(storm.Mix(host)%uint64(50*time.Millisecond)))
					process.Inject(faultstore.Rule{Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
						if !limit.Admits(rig.Call(r)) {
							return faultstore.Throttle()(ctx, r, send)
						}
						return send(ctx)
					}})
					leases = append(leases, l)
				}
				require.Equal(w, 1, w.together(leases, c.lasts))
			})
		})
	}
}

func TestAJobThatIsThrottledForEverIsAnError(t *testing.T) {
	simulated(t, func(w world) {
		l, process := w.distant(lease.Options{}, 0)
		process.Inject(faultstore.Rule{Op: faultstore.Write, Fault: faultstore.Throttle()})
		ran, err := l.RunOnce(w.Context(), "monday", doNothing)
		require.False(w, ran)
		require.ErrorContains(w, err, "gave up")
	})
}

func TestAJobIsNotSkippedOnAccountOfItsCallersOwnAbandonedFence(t *testing.T) {
	simulated(t, func(w world) {
		l, process := w.distant(lease.Options{}, 0)
		var created atomic.Bool
		process.Inject(faultstore.Rule{Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
			call := rig.Call(r)
			if call.Is(rig.Write, "fence-") {
				created.Store(true)
			}
			if call.Is(rig.List, "/done/") {
				created.Store(false)
			}
			if call.Is(rig.List, "writer/") && created.Load() {
				return faultstore.Throttle()(ctx, r, send)
			}
			return send(ctx)
		}})
		_, err := l.RunOnce(w.Context(), "monday", doNothing)
		require.Error(w, err, "the job was skipped in silence")
	})
}

func TestAJobIsNotStartedUnderAHoldThatWasLostDuringTheLastLook(t *testing.T) {
	simulated(t, func(w world) {
		looks := 0
		paused := w.process(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Is(rig.Write, "heartbeat-") {
				return driver.ErrAccessDenied
			}
			err := do(ctx)
			if call.Is(rig.List, "/done/") {
				looks++
				if looks == 2 { // the one under the lease, whose reply is stale by the time it arrives
					time.Sleep(2 * ttl)
					assert.True(w, w.once(w.process(nil), "monday", nil))
				}
			}
			return err
		})
		ran, err := paused.RunOnce(w.Context(), "monday", doNothing)
		require.False(w, ran, "the job was started twice")
		require.ErrorIs(w, err, lease.ErrLost)
	})
}

func TestARecordThatIsRefusedAndYetAbsentIsAnError(t *testing.T) {
	for _, refused := range []string{"/fence-", "/released-", "/done/", "the fence in place of a moved one"} {
		t.Run(refused, func(t *testing.T) {
			simulated(t, func(w world) {
				if !strings.HasPrefix(refused, "/") {
					refused = "/fence-"
					w.Upgrade(w.T, "infra")
					w.Plant(w.T, "infra/"+key("fence", 1), foreignFence(1, ttl))
				}
				l := w.process(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
					if call.Is(rig.Write, refused) {
						return driver.ErrConflict
					}
					return do(ctx)
				})
				ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
				defer cancel()
				_, err := l.RunOnce(ctx, "monday", doNothing)
				require.ErrorContains(w, err, "yet it is absent")
				require.NotErrorIs(w, err, controlplane.ErrConflict)
				if refused == "/fence-" {
					require.ErrorContains(w, l.Serve(ctx, doNothing), "yet it is absent")
					require.NoError(w, ctx.Err())
				}
			})
		})
	}
}

const (
	largestFence = 999_999_999_999
	remedy       = "Fences never go down"
)

func TestNoFloorPushesALeaseToWithinAMillionOfTheLargestFence(t *testing.T) {
	simulated(t, func(w world) {
		for _, floor := range []int64{largestFence - 1_000_001, largestFence - 1, largestFence, time.Now().UnixNano()} {
			err := w.over(w.provider(nil), lease.Options{Floor: floorOf(floor)}).Serve(w.Context(), func(context.Context, *lease.Hold) error { return assert.AnError })
			require.ErrorContains(w, err, remedy, "the floor %d", floor)
			require.Empty(w, w.records())
		}
		require.EqualValues(w, largestFence-1_000_001, w.cycle(w.over(w.provider(nil), lease.Options{Floor: floorOf(largestFence - 1_000_002)})))
	})
}

func TestALeaseNearTheLargestFenceWorksToTheLastAndNamesTheRemedy(t *testing.T) {
	simulated(t, func(w world) {
		w.Plant(w.T, key("fence", largestFence-1), foreignFence(largestFence-1, time.Second))
		var log bytes.Buffer
		l := w.over(w.provider(nil), lease.Options{Floor: floorOf(largestFence - 1), Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.EqualValues(w, largestFence, w.cycle(l))
		require.Contains(w, log.String(), remedy)

		_, err := l.Acquire(w.Context())
		require.ErrorContains(w, err, remedy)
	})
}
