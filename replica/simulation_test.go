package replica

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
)

// TestSimulation runs three to five real nodes in fake time and under every kind of fault, and
// holds each machine and each answer to one sequence of commands. BUCKETPLANE_SEED repeats one seed.
//
// Nodes, one perhaps read-only, crash, pause, stop and restart, while an operator forces releases
// and appends stray entries. Callers propose with and without keys, give up early, and read
// anywhere. Commands come in pieces, and snapshots in parts. A key must be applied once, and a
// certain failure never.
func TestSimulation(t *testing.T) {
	storm.Run(t, storm.Plan{Lasts: 6 * time.Second, PageSize: 9, Simulate: simulate, MustHappen: []string{
		"acknowledged", "large command applied", "certain failure", "unknown outcome", "not the leader", "key repeated", "result dropped",
		"read on a leader", "read on a follower", "stale read", "led", "forced release", "stopped cleanly", "stray entry skipped",
		"compacted", "restored", "restore cut short",
	}})
}

const simulatedName = "simulated"

// smallLog makes a log cross every boundary within a few commands.
var smallLog = layout.LogSizes{Block: 8, SweepStep: 5, WholeSnapshot: 60, Part: 40, Snapshot: 1 << 20}

// simulation is one seed's world.
type simulation struct {
	*storm.Storm
	truth    *truth
	seats    []atomic.Pointer[host]
	commands atomic.Int64 // numbers them
	over     context.Context
}

// host is one life of a process.
type host struct {
	*Node
	name    string
	machine *sequence
}

func simulate(w *storm.Storm) {
	over, end := context.WithCancel(w.Context())
	s := &simulation{Storm: w, truth: newTruth(w), seats: make([]atomic.Pointer[host], 3+w.Seed%3), over: over}
	var hosts, actors sync.WaitGroup
	luck := func(n int) *rand.Rand { return rand.New(rand.NewPCG(s.Seed, uint64(n))) }
	for seat := range s.seats {
		hosts.Go(func() { s.fillSeat(seat, luck(seat)) })
	}
	for n, actor := range []func(*rand.Rand){s.propose, s.propose, s.proposeOnce, s.proposeOnce, s.read, s.read, s.operate} {
		actors.Go(func() {
			time.Sleep(time.Second) // by when somebody usually leads
			for random := luck(10 + n); !s.Calm(); {
				actor(random)
			}
		})
	}
	actors.Wait()
	s.checkThatAllCatchUp()
	end()
	hosts.Wait()
	s.truth.checkCertainFailures()
}

// fillSeat runs one process after another.
func (s *simulation) fillSeat(seat int, random *rand.Rand) {
	for s.over.Err() == nil {
		p := s.NewProcess(fmt.Sprint("h", seat), random.Uint64(), 1+2*random.IntN(2))
		p.Spared = 1 + s.Seed%4*4
		h := &host{name: p.Name, machine: &sequence{truth: s.truth, host: p.Name, slow: random.IntN(3) == 0}}
		var err error
		h.Node, err = New(storm.WithLogSizes(p.Provider(), smallLog), simulatedName, h.machine, Options{
			Address: fmt.Sprintf("h%d:1", seat), TTL: 3 * time.Second, ReadOnly: seat == 3,
			Logger: s.Noting(p.Name, map[string]string{
				"leading": "led", "compacted a log": "compacted", "restored a snapshot": "restored", "skipping an entry that no node wrote": "stray entry skipped",
			}),
		})
		assert.NoError(s, err)
		h.limits.resultBytes = 2
		s.seats[seat].Store(h)

		ctx, stop := context.WithCancel(s.over)
		if soon := storm.Between(random, 0, 5*time.Second); s.Elapsed()+soon < 6*time.Second {
			switch random.IntN(6) {
			case 0:
				p.CrashAfter(soon)
			case 1:
				time.AfterFunc(soon, stop)
			case 2, 3:
				p.PauseAfter(soon, storm.Between(random, 0, 6*time.Second))
			}
		}
		err = h.Run(ctx)
		h.machine.retired.Store(true)
		switch {
		case p.Crashed():
		case ctx.Err() != nil && errors.Is(err, context.Canceled):
			s.Note(p.Name, "stopped cleanly", "")
		default:
			s.Violate(p.Name, fmt.Sprint("a node ended by itself: ", err))
			stop()
			return
		}
		stop()
		time.Sleep(storm.Between(random, 0, 500*time.Millisecond))
	}
}

// pick returns any host, and more often one that thinks that it leads.
func (s *simulation) pick(random *rand.Rand) *host {
	time.Sleep(storm.Between(random, time.Millisecond, 300*time.Millisecond))
	h := s.seats[random.IntN(len(s.seats))].Load()
	for range 4 {
		if !h.Status().Leader {
			h = s.seats[random.IntN(len(s.seats))].Load()
		}
	}
	return h
}

