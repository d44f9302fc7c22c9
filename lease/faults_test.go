package lease_test

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

func TestAnEndpointWithoutCreateOnlyGetsNoLease(t *testing.T) {
	for why, fault := range map[string]func(*rig.Exchange){
		"ignores create-only": (*rig.Exchange).IgnoreCondition,
		"has no create-only":  func(x *rig.Exchange) { x.Fail(http.StatusNotImplemented, "NotImplemented", "no conditions") },
	} {
		t.Run(why, func(t *testing.T) {
			throughProxy(t, func(_, w world, proxy *rig.Proxy) {
				proxy.Fault(rig.Forever, rig.Write, "", fault)
				l := w.process(nil)
				for range 2 {
					_, err := l.Acquire(w.Context())
					require.ErrorIs(w, err, controlplane.ErrUnsupported)
					require.ErrorContains(w, err, why)
				}
				require.Empty(w, w.records())
			})
		})
	}
}

func TestALostReplyToTheCreateStillGrantsTheFence(t *testing.T) {
	throughProxy(t, func(_, w world, proxy *rig.Proxy) {
		proxy.Fault(1, rig.Write, "fence-", func(x *rig.Exchange) { x.Forward(); x.Drop() })
		require.EqualValues(w, 1, w.cycle(w.process(nil)))
	})
}

func TestAHeartbeatThatIsStoredAndAnswered500IsNotSentAgainEvenThroughAWrapper(t *testing.T) {
	throughProxy(t, func(_, w world, proxy *rig.Proxy) {
		var mu sync.Mutex
		var beats []string
		proxy.Fault(rig.Forever, rig.Write, "heartbeat-", func(x *rig.Exchange) {
			mu.Lock()
			defer mu.Unlock()
			if beats = append(beats, regexp.MustCompile(`"count":\d+`).FindString(string(x.Body))); len(beats) == 1 {
				x.Forward()
				x.Fail(http.StatusInternalServerError, "InternalError", "try again")
			}
		})
		hold := w.acquire(w.over(fiveMethods{w.provider(nil)}, lease.Options{}))
		time.Sleep(ttl + ttl/4)
		require.NoError(w, hold.Check(w.Context()))

		mu.Lock()
		defer mu.Unlock()
		require.Greater(w, len(beats), 1)
		require.Equal(w, beats, slices.Compact(slices.Clone(beats)))
	})
}

func TestOneRenewalThatHangsLosesNothing(t *testing.T) {
	throughProxy(t, func(_, w world, proxy *rig.Proxy) {
		hold := w.acquire(w.over(w.provider(nil), lease.Options{TTL: 2 * ttl}))
		proxy.Fault(1, rig.Write, "heartbeat-", (*rig.Exchange).Hang)
		time.Sleep(2 * ttl)
		require.NoError(w, hold.Check(w.Context()))
	})
}

func TestWhenAllRenewalsHangTheHoldEndsBeforeTheTakeover(t *testing.T) {
	throughProxy(t, func(direct, w world, proxy *rig.Proxy) {
		hold := w.acquire(w.process(nil))
		proxy.Script((*rig.Exchange).Hang)
		direct.acquire(direct.process(nil))
		cause := context.Cause(hold.Context())
		require.ErrorIs(w, cause, lease.ErrLost)
		require.NotErrorIs(w, cause, context.DeadlineExceeded)
	})
}

func TestExpiredCredentialsAreTheCauseOfALoss(t *testing.T) {
	throughProxy(t, func(_, w world, proxy *rig.Proxy) {
		hold := w.acquire(w.process(nil))
		status := map[rig.Kind]int{rig.S3: http.StatusBadRequest, rig.GCS: http.StatusUnauthorized}[w.Kind]
		proxy.Script(func(x *rig.Exchange) { x.Fail(status, "ExpiredToken", "The token is no longer valid.") })
		w.requireLost(hold)
		cause := context.Cause(hold.Context())
		require.ErrorIs(w, cause, controlplane.ErrAccessDenied)
		require.ErrorContains(w, cause, "expired")
	})
}

