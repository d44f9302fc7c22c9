package commitlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
)

// TestSimulation runs the real log under the real lease, in fake time and under every kind of
// fault, and holds all that anyone is told to the truth. BUCKETPLANE_SEED repeats one seed.
//
// The truth is the first record that was created under each slot's name. Three hosts pay no heed
// to losing the lease, an operator forces releases, second programs open with equal fences, and
// writers confirm themselves and compact against each other, with snapshots in parts and uploads
// that fail. Readers start anywhere, over paged listings, and slow requests get their copies.
// Half of the seeds have blocks of 2 slots.
func TestSimulation(t *testing.T) {
	storm.Run(t, storm.Plan{Lasts: 4 * time.Second, PageSize: 9, Simulate: simulate, MustHappen: []string{
		"acknowledged", "batch of several appends", "certain failure", "unknown outcome", "fenced", "opened with an equal fence",
		"forced release", "closed", "compacted", "stray slot", "entry read", "entry followed", "reader left behind",
		"confirmed", "entry caught up with", "copy", "snapshot in parts read", "failed upload", "block crossed",
	}})
}

// simulation is one seed's world.
type simulation struct {
	*storm.Storm
	truth   *truth
	sizes   layout.LogSizes
	entries atomic.Int64 // numbers them, so that each has its own bytes
	tasks   sync.WaitGroup
}

func simulate(w *storm.Storm) {
	sizes := layout.LogSizes{Block: 1000, SweepStep: 512, WholeSnapshot: 30, Part: 16, Snapshot: 1000}
	if w.Seed%2 == 0 {
		sizes.Block = 2
	}
	if w.Seed%3 == 0 {
		sizes.SweepStep = 3
	}
	s := &simulation{Storm: w, truth: newTruth(w, sizes.Block), sizes: sizes}
	actors := []func(*rand.Rand){s.host, s.host, s.host, s.operator, s.readAnywhere, s.follow, s.catchUp}
	for n, actor := range actors {
		s.tasks.Go(func() { actor(rand.New(rand.NewPCG(s.Seed, uint64(n)))) })
	}
	s.tasks.Wait()
	s.checkTheEnd()
}

// process is one simulated program.
type process struct {
	*storm.Process
	log *Log
}

func (s *simulation) newProcess(role string, random *rand.Rand) *process {
	p := &process{Process: s.NewProcess(role, random.Uint64(), 1+2*random.IntN(2))}
	p.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/logs/", Fault: s.truth.witness})
	var err error
	p.log, err = New(scanning{p.Provider(), p.Root(), s.sizes}, logName, Options{
		Poll:   storm.Between(random, 50*time.Millisecond, 3*time.Second),
		Logger: s.Noting(p.Name, map[string]string{"sending a copy of a slow request": "copy"}),
	})
	assert.NoError(s, err)
	return p
}

// misfortune may schedule a crash or a pause.
func (p *process) misfortune(random *rand.Rand, within time.Duration) {
	switch soon := storm.Between(random, 0, within); random.IntN(8) {
	case 0:
		p.CrashAfter(soon)
	case 1, 2, 3:
		p.PauseAfter(soon, storm.Between(random, 0, 6*time.Second))
	}
}

// scanning is a provider with only the five methods. Its listing of marks begins with a page
// that is empty, as a scan's may, and goes on from the first key that the page left out.
type scanning struct {
	controlplane.Provider
	controlplane.WritableControlPlaneStore
	sizes layout.LogSizes
}

func (p scanning) LogSizes() layout.LogSizes { return p.sizes }

func (p scanning) DatastoreControlPlaneStore() controlplane.WritableControlPlaneStore { return p }

func (p scanning) List(ctx context.Context, prefix string) ([]string, error) {
	keys, err := p.WritableControlPlaneStore.List(ctx, prefix)
	if err != nil || len(keys) == 0 || !strings.HasSuffix(prefix, "/marks/") || time.Now().UnixNano()%3 != 0 {
		return keys, err
	}
	resume := keys[0]
	keys, err = p.WritableControlPlaneStore.List(ctx, prefix)
	return slices.DeleteFunc(keys, func(key string) bool { return key < resume }), err
}

