package lease_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/migrate"
)

// TestSimulation runs the real lease code in fake time, under every kind of fault, and
// checks both promises at each grant. BUCKETPLANE_SEED repeats one seed.
func TestSimulation(t *testing.T) {
	first, count := uint64(1), uint64(300)
	if os.Getenv("BUCKETPLANE_TORTURE") != "" {
		count = 100_000
	}
	if only, err := strconv.ParseUint(os.Getenv("BUCKETPLANE_SEED"), 10, 64); err == nil {
		first, count = only, 1
	}

	var mu sync.Mutex
	totals := map[string]int{}
	workers := uint64(runtime.GOMAXPROCS(0))
	t.Run("seeds", func(all *testing.T) {
		for worker := range workers {
			all.Run(fmt.Sprint("worker ", worker), func(t *testing.T) {
				t.Parallel()
				for seed := first + worker; seed < first+count && !all.Failed(); seed += workers {
					simulated(t, func(w world) {
						counts := simulate(w, seed)
						mu.Lock()
						defer mu.Unlock()
						for name, n := range counts {
							totals[name] += n
						}
					})
				}
			})
		}
	})

	t.Log("seeds:", count)
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		t.Logf("%s: %d", name, totals[name])
	}
	if count > 1 && !t.Failed() {
		for _, name := range slices.Concat(faultNames(), []string{"crash", "pause", "floor raised", "grant", "loss", "record moved", "push"}) {
			require.Positive(t, totals[name], "the simulation never had a %s", name)
		}
	}
}

const (
	stormLasts = 24 * time.Second // then the faults stop
	calmLimit  = 3 * time.Minute  // by when everyone must have been granted the lease again
)

// simulation is one seed's world.
type simulation struct {
	world
	seed      uint64
	datastore *controlplane.Datastore
	start     time.Time
	tasks     sync.WaitGroup // late writes and forgotten holds, too

	mu         sync.Mutex
	history    []event
	counts     map[string]int
	holds      []*grant
	floor      int64 // the protected resource's fence
	violations []string
}

type grant struct {
	*lease.Hold
	margin time.Duration // how long before a takeover it must end, if it is lost
	ended  atomic.Int64  // since the start
}

type event struct {
	at                time.Duration
	who, what, detail string
}

func simulate(w world, seed uint64) map[string]int {
	s := &simulation{world: w, seed: seed, datastore: w.Open(w.T), start: time.Now(), counts: map[string]int{}}
	w.Upgrade(w.T, "infra")
	for n := range 3 + seed%2 {
		s.tasks.Go(func() { s.contend(n) })
	}
	s.tasks.Go(s.push)
	s.tasks.Wait()

	if len(s.violations) > 0 {
		var history strings.Builder
		for _, e := range s.history {
			fmt.Fprintf(&history, "%10.4fs  %-6s %s %s\n", e.at.Seconds(), e.who, e.what, e.detail)
		}
		w.Fatalf("seed %d: %s\n%s", seed, strings.Join(s.violations, "; "), &history)
	}
	return s.counts
}

func (s *simulation) calm() bool { return time.Since(s.start) >= stormLasts }

func (s *simulation) note(who, what, detail string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
	s.history = append(s.history, event{time.Since(s.start), who, what, detail})
}

func (s *simulation) violate(who, problem string) {
	s.note(who, "VIOLATION", problem)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.violations = append(s.violations, problem)
}

// granted checks both promises, and claims the resource as a user would.
func (s *simulation) granted(who string, h *lease.Hold, ttl time.Duration) {
	hold := &grant{Hold: h, margin: ttl / 5}
	context.AfterFunc(h.Context(), func() { hold.ended.Store(int64(time.Since(s.start))) })
	s.note(who, "grant", strconv.FormatInt(hold.Fence(), 10))
	s.mu.Lock()
	earlier := s.holds
	s.holds, s.floor = append(s.holds, hold), max(s.floor, hold.Fence())
	s.mu.Unlock()
	for _, other := range earlier {
		if other.Fence() >= hold.Fence() {
			s.violate(who, fmt.Sprintf("fence %d was granted after fence %d", hold.Fence(), other.Fence()))
		}
		if other.Context().Err() == nil {
			s.violate(who, fmt.Sprintf("fence %d was granted while fence %d was held", hold.Fence(), other.Fence()))
		} else if gap := time.Since(s.start) - time.Duration(other.ended.Load()); gap < other.margin && errors.Is(context.Cause(other.Context()), lease.ErrLost) {
			s.violate(who, fmt.Sprintf("fence %d was granted only %s after fence %d was lost", hold.Fence(), gap, other.Fence()))
		}
	}
}

// contend is one host. It takes the lease again and again, in a new process after each
// crash, until it has been granted it in the calm.
func (s *simulation) contend(n uint64) {
	random := rand.New(rand.NewPCG(s.seed, n))
	between := func(low, high time.Duration) time.Duration {
		return low + time.Duration(random.Int64N(int64(high-low)))
	}
	p := s.newProcess(n, random)
	for time.Since(s.start) < stormLasts+calmLimit {
		time.Sleep(between(0, time.Second))
		calm, patience := s.calm(), calmLimit
		if !calm {
			patience = between(10*time.Millisecond, 12*time.Second)
			p.misfortune(random, between)
		}

		ctx, cancel := context.WithTimeout(s.Context(), patience)
		acquire := p.lease.Acquire
		if !calm && random.IntN(4) == 0 {
			acquire = p.lease.TryAcquire
		}
		hold, err := acquire(ctx)
		cancel()
		if err == nil {
			s.granted(p.name, hold, p.ttl)
			work := between(0, 300*time.Millisecond)
			if !calm && random.IntN(3) == 0 {
				work = between(0, 9*time.Second)
			}
			if pace.Sleep(hold.Context(), work) != nil {
				s.note(p.name, "loss", context.Cause(hold.Context()).Error())
			}
			if err := hold.Release(s.Context()); calm && err == nil {
				return
			}
		}
		if p.dead() {
			p = s.newProcess(n, random)
		}
	}
	s.violate(p.name, "the lease was not granted again after the faults stopped")
}

// push keeps moving ordinary records into an upgraded namespace. That is all that a
// push does to the control plane, so only some seeds pay for a real directory.
func (s *simulation) push() {
	for n := 0; !s.calm(); n++ {
		time.Sleep(time.Duration(mix(s.seed+uint64(n)) % uint64(8*time.Second)))
		assert.NoError(s, s.datastore.Root().Put(s.Context(), "ordinary-"+strconv.Itoa(n), nil))

		var report migrate.Report
		var err error
		if s.seed%100 != 0 {
			report, err = migrate.RootToNamespace(s.Context(), s.datastore, "infra", migrate.Options{})
		} else {
			dir := s.TempDir()
			assert.NoError(s, os.WriteFile(filepath.Join(dir, strconv.Itoa(n)), nil, 0o666))
			service, _ := cachesync.New(s.datastore, cachesync.Config{Dir: dir, Namespace: "infra"})
			var result cachesync.Result
			result, err = service.Push(s.Context(), cachesync.Options{})
			report = result.Migration
			s.note("pusher", "push", "")
		}
		assert.NoError(s, err)
		for _, key := range report.Moved {
			s.note("pusher", "record moved", key)
			if !strings.HasPrefix(key, "ordinary-") {
				s.violate("pusher", key+" was moved")
			}
		}
	}
}