func TestRoundTrips(t *testing.T) {
	throughProxy(t, func(direct, w world, proxy *rig.Proxy) {
		direct.cycle(direct.process(nil))
		patient := func() *lease.Lease { return w.over(w.provider(nil), lease.Options{TTL: time.Hour}) }

		var hold *lease.Hold
		l := patient()
		proxy.RequireRoundTrips(w, []int{2, 1, 1}, func() { hold = w.acquire(l) }) // list and probe, create, list
		proxy.RequireRoundTrips(w, []int{1}, func() { require.NoError(w, hold.Release(w.Context())) })

		empty := func() {
			for _, key := range w.Keys(w.T) {
				if key != "_control/writer/create-only-probe" {
					w.Remove(w.T, key) // so that no prune is counted
				}
			}
		}
		empty()
		w.Plant(w.T, key("fence", 3), foreignFence(3, time.Millisecond))
		time.Sleep(ttl)
		proxy.RequireRoundTrips(w, []int{1, 2, 1, 1, 1, 1}, func() { hold = w.acquire(l) }) // list, two reads, the check of ages, create, list
		require.NoError(w, hold.Release(w.Context()))

		hold = w.acquire(w.over(w.provider(nil), lease.Options{TTL: 4 * ttl}))
		time.Sleep(ttl) // the prune is over, and the renewal comes at a third
		proxy.RequireRoundTrips(w, []int{3}, func() { time.Sleep(ttl) })
		require.NoError(w, hold.Context().Err())
	})
}

func TestAcquiringCostsTheSameAfterManyChangesOfHolder(t *testing.T) {
	simulated(t, func(w world) {
		var mu sync.Mutex
		requests := 0
		l := w.process(denying(func(rig.Call) bool { mu.Lock(); defer mu.Unlock(); requests++; return false }))
		var costs [][2]int
		for n := 1; n <= 1000; n++ {
			requests = 0
			hold, err := l.TryAcquire(w.Context())
			require.NoError(w, err)
			require.NoError(w, hold.Release(w.Context()))
			if n == 10 || n == 1000 {
				costs = append(costs, [2]int{requests, len(w.records())})
			}
		}
		require.Equal(w, [][2]int{{6, 4}, {6, 4}}, costs, "requests, and records to list")
	})
}

func TestBeingThrottledDoesNotProveCreateOnly(t *testing.T) {
	throughProxy(t, func(direct, w world, proxy *rig.Proxy) {
		direct.cycle(direct.process(nil)) // the probe's record exists
		proxy.Fault(rig.Forever, rig.Write, "probe", func(x *rig.Exchange) { x.Fail(http.StatusTooManyRequests, "SlowDown", "slow down") })
		_, err := w.over(w.OpenWith(w.T, controlplane.Options{Attempts: 2}).Provider(), lease.Options{}).TryAcquire(w.Context())
		require.ErrorContains(w, err, "429", "the lease was granted with no proof")
	})
}

// oncePutter is a store of another kind, which notes how its heartbeats are written.
type oncePutter struct {
	controlplane.Provider
	controlplane.WritableControlPlaneStore
	once *atomic.Int32
}

func (p oncePutter) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore { return p }

func (p oncePutter) PutOnce(ctx context.Context, key string, data []byte) error {
	p.once.Add(1)
	return p.Put(ctx, key, data)
}

func TestAStoreThatOffersPutOnceGetsEveryHeartbeatThatWay(t *testing.T) {
	simulated(t, func(w world) {
		p := oncePutter{w.provider(nil), w.Open(w.T).Root(), new(atomic.Int32)}
		w.acquire(w.over(p, lease.Options{}))
		time.Sleep(ttl + time.Second)
		require.EqualValues(w, 3, p.once.Load(), "heartbeats sent by PutOnce")
	})
}

func TestAnOutageAroundTheCreateDoesNotAbandonTheFence(t *testing.T) {
	t.Parallel()
	for name, theCreateLands := range map[string]bool{"just after it": true, "before its reply": false} {
		t.Run(name, func(t *testing.T) {
			throughProxy(t, func(_, w world, proxy *rig.Proxy) {
				var over atomic.Pointer[time.Time]
				proxy.Script(func(x *rig.Exchange) {
					if end := time.Now().Add(9 * time.Second); x.Is(rig.Write, "fence-") && over.CompareAndSwap(nil, &end) {
						if x.Forward(); theCreateLands {
							return
						}
					}
					if end := over.Load(); end != nil && time.Now().Before(*end) {
						x.Unavailable()
					}
				})
				impatient := w.OpenWith(w.T, controlplane.Options{Attempts: 4}).Provider()
				require.EqualValues(w, 1, w.acquire(w.over(impatient, lease.Options{TTL: time.Hour})).Fence())
			})
		})
	}
}