// host takes the lease again and again, and writes under it.
func (s *simulation) host(random *rand.Rand) {
	for !s.Calm() {
		p := s.newProcess("host", random)
		o := lease.Options{TTL: 3 * time.Second}
		if random.IntN(6) == 0 {
			o.Floor = p.log.Floor
		}
		l, err := lease.New(p.Provider(), o)
		assert.NoError(s, err)
		ctx, cancel := context.WithTimeout(s.Context(), 2*time.Second)
		hold, err := l.Acquire(ctx)
		cancel()
		if s.truth.checkFailure(p.Name, err); err != nil {
			continue
		}
		if random.IntN(4) == 0 { // a second program under the same lease
			twin, luck := s.newProcess("twin", random), rand.New(rand.NewPCG(random.Uint64(), 0))
			s.tasks.Go(func() {
				time.Sleep(storm.Between(luck, 0, time.Second))
				s.write(twin, hold.Fence(), luck)
			})
		}
		s.write(p, hold.Fence(), random)
		_ = hold.Release(s.Context()) // otherwise it runs out
		time.Sleep(storm.Between(random, 0, 500*time.Millisecond))
	}
}

// write pays no heed to the lease once it has a fence, as a paused process could not.
func (s *simulation) write(p *process, fence int64, random *rand.Rand) {
	p.misfortune(random, time.Duration(200+random.IntN(2)*1000)*time.Millisecond)
	equal := s.truth.status().Fence == fence
	w, err := p.log.Open(s.Context(), fence)
	if s.truth.checkFailure(p.Name, err); err != nil {
		return
	}
	if equal {
		s.Note(p.Name, "opened with an equal fence", "")
	}
	var workers sync.WaitGroup
	for range 1 + random.IntN(3) {
		luck := rand.New(rand.NewPCG(random.Uint64(), 0))
		workers.Go(func() {
			for range 1 + luck.IntN(4) {
				time.Sleep(storm.Between(luck, 0, 60*time.Millisecond))
				if s.append(p, w, fence, luck) && luck.IntN(2) == 0 {
					s.compact(p, w, luck)
				}
			}
		})
	}
	for range random.IntN(3) {
		luck := rand.New(rand.NewPCG(random.Uint64(), 0))
		confirm := func() {
			for range 1 + luck.IntN(4) {
				time.Sleep(storm.Between(luck, 0, 200*time.Millisecond))
				s.truth.checkConfirm(p.Name, w)
			}
		}
		if random.IntN(2) == 0 {
			workers.Go(confirm)
		} else {
			s.tasks.Go(confirm) // it may go on beside the close, and after it
		}
	}
	workers.Wait()
	if random.IntN(5) > 0 && w.Close(s.Context()) == nil {
		s.Note(p.Name, "closed", "")
	}
}

