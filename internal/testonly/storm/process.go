package storm

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// longestDelay bounds how long a fault holds a request up.
const longestDelay = 10 * time.Second

// Process is one simulated program's handle on the bucket. Fake time cannot stop a
// goroutine, so a paused process is one whose requests and replies wait, and a crashed one
// is cut off for ever.
type Process struct {
	*faultstore.Handle
	Name string
	// Spared, if it is set, makes faults that many times as rare, but for writes of a log's slots, and
	// for the parts of its snapshots. A service gets more done then, between the faults that matter most to it.
	Spared uint64

	storm   *Storm
	id      uint64
	crashed atomic.Bool
}

// NewProcess returns a process on a host. id fixes its luck, and attempts is how often it sends
// a request at most.
func (s *Storm) NewProcess(host string, id uint64, attempts int) *Process {
	p := &Process{Handle: faultstore.Open(s.Bucket, controlplane.Options{Attempts: attempts}), storm: s, id: id}
	p.Name = fmt.Sprintf("%s.%03x", host, id%4096)
	p.Inject(faultstore.Rule{Fault: p.network})
	return p
}

// CrashAfter cuts the process off after d.
func (p *Process) CrashAfter(d time.Duration) {
	time.AfterFunc(d, func() {
		if !p.crashed.Swap(true) {
			p.storm.Note(p.Name, "crash", "")
		}
	})
}

// Crashed reports whether the process has been cut off.
func (p *Process) Crashed() bool { return p.crashed.Load() }

// PauseAfter freezes the process after d, for a while.
func (p *Process) PauseAfter(d, lasting time.Duration) {
	time.AfterFunc(d, func() {
		p.storm.Note(p.Name, "pause", "for "+lasting.String())
		p.Freeze()
		time.AfterFunc(lasting, p.Thaw)
	})
}

// faults are what can strike a request. Each is given a long time, in case it needs one.
var faults = []struct {
	name     string
	perMille uint64
	fault    func(long time.Duration) faultstore.Fault
}{
	{"slow request", 25, faultstore.Delay},
	{"slow reply", 25, delayReply},
	{"throttled", 30, func(time.Duration) faultstore.Fault { return faultstore.Throttle() }},
	{"lost request", 25, func(time.Duration) faultstore.Fault { return faultstore.LoseRequest() }},
	{"lost reply", 30, func(time.Duration) faultstore.Fault { return faultstore.LoseReply() }},
	{"late write", 30, faultstore.LandLate},
}

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

func delayReply(d time.Duration) faultstore.Fault {
	return func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
		err := send(ctx)
		if lost := pace.Sleep(ctx, d); lost != nil {
			return lost
		}
		return err
	}
}

var errCrashed = &driver.Error{Outcome: driver.Refused, Message: "the process has crashed"}

// network carries one request. Its luck depends on the request and the time, and not
// on the order in which goroutines happen to run, so that a seed repeats.
func (p *Process) network(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
	luck := p.id ^ uint64(time.Now().UnixNano())
	for _, c := range []byte(string(r.Op) + r.Key) {
		luck = luck*31 + uint64(c)
	}
	draw := func(below uint64) uint64 { luck = Mix(luck); return luck % below }
	there, back := time.Duration(1+draw(uint64(40*time.Millisecond))), time.Duration(1+draw(uint64(40*time.Millisecond)))
	long := time.Duration(draw(uint64(longestDelay)) >> draw(4))

	arrive := func(ctx context.Context) error {
		err := send(ctx)
		outcome := "ok"
		if err != nil {
			outcome = err.Error()
		}
		p.storm.Note(p.Name, "request", string(r.Op)+" "+r.Key+": "+outcome)
		return err
	}
	odds := uint64(1000)
	if matters := strings.Contains(r.Key, "/parts/") || (r.Op == faultstore.Write && strings.Contains(r.Key, "/slots/")); !matters {
		odds *= max(p.Spared, 1)
	}
	carry, roll := arrive, draw(odds)
	for _, f := range faults {
		if roll < f.perMille && !p.storm.Calm() && (f.name != "late write" || r.Op == faultstore.Write || r.Op == faultstore.Delete) {
			p.storm.Note(p.Name, f.name, r.Key)
			carry = func(ctx context.Context) error { return f.fault(long)(ctx, r, arrive) }
		}
		roll -= f.perMille // it wraps round once a fault is chosen
	}

	if p.Crashed() {
		return errCrashed
	}
	if err := pace.Sleep(ctx, there); err != nil {
		return err
	}
	err := delayReply(back)(ctx, r, carry)
	if p.Crashed() {
		return errCrashed
	}
	return err
}