// newCommand returns one that is like no other. Every fifth is of several pieces.
func (s *simulation) newCommand(number int64) string {
	if number%5 == 0 {
		return fmt.Sprint("c", number, " ", strings.Repeat(fmt.Sprint(number%10), 2*smallLog.Part))
	}
	return fmt.Sprint("c", number)
}

func (s *simulation) patience(random *rand.Rand) (context.Context, context.CancelFunc) {
	if random.IntN(5) == 0 {
		return context.WithTimeout(s.Context(), storm.Between(random, 0, 200*time.Millisecond))
	}
	return context.WithTimeout(s.Context(), storm.Between(random, time.Second, 8*time.Second))
}

func (s *simulation) propose(random *rand.Rand) {
	h, command := s.pick(random), s.newCommand(s.commands.Add(1))
	ctx, cancel := s.patience(random)
	defer cancel()
	before := s.truth.length()
	result, err := h.Propose(ctx, []byte(command))
	s.truth.checkProposal(h.name, command, result, err)
	if err == nil && s.truth.positionOf(command) <= before {
		s.Violate(h.name, nameOf(command)+" was put before a command that had been applied already")
	}
	if err != nil && !errors.Is(err, controlplane.ErrOutcomeUnknown) {
		s.truth.noteCertainFailure(h.name, command, err)
	}
}

// proposeOnce uses a few keys at a time, so that its calls repeat and race each other.
func (s *simulation) proposeOnce(random *rand.Rand) {
	h := s.pick(random)
	number := max(int64(s.Elapsed()/(400*time.Millisecond))-int64(random.IntN(2)*random.IntN(6)), 0)
	command := "k" + s.newCommand(number)
	ctx, cancel := s.patience(random)
	defer cancel()
	repeated := s.truth.positionOf(command) > 0
	result, err := h.ProposeOnce(ctx, nameOf(command), []byte(command))
	s.truth.checkProposal(h.name, command, result, err)
	if err == nil && repeated {
		s.Note(h.name, "key repeated", nameOf(command))
	}
}

func (s *simulation) read(random *rand.Rand) {
	h := s.pick(random)
	if random.IntN(2) == 0 {
		h = s.seats[random.IntN(len(s.seats))].Load()
	}
	ctx, cancel := s.patience(random)
	defer cancel()
	read, event, least := h.Read, "read on a follower", s.truth.length()
	if h.Status().Leader {
		event = "read on a leader"
	}
	if random.IntN(4) == 0 {
		read, event, least = h.ReadStale, "stale read", 0
	}
	_ = read(ctx, func() error { // a fault may end it
		s.Note(h.name, event, "")
		if seen := h.machine.look(); seen < least {
			s.Violate(h.name, fmt.Sprintf("a read saw %d commands, and %d had been applied before it", seen, least))
		}
		return nil
	})
}

// operate releases the lease by force, so that leaders overlap, or appends to the log by hand.
func (s *simulation) operate(random *rand.Rand) {
	time.Sleep(storm.Between(random, 0, 2*time.Second))
	l, err := lease.New(s.Bucket.Provider(), lease.Options{Name: simulatedName})
	assert.NoError(s, err)
	status, err := l.Inspect(s.Context())
	if err != nil || status.State != lease.Held {
		return
	}
	if random.IntN(4) > 0 || s.truth.length() == 0 {
		if l.ForceRelease(s.Context(), status.Fence) == nil {
			s.Note("admin", "forced release", fmt.Sprint(status.Fence))
		}
		return
	}
	log, err := commitlog.New(storm.WithLogSizes(s.Bucket.Provider(), smallLog), simulatedName, commitlog.Options{})
	assert.NoError(s, err)
	if w, err := log.Open(s.Context(), status.Fence); err == nil {
		_, _ = w.Append(s.Context(), []byte("stray")) // a node may have fenced it
	}
}

// checkThatAllCatchUp holds that, once the faults have stopped, some node takes a command, and
// every node comes to have it without being asked.
func (s *simulation) checkThatAllCatchUp() {
	ctx, cancel := context.WithTimeout(s.Context(), 90*time.Second)
	defer cancel()
	for try, taken := 0, false; !taken; try++ {
		if ctx.Err() != nil {
			s.Violate("end", "no node takes a command after the faults have stopped")
			return
		}
		time.Sleep(100 * time.Millisecond)
		if h := s.seats[try%len(s.seats)].Load(); h.Status().Leader {
			_, err := h.ProposeOnce(ctx, "last", []byte("last"))
			taken = err == nil || errors.Is(err, ErrResultDropped)
		}
	}
	for seat := range s.seats {
		for seen := 0; seen < s.truth.positionOf("last"); time.Sleep(100 * time.Millisecond) {
			if ctx.Err() != nil {
				s.Violate("end", fmt.Sprintf("host %d has not caught up after the faults have stopped", seat))
				return
			}
			h := s.seats[seat].Load()
			_ = h.ReadStale(ctx, func() error { seen = h.machine.look(); return nil }) // it may be restarting
		}
	}
}
