package lease_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

func TestAHolderKeepsItsLeaseThroughASyncOfAnUpgradedNamespace(t *testing.T) {
	everywhere(t, func(w world) {
		w.Upgrade(w.T, "infra")
		w.Plant(w.T, "_control/ordinary", "x")
		hold := w.acquire(w.over(w.provider(nil), lease.Options{TTL: time.Minute}))

		dir := w.TempDir()
		require.NoError(w, os.WriteFile(filepath.Join(dir, "f"), nil, 0o666))
		service, err := cachesync.New(w.Open(w.T), cachesync.Config{Dir: dir, Namespace: "infra"})
		require.NoError(w, err)
		_, err = service.Pull(w.Context(), cachesync.Options{})
		require.NoError(w, err)
		pushed, err := service.Push(w.Context(), cachesync.Options{})
		require.NoError(w, err)

		require.Equal(w, []string{"ordinary"}, pushed.Migration.Moved)
		require.NoError(w, hold.Check(w.Context()))
		w.requireRefused(w.process(nil))
	})
}

func TestAfterAMoveTheNextFenceIsHigherAndWaitsForTheOldHolder(t *testing.T) {
	everywhere(t, func(w world) {
		w.Upgrade(w.T, "infra")
		old := w.acquire(w.over(w.provider(nil), lease.Options{TTL: 2 * ttl, Floor: floorOf(6)}))
		require.EqualValues(w, 7, old.Fence())
		w.MoveEverything(w.T, "infra")

		held := w.requireRefused(w.process(nil))
		require.Contains(w, held.Holder, "infra")
		require.Equal(w, 2*ttl, held.TTL)

		// The placeholder holds up even a process that cannot look.
		next := w.acquire(w.over(fiveMethods{w.provider(nil)}, lease.Options{}))
		require.EqualValues(w, 9, next.Fence())
		require.ErrorIs(w, context.Cause(old.Context()), lease.ErrLost)
	})
}

func TestAMovedLeaseThatWasReleasedIsContinuedAtOnce(t *testing.T) {
	everywhere(t, func(w world) {
		w.Upgrade(w.T, "infra")
		w.cycle(w.over(w.provider(nil), lease.Options{Floor: floorOf(6)}))
		w.MoveEverything(w.T, "infra")
		w.Plant(w.T, "never-upgraded/"+key("fence", 50), foreignFence(50, time.Hour))

		hold, err := w.process(nil).TryAcquire(w.Context())
		require.NoError(w, err)
		require.EqualValues(w, 8, hold.Fence())
		require.NoError(w, hold.Release(w.Context()))
	})
}

func TestAMoveBetweenTheListingAndTheCreateRepeatsNoFence(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ earlier, meanwhile int }{
		"there was no fence":                  {0, 1},
		"the fence we continued from is gone": {1, 1},
		"fences above ours were moved":        {1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w world) {
				w.Upgrade(w.T, "infra")
				var granted int64
				cycles := func(n int) {
					for range n {
						granted = w.cycle(w.process(nil))
					}
				}
				cycles(tc.earlier)
				hold := w.acquire(w.process(before(rig.Write, "fence-", func() {
					cycles(tc.meanwhile)
					w.MoveEverything(w.T, "infra")
				})))
				require.Equal(w, granted+2, hold.Fence(), "above the moved fences and the placeholder")
			})
		})
	}
}

func TestThePlaceholderIsAboveOursAndHasTheLongestTTL(t *testing.T) {
	everywhere(t, func(w world) {
		held := w.requireRefused(w.over(w.provider(before(rig.Write, "fence-", func() {
			for namespace, ttl := range map[string]time.Duration{"a": time.Minute, "b": time.Hour, "c": time.Second} {
				w.Upgrade(w.T, namespace)
				w.Plant(w.T, namespace+"/"+key("fence", 3), foreignFence(3, ttl))
			}
		})), lease.Options{Floor: floorOf(19), TTL: time.Minute}))
		require.EqualValues(w, 21, held.Fence)
		require.Equal(w, time.Hour, held.TTL)
		require.Equal(w, []string{"fence-20", "fence-21"}, w.records())
	})
}

func TestADeniedLookIsLoggedAndAnyOtherFailureStops(t *testing.T) {
	everywhere(t, func(w world) {
		failing := func(failure error) controlplane.Provider {
			return w.provider(func(ctx context.Context, c rig.Call, do func(context.Context) error) error {
				if c.Op == rig.List && c.Key == "" {
					return failure
				}
				return do(ctx)
			})
		}
		_, err := w.over(failing(controlplane.ErrUnsupported), lease.Options{}).Acquire(w.Context())
		require.ErrorContains(w, err, "old client")
		require.Empty(w, w.records())

		var log bytes.Buffer
		w.cycle(w.over(failing(controlplane.ErrAccessDenied), lease.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}))
		require.Contains(w, log.String(), "not allowed to look")
	})
}

func TestAFirstAcquireIsQuickBesideThousandsOfNamespaces(t *testing.T) {
	rig.Slow(t)
	for filesInEach, mostRequests := range map[int]int{1: 25, 10: 6100} {
		synctest.Test(t, func(t *testing.T) {
			bucket := faultstore.New(faultstore.Config{})
			for n := range 3000 * filesInEach {
				_, err := bucket.Objects().Put(t.Context(), fmt.Sprintf("team-%d/%d", n%3000, n), rig.Body(""), nil)
				require.NoError(t, err)
			}
			slow := faultstore.Open(bucket, controlplane.Options{})
			slow.Inject(faultstore.Rule{Fault: faultstore.Delay(100 * time.Millisecond)})

			w, start := world{T: t}, time.Now()
			w.acquire(w.over(slow.Provider(), lease.Options{TTL: time.Minute}))
			require.Less(t, time.Since(start), 7*time.Second)
			require.LessOrEqual(t, len(slow.Requests()), mostRequests)
		})
	}
}

func TestAMovedLeaseIsFoundAmongManyNamespacesInFewRequests(t *testing.T) {
	throughProxy(t, func(direct, w world, proxy *rig.Proxy) {
		for n := range 150 {
			direct.Upgrade(w.T, fmt.Sprint("team-", n))
		}
		direct.cycle(direct.over(direct.provider(nil), lease.Options{Floor: floorOf(6)}))
		direct.MoveEverything(w.T, "team-77")
		require.EqualValues(w, 8, w.cycle(w.over(w.provider(nil), lease.Options{TTL: time.Hour})))
		require.Less(w, len(proxy.Calls()), 30)
	})
}
