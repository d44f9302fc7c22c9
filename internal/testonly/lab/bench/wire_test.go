//go:build bench

package bench

import (
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// delay is added to each request, as the distance to a real bucket.
const delay = 20 * time.Millisecond

// wire is the counting proxy that every client is measured through.
type wire struct {
	*rig.Proxy
	direct *rig.Site // for fixtures and checks
	delay  time.Duration

	mu       sync.Mutex
	inFlight int
	requests []request
}

type request struct {
	rig.Call
	arrived, answered time.Time
}

func newWire(t *testing.T, kind rig.Kind) *wire { return wireTo(t, rig.New(t, kind)) }

func wireTo(t *testing.T, site *rig.Site) *wire {
	w := &wire{Proxy: site.Proxy(t), direct: site, delay: delay}
	w.Script(w.carry)
	return w
}

func (w *wire) carry(x *rig.Exchange) {
	arrived := time.Now()
	w.mu.Lock()
	w.inFlight++
	w.mu.Unlock()

	time.Sleep(w.delay)
	x.Forward()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.inFlight--
	w.requests = append(w.requests, request{x.Call, arrived, time.Now()})
}

// take returns the requests answered since it was last called, in that order.
func (w *wire) take() []request {
	w.Calls() // or the proxy's own list would grow for ever
	w.mu.Lock()
	defer w.mu.Unlock()
	requests := w.requests
	w.requests = nil
	return requests
}

// nextBurst waits for requests, and returns them once the wire is silent again.
func (w *wire) nextBurst(t *testing.T) []request {
	require.Eventually(t, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.inFlight == 0 && len(w.requests) > 0 && time.Since(w.requests[len(w.requests)-1].answered) > 2*delay
	}, time.Minute, delay/2)
	return w.take()
}

// sample is one measurement of an operation.
type sample struct {
	elapsed    time.Duration
	requests   int
	roundTrips int
	processor  time.Duration // that the processes which it ran have used
}

// measure runs work, which must succeed. Requests that it leaves running in the
// background are not counted.
func (w *wire) measure(t *testing.T, work func() error) sample {
	t.Helper()
	w.take()
	start, usedBefore := time.Now(), usedByChildren()
	err := work()
	elapsed := time.Since(start)
	require.NoError(t, err)
	requests := slices.DeleteFunc(w.take(), func(r request) bool { return r.arrived.Before(start) })
	return sample{elapsed, len(requests), roundTrips(requests), usedByChildren() - usedBefore}
}

// usedByChildren returns the processor time of the child processes that have ended.
func usedByChildren() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &used) // it fails only for a wrong argument
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// span is the sample of requests that no call of ours encloses, as the proxy saw them.
func span(requests []request) sample {
	first := slices.MinFunc(requests, func(a, b request) int { return a.arrived.Compare(b.arrived) })
	return sample{requests[len(requests)-1].answered.Sub(first.arrived), len(requests), roundTrips(requests), 0}
}

// roundTrips is the length of the longest chain of requests in which each arrived
// after the one before was answered. They must be in the order of their answers.
func roundTrips(requests []request) (n int) {
	var answered time.Time
	for _, r := range requests {
		if r.arrived.After(answered) {
			n, answered = n+1, r.answered
		}
	}
	return n
}

// typical returns the median of each figure.
func typical(samples []sample) sample {
	var elapsed, processor []time.Duration
	var requests, trips []int
	for _, s := range samples {
		elapsed, requests, trips = append(elapsed, s.elapsed), append(requests, s.requests), append(trips, s.roundTrips)
		processor = append(processor, s.processor)
	}
	return sample{median(elapsed), median(requests), median(trips), median(processor)}
}

func (s sample) plus(other sample) sample {
	return sample{s.elapsed + other.elapsed, s.requests + other.requests, s.roundTrips + other.roundTrips, s.processor + other.processor}
}

// timed is a cell with the time, and the requests in brackets.
func (s sample) timed() string { return duration(s.elapsed) + " (" + count(s.requests) + ")" }
