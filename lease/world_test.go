package lease_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
)

func TestMain(m *testing.M) {
	storm.RepeatJitter()
	rig.MainSideBySide(m) // on a real back end a test mostly waits for a TTL
}

// ttl leaves a loaded machine room to renew in.
const ttl = 9 * time.Second

// world is one datastore, and the processes that contend for its lease.
type world struct {
	*testing.T
	*rig.Site
}

// simulated runs a scenario in memory, in fake time.
func simulated(t *testing.T, scenario func(world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { scenario(world{t, rig.New(t, rig.Memory)}) })
}

// everywhere runs a scenario in fake time, and in real time on each shared back end.
func everywhere(t *testing.T, scenario func(world)) {
	t.Parallel()
	t.Run("simulated", func(t *testing.T) { simulated(t, scenario) })
	if testing.Short() {
		return
	}
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		scenario(world{t, site})
	})
}

// throughProxy runs a scenario on each emulator. Its second world is behind the proxy.
func throughProxy(t *testing.T, scenario func(direct, behind world, proxy *rig.Proxy)) {
	rig.Slow(t)
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		proxy := site.Proxy(t)
		scenario(world{t, site}, world{t, proxy.Site}, proxy)
	})
}

// provider returns a new process's view of the datastore. hook may be nil.
func (w world) provider(hook rig.Hook) controlplane.Provider {
	d := w.Open(w.T)
	if hook != nil {
		d = rig.Intercept(d, controlplane.Options{AttemptTimeout: time.Hour}, hook)
	}
	return d.Provider()
}

func (w world) over(p controlplane.Provider, o lease.Options) *lease.Lease {
	w.Helper()
	if o.TTL == 0 {
		o.TTL = ttl
	}
	l, err := lease.New(p, o)
	require.NoError(w, err)
	return l
}

func (w world) process(hook rig.Hook) *lease.Lease { return w.over(w.provider(hook), lease.Options{}) }

// acquire waits for the lease, and releases it when the test ends.
func (w world) acquire(l *lease.Lease) *lease.Hold {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), 3*time.Minute)
	defer cancel()
	hold, err := l.Acquire(ctx)
	require.NoError(w, err)
	w.Cleanup(func() { _ = hold.Release(context.Background()) }) // the scenario may have cut it off
	return hold
}

// cycle takes and releases the lease, and returns the fence.
func (w world) cycle(l *lease.Lease) int64 {
	w.Helper()
	hold := w.acquire(l)
	require.NoError(w, hold.Release(w.Context()))
	return hold.Fence()
}

func (w world) requireRefused(l *lease.Lease) lease.HeldError {
	w.Helper()
	hold, err := l.TryAcquire(w.Context())
	if err == nil {
		_ = hold.Release(w.Context())
	}
	var held *lease.HeldError
	require.ErrorAs(w, err, &held)
	require.ErrorIs(w, err, lease.ErrHeld)
	return *held
}

// requireLost waits for a hold to be lost.
func (w world) requireLost(hold *lease.Hold) {
	w.Helper()
	select {
	case <-hold.Context().Done():
	case <-time.After(time.Minute):
	}
	require.ErrorIs(w, context.Cause(hold.Context()), lease.ErrLost)
}

// records returns the lease's keys at the root, shortened: "fence-7".
func (w world) records() (names []string) {
	for _, key := range w.Keys(w.T) {
		if name, ok := strings.CutPrefix(key, "_control/writer/"); ok && name != "create-only-probe" && !strings.HasPrefix(name, "wanted-") {
			kind, digits, _ := strings.Cut(name, "-")
			names = append(names, kind+"-"+strings.TrimLeft(digits, "0"))
		}
	}
	slices.Sort(names)
	return names
}

func key(kind string, fence int) string { return fmt.Sprintf("_control/writer/%s-%012d", kind, fence) }

// foreignFence is the record of a holder that never renews.
func foreignFence(fence int, ttl time.Duration) string {
	return fmt.Sprintf(`{"holder":"other@host-a","hostname":"host-a","pid":4100,"fence":%d,"nonce":"n%[1]d","ttlMs":%d,"acquiredAt":"2099-01-01T00:00:00.000Z"}`,
		fence, ttl.Milliseconds())
}

// before runs step once, just before the first matching call takes effect.
func before(op rig.Op, keyPart string, step func()) rig.Hook {
	var once sync.Once
	return func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Is(op, keyPart) {
			once.Do(step)
		}
		return do(ctx)
	}
}

// after runs step once, between the effect of the first matching call and its reply.
func after(op rig.Op, keyPart string, step func()) rig.Hook {
	var once sync.Once
	return func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		err := do(ctx)
		if call.Is(op, keyPart) {
			once.Do(step)
		}
		return err
	}
}

// denying refuses the calls that match.
func denying(match func(rig.Call) bool) rig.Hook {
	return func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if match(call) {
			return driver.ErrAccessDenied
		}
		return do(ctx)
	}
}

// fiveMethods is a provider whose store has none of the extras.
type fiveMethods struct{ controlplane.Provider }

func (p fiveMethods) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore {
	return plainStore{p.Provider.DatastoreControlPlaneStore()}
}

type plainStore struct {
	controlplane.WritableControlPlaneStore
}

func floorOf(n int64) func(context.Context) (int64, error) {
	return func(context.Context) (int64, error) { return n, nil }
}