func (s *simulation) append(p *process, w *Writer, fence int64, random *rand.Rand) bool {
	entries := make([][]byte, 1+random.IntN(3))
	for i := range entries {
		entries[i] = fmt.Append(nil, "entry ", s.entries.Add(1))
	}
	patience := time.Minute
	if random.IntN(10) == 0 {
		patience = storm.Between(random, 0, 100*time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	last, err := w.Append(ctx, entries...)
	s.truth.checkAppend(p.Name, fence, entries, last, err)
	return err == nil
}

func (s *simulation) compact(p *process, w *Writer, random *rand.Rand) {
	through := max(w.Last()-int64(random.IntN(2)*random.IntN(6)), 1)
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	state := stateThrough(through)
	var err error
	switch luck := random.IntN(10); {
	case len(state) <= s.sizes.WholeSnapshot && luck < 5:
		err = w.Compact(ctx, through, state)
	case luck == 0:
		err = w.CompactFrom(ctx, through, io.MultiReader(bytes.NewReader(state[:len(state)-1]), iotest.ErrReader(io.ErrUnexpectedEOF)))
	case luck == 1:
		defer time.AfterFunc(storm.Between(random, 0, 300*time.Millisecond), cancel).Stop()
		fallthrough
	default:
		err = w.CompactFrom(ctx, through, bytes.NewReader(state))
	}
	s.truth.checkFailure(p.Name, err)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		s.Note(p.Name, "failed upload", fmt.Sprint(through))
	}
	if err == nil {
		s.Note(p.Name, "compacted", fmt.Sprint(through))
		if s.truth.status().SnapshotIndex < through {
			s.Violate(p.Name, fmt.Sprintf("a compaction through %d succeeded, and left no snapshot", through))
		}
	}
}

// operator releases the lease by force, so that writers overlap.
func (s *simulation) operator(random *rand.Rand) {
	l, err := lease.New(s.Bucket.Provider(), lease.Options{})
	assert.NoError(s, err)
	for !s.Calm() {
		time.Sleep(storm.Between(random, 0, time.Second))
		if status, err := l.Inspect(s.Context()); err == nil && status.State == lease.Held && l.ForceRelease(s.Context(), status.Fence) == nil {
			s.Note("admin", "forced release", fmt.Sprint(status.Fence))
		}
	}
}

func (s *simulation) readAnywhere(random *rand.Rand) {
	for !s.Calm() {
		time.Sleep(storm.Between(random, 0, 2*time.Second))
		p := s.newProcess("reader", random)
		p.misfortune(random, 500*time.Millisecond)
		if before := s.truth.status(); random.IntN(4) == 0 {
			status, err := p.log.Inspect(s.Context())
			s.truth.checkStatus(p.Name, before, status, err)
		} else {
			_, _ = s.truth.checkEntries(p.Name, "entry read", p.log.Entries, max(before.Last-random.Int64N(12), 0)) // a fault may end it
			_, _ = s.truth.checkSnapshot(p.Name, p.log)
		}
	}
}

// follow keeps up with the log as a replica would, and starts again from the snapshot when it
// has been left behind.
func (s *simulation) follow(random *rand.Rand) {
	for after := int64(0); !s.Calm(); {
		p := s.newProcess("follower", random)
		p.misfortune(random, 3*time.Second)
		ctx, cancel := context.WithTimeout(s.Context(), 5*time.Second)
		var err error
		after, err = s.truth.checkSequence(p.Name, "entry followed", p.log.Follow(ctx, after), after)
		cancel()
		if errors.Is(err, ErrCompacted) {
			index, _ := s.truth.checkSnapshot(p.Name, p.log) // a fault may end it
			after = max(after, index)
		}
		_ = pace.Sleep(s.Context(), 50*time.Millisecond)
	}
}

// catchUp asks for what is new again and again, on one handle, as a follower's current reads do.
func (s *simulation) catchUp(random *rand.Rand) {
	p := s.newProcess("asker", random)
	if random.IntN(2) == 0 {
		p.PauseAfter(storm.Between(random, 0, 3*time.Second), storm.Between(random, 0, 3*time.Second))
	}
	var after int64
	for !s.Calm() {
		time.Sleep(storm.Between(random, 0, 700*time.Millisecond))
		var err error
		after, err = s.truth.checkEntries(p.Name, "entry caught up with", p.log.CatchUp, after)
		if errors.Is(err, ErrCompacted) {
			index, _ := s.truth.checkSnapshot(p.Name, p.log) // a fault may end it
			after = max(after, index)
		}
	}
	time.Sleep(storm.Between(random, 0, 20*time.Second))
	_, _ = s.truth.checkEntries(p.Name, "entry caught up with", p.log.CatchUp, after) // it may have been compacted
}

// checkTheEnd waits for every late write, and then reads from everywhere, with no faults.
func (s *simulation) checkTheEnd() {
	time.Sleep(time.Minute)
	log, err := New(scanning{s.Bucket.Provider(), s.Bucket.Root(), s.sizes}, logName, Options{})
	assert.NoError(s, err)
	s.truth.checkCertainFailures()
	s.truth.checkKeptSnapshots(log)
	index, err := s.truth.checkSnapshot("end", log)
	if err == nil {
		_, err = s.truth.checkEntries("end", "entry read", log.Entries, index)
	}
	if err != nil {
		s.Violate("end", "the log cannot be read from its snapshot: "+err.Error())
	}
	for _, after := range s.truth.beforeStrays() {
		_, _ = s.truth.checkEntries("end", "entry read", log.Entries, after) // it may have been compacted
	}
}
