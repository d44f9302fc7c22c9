package lease_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/migrate"
)

// TestSimulation runs the real lease code in fake time, under every kind of fault, and
// checks both promises at each grant. BUCKETPLANE_SEED repeats one seed.
//
// Three or four hosts have mixed TTLs, floors, and clocks an hour apart. Some run Serve, some
// wait as the first release did, some sit behind a gateway that is 2 s to 3 hours ahead or
// behind, and some have a store without the optional interfaces. Root records are moved into an
// upgraded namespace meanwhile. The margin of a fifth of the TTL is checked too, and every host
// must be granted the lease again once the faults stop.
//
// Fake time cannot stop a goroutine, so a pause holds a process's requests and replies, and a
// crash cuts it off. Real pauses are the story's part. Clocks run at one rate, and no 404 is
// false.
func TestSimulation(t *testing.T) {
	storm.Run(t, storm.Plan{Lasts: stormLasts, Simulate: simulate, MustHappen: []string{
		"floor raised", "grant", "loss", "record moved", "push", "turn of Serve", "hold wanted", "look by the first release's protocol",
		"run of RunOnce", "race for a period", "pause of Serve", "released fence seen",
		"period done", "period found done", "period left to a holder", "relief of failed runs",
		"gateway 2s ahead", "gateway -5s ahead", "gateway 3h0m0s ahead", "gateway -3h0m0s ahead",
	}})
}

const (
	stormLasts = 24 * time.Second // then the faults stop
	calmLimit  = 3 * time.Minute  // by when everyone must have been granted the lease again

	periodLasts = 12 * time.Second // of the job that the hosts share during the storm
)

// simulation is one seed's world.
type simulation struct {
	*storm.Storm

	mu    sync.Mutex
	holds []*grant
	floor int64 // the protected resource's fence

	periods [stormLasts / periodLasts]periodLog
}

type grant struct {
	*lease.Hold
	margin time.Duration // how long before a takeover it must end, if it is lost
	ended  atomic.Int64  // since the start
}

func simulate(w *storm.Storm) {
	s := &simulation{Storm: w}
	_, err := s.Bucket.Objects().Put(s.Context(), "infra/.datastore-index.json", rig.Body(rig.EmptyLegacyIndex), nil)
	require.NoError(s, err)
	var tasks sync.WaitGroup
	for n := range 3 + s.Seed%2 {
		tasks.Go(func() { s.contend(n) })
	}
	tasks.Go(s.push)
	tasks.Go(s.watchReleasedFences)
	tasks.Wait()
	if s.Seed%4 == 0 {
		s.raceForAPeriod()
	}
	if s.Seed%8 == 1 {
		s.relieveFailedRuns()
	}
}

// granted checks both promises, and claims the resource as a user would.
func (s *simulation) granted(who string, h *lease.Hold, ttl time.Duration) {
	hold := &grant{Hold: h, margin: ttl / 5}
	context.AfterFunc(h.Context(), func() { hold.ended.Store(int64(s.Elapsed())) })
	s.Note(who, "grant", strconv.FormatInt(hold.Fence(), 10))
	s.mu.Lock()
	earlier := s.holds
	s.holds, s.floor = append(s.holds, hold), max(s.floor, hold.Fence())
	s.mu.Unlock()
	for _, other := range earlier {
		if other.Fence() >= hold.Fence() {
			s.Violate(who, fmt.Sprintf("fence %d was granted after fence %d", hold.Fence(), other.Fence()))
		}
		if other.Context().Err() == nil {
			s.Violate(who, fmt.Sprintf("fence %d was granted while fence %d was held", hold.Fence(), other.Fence()))
		} else if gap := s.Elapsed() - time.Duration(other.ended.Load()); gap < other.margin && errors.Is(context.Cause(other.Context()), lease.ErrLost) {
			s.Violate(who, fmt.Sprintf("fence %d was granted only %s after fence %d was lost", hold.Fence(), gap, other.Fence()))
		}
	}
}