func TestChecksThatKeepFailingEndWithTheContextOrWithTheHoldsTime(t *testing.T) {
	for patience, takes := range map[time.Duration]time.Duration{5 * time.Second: 5 * time.Second, time.Hour: 48 * time.Second} {
		simulated(t, func(w world) {
			w.cycle(w.process(nil))
			var created atomic.Bool
			l := w.over(w.provider(func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
				if created.Load() {
					return &driver.Error{Outcome: driver.NotApplied, Message: "slow down"}
				}
				created.Store(call.Is(rig.Write, "fence-"))
				return do(ctx)
			}), lease.Options{TTL: time.Minute})

			ctx, cancel := context.WithTimeout(w.Context(), patience)
			defer cancel()
			start := time.Now()
			_, err := l.TryAcquire(ctx)
			require.Error(w, err)
			require.InDelta(w, takes.Seconds(), time.Since(start).Seconds(), 2)
			require.NotContains(w, w.records(), "released-2")
		})
	}
}

func TestACreateThatKeepsFailingIsReportedAsTheStoresFailure(t *testing.T) {
	for most, fault := range map[time.Duration]faultstore.Fault{20 * time.Second: faultstore.Throttle(), time.Hour: faultstore.LoseRequest()} {
		simulated(t, func(w world) {
			process := faultstore.Open(w.Open(w.T), controlplane.Options{})
			process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "fence-", Fault: fault})
			ctx, cancel := context.WithTimeout(w.Context(), most)
			defer cancel()
			_, err := w.over(process.Provider(), lease.Options{TTL: time.Hour}).Acquire(ctx)
			require.NoError(w, ctx.Err())
			require.ErrorContains(w, err, "an injected fault")
			require.NotErrorIs(w, err, lease.ErrLost)
		})
	}
}

func TestAPauseThatOutlastsTheHoldBeforeItsCreateIsSentIsALoss(t *testing.T) {
	throughProxy(t, func(w, _ world, _ *rig.Proxy) {
		paused := w.process(before(rig.Write, "fence-", func() { time.Sleep(ttl) }))
		_, err := paused.TryAcquire(w.Context())
		require.ErrorIs(w, err, lease.ErrLost)
		require.NotErrorIs(w, err, context.Canceled, "the caller cancelled nothing")
		require.Empty(w, w.records())
	})
}

func TestACreateThatIsThrottledUntilTheHoldEndsIsNotReportedAsCancelled(t *testing.T) {
	simulated(t, func(w world) {
		process := faultstore.Open(w.Open(w.T), controlplane.Options{Attempts: 1000})
		process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "fence-", Fault: faultstore.Throttle()})
		ctx, cancel := context.WithTimeout(w.Context(), time.Hour)
		defer cancel()
		_, err := w.over(process.Provider(), lease.Options{}).Acquire(ctx)
		require.NoError(w, ctx.Err())
		require.ErrorContains(w, err, "fence-000000000001: slow down (an injected fault)")
		require.NotErrorIs(w, err, context.Canceled, "the caller cancelled nothing")
	})
}

func TestATryWhoseDeadlineEndsDuringItsCreateReportsThatDeadline(t *testing.T) {
	for _, fault := range []faultstore.Fault{faultstore.Throttle(), faultstore.Delay(time.Hour)} {
		for _, holdersTTL := range []time.Duration{3 * time.Second, time.Hour} { // the short hold ends during the create too
			simulated(t, func(w world) {
				process := faultstore.Open(w.Open(w.T), controlplane.Options{Attempts: 1000})
				process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "fence-", Fault: fault})
				ctx, cancel := context.WithTimeout(w.Context(), time.Second)
				defer cancel()
				_, err := w.over(process.Provider(), lease.Options{TTL: holdersTTL}).TryAcquire(ctx)
				require.ErrorIs(w, err, context.DeadlineExceeded)
				require.NotErrorIs(w, err, context.Canceled)
			})
		}
	}
}
