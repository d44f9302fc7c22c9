//go:build unix

package kvstory

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const ttl = 3 * time.Second

// world is one datastore, with the three hosts that serve it and their clients.
type world struct {
	history
	t       *testing.T
	site    *rig.Site
	program string
	seats   [3]seat
	started []*process
	values  atomic.Int64
	figures *figures

	holder       atomic.Pointer[process] // the last that was seen to take a write
	honoursKeys  bool
	lastUnderKey atomic.Pointer[operation]
}

// seat is a host's place: its own link to the bucket, and the process now on it.
type seat struct {
	process             atomic.Pointer[process]
	proxy               *rig.Proxy
	cut, slow, underway atomic.Bool
}

func newWorld(t *testing.T, kind rig.Kind, program string, f *figures) *world {
	w := &world{t: t, site: rig.New(t, kind), program: program, figures: f}
	// A connection of its own for each request means that a refused one was never sent.
	w.client = http.Client{Timeout: 10 * ttl, Transport: &http.Transport{DisableKeepAlives: true}}
	for i := range w.seats {
		s := &w.seats[i]
		s.proxy = w.site.Proxy(t)
		s.proxy.Script(s.carry)
		w.fill(s)
	}
	t.Cleanup(w.explain)
	return w
}

// explain shows the last words of each host after a failure.
func (w *world) explain() {
	for i := range w.seats {
		if lines := w.seats[i].process.Load().said(""); w.t.Failed() {
			w.t.Logf("host %d:\n%s", i, strings.Join(lines[max(0, len(lines)-10):], "\n"))
		}
	}
}

// carry drops requests while the link is cut, and delays writes of data while it is slow.
func (s *seat) carry(x *rig.Exchange) {
	if s.cut.Load() {
		x.Drop()
	} else if s.slow.Load() && x.Is(rig.Write, "") && strings.Contains(x.Key, "/logs/") {
		s.underway.Store(true)
		within(patience, func() bool { return !s.slow.Load() })
		x.Forward()
	}
}

func (w *world) fill(s *seat) {
	p := start(w.t, w.program, s.proxy.URL(), ttl)
	s.process.Store(p)
	w.started = append(w.started, p)
}

// holders returns who led under each fence, in order, with repeats left out.
func (w *world) holders() (holders []*process) {
	byFence := map[int]*process{}
	for _, p := range w.started {
		for _, fence := range p.fences() {
			byFence[fence] = p
		}
	}
	for _, fence := range slices.Sorted(maps.Keys(byFence)) {
		holders = append(holders, byFence[fence])
	}
	return slices.Compact(holders)
}

// awaitHolder returns the seat of the latest holder, once that has acknowledged a write and
// is not the given process.
func (w *world) awaitHolder(not *process) (s *seat) {
	w.t.Helper()
	await(w.t, "a holder to take a write", func() bool {
		holders := w.holders()
		for i := range w.seats {
			s = &w.seats[i]
			if p := s.process.Load(); p != not && len(holders) > 0 && p == holders[len(holders)-1] {
				w.holder.Store(p)
				return w.putOnce(p).outcome == done
			}
		}
		return false
	})
	return s
}

// fault is something done to the holder. It returns once another has taken over.
type fault struct {
	name   string
	strike func(*world, *seat)
}

var (
	handOver = fault{"handed over", func(w *world, s *seat) { w.replace(s, syscall.SIGTERM) }}
	faults   = []fault{
		{"stopped", (*world).stop},
		{"killed", func(w *world, s *seat) { w.replace(s, syscall.SIGKILL) }},
		{"cut off", (*world).cutOff},
	}
)

func (w *world) replace(s *seat, signal syscall.Signal) {
	s.process.Load().end(w.t, signal)
	w.awaitHolder(s.process.Load())
	w.fill(s)
}

func (w *world) cutOff(s *seat) {
	s.cut.Store(true)
	defer s.cut.Store(false)
	w.awaitHolder(s.process.Load())
}

// stop pauses the holder with a write on its way to the bucket. That write arrives, and the
// holder resumes, after its successor has written enough for two snapshots.
func (w *world) stop(s *seat) {
	p := s.process.Load()
	defer p.Signal(syscall.SIGCONT)
	defer s.slow.Store(false)
	s.underway.Store(false)
	s.slow.Store(true)
	within(ttl, s.underway.Load) // On a loaded machine it may have lost the lease already.
	p.Signal(syscall.SIGSTOP)
	successor := w.awaitHolder(p).process.Load()
	filler := operation{method: http.MethodPut, key: "filler", value: strings.Repeat("x", 40<<10)}
	for range 8 {
		w.try(successor, filler)
		w.putOnce(successor)
	}
}
