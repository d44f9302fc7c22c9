package flow

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// Gate makes the requests of one transfer take turns. It is safe for concurrent use, and keeps
// no goroutine. A nil Gate lets everything through, with a nil [Turn].
type Gate struct {
	mu       sync.Mutex
	limits   limits
	load     load
	waiting  [classes][]*Turn
	progress uint64
}

// NewGate takes the most requests that may be under way, or zero for [MostRequests].
func NewGate(ceiling int) *Gate { return &Gate{limits: firstLimits(ceiling)} }

// Progress returns a number that rises whenever a request is answered.
func (g *Gate) Progress() uint64 {
	if g == nil {
		return 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.progress
}

// File is what a gate knows of a file, whose requests all have the same File.
type File struct {
	size  int64
	begun atomic.Bool // one of its requests has asked for a turn
}

// NewFile takes the size that a download will have.
func NewFile(size int64) *File { return &File{size: max(size, 0)} }

// Size returns what [NewFile] was given, or zero for a nil File.
func (f *File) Size() int64 {
	if f == nil {
		return 0
	}
	return f.size
}

// Turn is one request's place. Its methods are for one goroutine at a time, and do nothing on nil.
type Turn struct {
	gate    *Gate
	request request
	began   time.Time
	called  chan struct{} // gets a value when the request is admitted
	inside  bool          // the gate's lock guards this
}

// Enter waits until a request with a body of that size may be sent. It fails only if ctx ends.
// Otherwise the caller must call [Turn.Leave]. file is nil unless the request is for one.
func (g *Gate) Enter(ctx context.Context, size int64, file *File) (*Turn, error) {
	if g == nil {
		return nil, nil
	}
	t := &Turn{gate: g, request: describe(size, file != nil), called: make(chan struct{}, 1)}
	g.mu.Lock()
	place := len(g.waiting[t.request.class])
	if file != nil && file.begun.Swap(true) && t.request.class == small {
		place = 0 // a file that has been begun is finished before new ones are
	}
	g.waiting[t.request.class] = slices.Insert(g.waiting[t.request.class], place, t)
	g.admitWaiting()
	g.mu.Unlock()
	return t, t.wait(ctx)
}

// Again waits until a request that failed may be sent once more, under the limits as they are
// now. It goes first in its class. If it went last, then in an outage every waiting request
// would have to fail in turn, many times over, before one ran out of attempts.
func (t *Turn) Again(ctx context.Context) error {
	if t == nil {
		return nil
	}
	g := t.gate
	g.mu.Lock()
	g.remove(t)
	g.waiting[t.request.class] = slices.Insert(g.waiting[t.request.class], 0, t)
	g.admitWaiting()
	g.mu.Unlock()
	return t.wait(ctx)
}

func (t *Turn) wait(ctx context.Context) error {
	select {
	case <-t.called:
	case <-ctx.Done():
	}
	err := pace.Ended(ctx)
	if err != nil {
		t.Leave()
	}
	t.began = time.Now()
	return err
}

// Report tells the gate how an attempt ended, and how many bytes of a body it moved.
func (t *Turn) Report(result Result, moved int64) {
	if t == nil {
		return
	}
	g := t.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	g.limits = g.limits.after(sample{t.request, result, time.Since(t.began), moved}, g.load)
	if result == Answered {
		g.progress++
	}
}

// Leave gives the place up. Leaving again does nothing.
func (t *Turn) Leave() {
	if t == nil {
		return
	}
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	t.gate.remove(t)
	t.gate.admitWaiting()
}

func (g *Gate) remove(t *Turn) {
	c := t.request.class
	if !t.inside {
		g.waiting[c] = slices.DeleteFunc(g.waiting[c], func(other *Turn) bool { return other == t })
		return
	}
	t.inside = false
	g.load[c].requests--
	g.load[c].bytes -= t.request.weight
}

func (g *Gate) admitWaiting() {
	for c := range classes {
		for len(g.waiting[c]) > 0 && g.limits.admit(g.load, g.waiting[c][0].request) {
			t := g.waiting[c][0]
			g.waiting[c] = g.waiting[c][1:]
			t.inside = true
			g.load[c].requests++
			g.load[c].bytes += t.request.weight
			t.called <- struct{}{}
		}
	}
}
