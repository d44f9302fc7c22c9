package lease_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
)

// process is one simulated program, with its own clock, TTL, kind of store and luck.
// Its watchdogs run on when it is paused or has crashed, and show when its holds' time
// ends, which is what the second promise is about.
type process struct {
	*storm.Process
	simulation *simulation
	ttl        time.Duration
	lease      *lease.Lease
	// firstRelease makes it behave as the first release does: it lists at every look, and
	// neither writes nor prunes a waiter's key.
	firstRelease bool
}

func (s *simulation) newProcess(host uint64, random *rand.Rand) *process {
	p := &process{Process: s.NewProcess(fmt.Sprint(host), random.Uint64(), 3), simulation: s}
	provider := p.Provider()
	switch random.IntN(6) {
	case 0:
		provider = fiveMethods{provider}
	case 1:
		provider, p.firstRelease = blindToWaiters{provider, p.Root()}, true
	case 2, 3:
		ahead := []time.Duration{2 * time.Second, 5 * time.Second, 35 * time.Second, 3 * time.Hour}[random.IntN(4)]
		if random.IntN(3) == 0 {
			ahead = -ahead
		}
		provider = behindGateway{provider, ahead, p, new(atomic.Bool)}
	}
	o := lease.Options{TTL: []time.Duration{3 * time.Second, 3 * time.Second, 8 * time.Second}[random.IntN(3)]}
	if random.IntN(2) == 0 {
		o.Floor = func(context.Context) (int64, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.floor, nil
		}
	}
	o.Logger = slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{Level: slog.LevelWarn}))
	p.ttl = o.TTL
	var err error
	p.lease, err = lease.New(provider, o)
	assert.NoError(s, err)
	offset := time.Duration(random.IntN(3)-1) * time.Hour
	p.lease.ShiftWallClock(func() time.Duration { return offset })
	return p
}

// Write receives the lease's warnings.
func (p *process) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "keeps returning at once") {
		p.simulation.Note(p.Name, "pause of Serve", "")
	}
	return len(line), nil
}

// misfortune may schedule a crash or a pause, or raise the floor as a restored
// database would.
func (p *process) misfortune(random *rand.Rand) {
	soon := storm.Between(random, 0, time.Duration(1+random.IntN(3000))*time.Millisecond)
	switch random.IntN(10) {
	case 0:
		p.CrashAfter(soon)
	case 1, 2:
		p.PauseAfter(soon, storm.Between(random, 0, 10*time.Second))
	case 3, 4:
		s := p.simulation
		s.mu.Lock()
		s.floor += 1 + random.Int64N(3)
		s.mu.Unlock()
		s.Note(p.Name, "floor raised", "")
	}
}

// acquire waits for the lease.
func (p *process) acquire(ctx context.Context) (*lease.Hold, error) {
	if !p.firstRelease {
		return p.lease.Acquire(ctx)
	}
	for {
		hold, err := p.lease.TryAcquire(ctx)
		if !errors.Is(err, lease.ErrHeld) || pace.Sleep(ctx, p.ttl/6) != nil {
			return hold, err
		}
		p.simulation.Note(p.Name, "look by the first release's protocol", "")
	}
}

// blindToWaiters is a provider whose listings leave out the waiters' keys.
type blindToWaiters struct {
	controlplane.Provider
	*controlplane.Store
}

func (p blindToWaiters) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore { return p }

func (p blindToWaiters) List(ctx context.Context, prefix string) ([]string, error) {
	keys, err := p.Store.List(ctx, prefix)
	return slices.DeleteFunc(keys, func(key string) bool { return strings.Contains(key, "/wanted-") }), err
}

// behindGateway is a provider whose ages are made as a cloud's are: from the time of the
// write, and from the time of the reply by a clock that is ahead, both in whole seconds.
type behindGateway struct {
	controlplane.Provider
	ahead   time.Duration
	process *process
	noted   *atomic.Bool
}

func (g behindGateway) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore {
	return gatewayStore{g.process.Root(), g}
}

type gatewayStore struct {
	*controlplane.Store
	gateway behindGateway
}

func (s gatewayStore) Read(ctx context.Context, key string) (controlplane.Record, error) {
	g := s.gateway
	if !g.noted.Swap(true) {
		g.process.simulation.Note(g.process.Name, "gateway "+g.ahead.String()+" ahead", "")
	}
	record, err := s.Store.Read(ctx, key)
	replied, written := time.Now().Add(g.ahead), time.Now().Add(-record.Age)
	record.Age = max(replied.Truncate(time.Second).Sub(written.Truncate(time.Second))-time.Second, 0)
	return record, err
}