// contend is one host. It takes the lease again and again, in a new process after each
// crash, until it has been granted it in the calm.
func (s *simulation) contend(n uint64) {
	random := rand.New(rand.NewPCG(s.Seed, n))
	p := s.newProcess(n, random)
	for s.Elapsed() < stormLasts+calmLimit {
		time.Sleep(storm.Between(random, 0, time.Second))
		calm, patience := s.Calm(), calmLimit
		if !calm {
			patience = storm.Between(random, 10*time.Millisecond, 12*time.Second)
			p.misfortune(random)
		}

		ctx, cancel := context.WithTimeout(s.Context(), patience)
		work := func(_ context.Context, hold *lease.Hold) error {
			s.granted(p.Name, hold, p.ttl)
			lasts := storm.Between(random, 0, 300*time.Millisecond)
			if !calm && random.IntN(3) == 0 {
				lasts = storm.Between(random, 0, 9*time.Second)
			}
			if pace.Sleep(hold.Context(), lasts) != nil {
				s.Note(p.Name, "loss", context.Cause(hold.Context()).Error())
			}
			select {
			case <-hold.Wanted():
				s.Note(p.Name, "hold wanted", "")
			default:
			}
			return nil
		}
		acquire, way := p.acquire, random.IntN(6)
		if !calm && way == 0 {
			acquire = p.lease.TryAcquire
		}
		if !calm && way == 1 && !p.firstRelease {
			_ = p.lease.Serve(ctx, func(ctx context.Context, hold *lease.Hold) error { // until its patience ends
				s.Note(p.Name, "turn of Serve", "")
				return work(ctx, hold)
			})
		} else if !calm && way == 2 && !p.firstRelease {
			_, _ = p.lease.RunOnce(ctx, s.Elapsed().String(), func(ctx context.Context, hold *lease.Hold) error { // the storm may fail it
				s.Note(p.Name, "run of RunOnce", "")
				return work(ctx, hold)
			})
		} else if !calm && way == 3 && !p.firstRelease {
			s.standBy(ctx, p, storm.Between(random, 0, patience), random.IntN(3) == 0, work)
		} else if hold, err := acquire(ctx); err == nil {
			_ = work(ctx, hold)
			if err := hold.Release(s.Context()); calm && err == nil {
				cancel()
				return
			}
		}
		cancel()
		if p.Crashed() {
			p = s.newProcess(n, random)
		}
	}
	s.Violate(p.Name, "the lease was not granted again after the faults stopped")
}

// push keeps moving ordinary records into an upgraded namespace. That is all that a
// push does to the control plane, so only some seeds pay for a real directory.
func (s *simulation) push() {
	for n := 0; !s.Calm(); n++ {
		time.Sleep(time.Duration(storm.Mix(s.Seed+uint64(n)) % uint64(8*time.Second)))
		assert.NoError(s, s.Bucket.Root().Put(s.Context(), "ordinary-"+strconv.Itoa(n), nil))

		var report migrate.Report
		var err error
		if s.Seed%100 != 0 {
			report, err = migrate.RootToNamespace(s.Context(), s.Bucket, "infra", migrate.Options{})
		} else {
			dir := s.TempDir()
			assert.NoError(s, os.WriteFile(filepath.Join(dir, strconv.Itoa(n)), nil, 0o666))
			service, _ := cachesync.New(s.Bucket, cachesync.Config{Dir: dir, Namespace: "infra"})
			var result cachesync.Result
			result, err = service.Push(s.Context(), cachesync.Options{})
			report = result.Migration
			s.Note("pusher", "push", "")
		}
		assert.NoError(s, err)
		for _, key := range report.Moved {
			s.Note("pusher", "record moved", key)
			if !strings.HasPrefix(key, "ordinary-") {
				s.Violate("pusher", key+" was moved")
			}
		}
	}
}
