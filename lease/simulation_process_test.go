package lease_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

// process is one simulated program, with its own clock, TTL, kind of store and luck.
//
// Fake time cannot stop a goroutine. So a paused process is one whose requests and
// replies wait, and a crashed one is cut off for ever. Their watchdogs run on, and
// show when their holds' time ends, which is what the second promise is about.
type process struct {
	*simulation
	name  string
	id    uint64
	ttl   time.Duration
	lease *lease.Lease

	fate                sync.Mutex
	diesAt              time.Time
	pausedAt, resumesAt time.Time
	struck              map[string]time.Time // the last crash and pause that were counted
}

func (s *simulation) newProcess(host uint64, random *rand.Rand) *process {
	p := &process{simulation: s, id: random.Uint64(), struck: map[string]time.Time{}}
	p.name = fmt.Sprintf("%d.%03x", host, p.id%4096)
	provider := rig.Intercept(s.datastore, controlplane.Options{Attempts: 3}, p.network).Provider()
	if random.IntN(3) == 0 {
		provider = fiveMethods{provider}
	}
	o := lease.Options{TTL: []time.Duration{3 * time.Second, 3 * time.Second, 8 * time.Second}[random.IntN(3)]}
	if random.IntN(2) == 0 {
		o.Floor = func(context.Context) (int64, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.floor, nil
		}
	}
	p.ttl = o.TTL
	var err error
	p.lease, err = lease.New(provider, o)
	assert.NoError(s, err)
	offset := time.Duration(random.IntN(3)-1) * time.Hour
	p.lease.ShiftWallClock(func() time.Duration { return offset })
	return p
}

// misfortune may schedule a crash or a pause, or raise the floor as a restored
// database would.
func (p *process) misfortune(random *rand.Rand, between func(low, high time.Duration) time.Duration) {
	p.fate.Lock()
	defer p.fate.Unlock()
	soon := time.Now().Add(between(0, time.Duration(1+random.IntN(3000))*time.Millisecond))
	switch random.IntN(10) {
	case 0:
		p.diesAt = soon
	case 1, 2:
		p.pausedAt, p.resumesAt = soon, soon.Add(between(0, 10*time.Second))
	case 3, 4:
		p.mu.Lock()
		p.floor += 1 + random.Int64N(3)
		p.mu.Unlock()
		p.note(p.name, "floor raised", "")
	}
}

func (p *process) dead() bool {
	p.fate.Lock()
	defer p.fate.Unlock()
	dead := !p.diesAt.IsZero() && !time.Now().Before(p.diesAt)
	if dead {
		p.strike("crash", p.diesAt)
	}
	return dead
}

// strike counts a misfortune when it first has an effect. The caller holds p.fate.
func (p *process) strike(what string, since time.Time) {
	if !p.struck[what].Equal(since) {
		p.struck[what] = since
		p.note(p.name, what, "since "+since.Sub(p.start).String())
	}
}

// travel takes one leg of a request, and any pause that falls in it. Only the process
// itself could give up on a context, so a pause does not end with one.
func (p *process) travel(ctx context.Context, takes time.Duration) error {
	err := pace.Sleep(ctx, takes)
	p.fate.Lock()
	var pause time.Duration
	if now := time.Now(); !now.Before(p.pausedAt) && now.Before(p.resumesAt) {
		pause = p.resumesAt.Sub(now)
		p.strike("pause", p.pausedAt)
	}
	p.fate.Unlock()
	time.Sleep(pause)
	if p.dead() {
		return &driver.Error{Outcome: driver.Refused, Message: "the process has crashed"}
	}
	return err
}

type fault struct {
	name     string
	perMille uint64
}

var faults = []fault{
	{"slow request", 25}, {"slow reply", 25}, {"throttled", 30}, {"lost request", 25}, {"lost reply", 30}, {"late write", 30},
}

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

var errDropped = errors.New("the connection dropped")

// network carries one request. Its luck depends on the request and the time, and not
// on the order in which goroutines happen to run, so that a seed repeats.
func (p *process) network(ctx context.Context, call rig.Call, do func(context.Context) error) error {
	luck := p.id ^ uint64(time.Now().UnixNano())
	for _, c := range []byte(string(call.Op) + call.Key) {
		luck = luck*31 + uint64(c)
	}
	draw := func(below uint64) uint64 { luck = mix(luck); return luck % below }
	there, back := time.Duration(1+draw(uint64(40*time.Millisecond))), time.Duration(1+draw(uint64(40*time.Millisecond)))
	long := time.Duration(draw(uint64(10*time.Second)) >> draw(4))

	kind, roll := "", draw(1000)
	for _, f := range faults {
		if roll < f.perMille && !p.calm() && (f.name != "late write" || call.Mutates()) {
			kind = f.name
			p.note(p.name, kind, call.Key)
		}
		roll -= f.perMille // it wraps round once a fault is chosen
	}
	apply := func() error {
		err := do(context.WithoutCancel(ctx))
		outcome := "ok"
		if err != nil {
			outcome = err.Error()
		}
		p.note(p.name, "request", string(call.Op)+" "+call.Key+": "+outcome)
		return err
	}

	switch kind {
	case "slow request":
		there += long
	case "slow reply":
		back += long
	}
	if err := p.travel(ctx, there); err != nil {
		return err
	}
	var err error
	switch kind {
	case "throttled":
		err = &driver.Error{Outcome: driver.NotApplied, Message: "slow down"}
	case "lost request":
		err = errDropped
	case "lost reply":
		_, err = apply(), errDropped
	case "late write":
		p.tasks.Go(func() { time.Sleep(long); _ = apply() })
		err = errDropped
	default:
		err = apply()
	}
	if lost := p.travel(ctx, back); lost != nil {
		return lost
	}
	return err
}

// mix scrambles a number (SplitMix64's step).
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
