package commitlog

import (
	"math/bits"
	"slices"
	"sync"
	"time"
)

// This file decides when a request is slow, and whether a copy of it may be sent. It does no
// I/O, and reads no clock.

const (
	// A request is slow once it has taken slowFactor times the median of the recent ones of its
	// class, and at least leastPatience, below which a busy processor is the likelier cause.
	slowFactor    = 3
	leastPatience = 50 * time.Millisecond
	leastTimings  = 3
	mostTimings   = 15

	// One copy is earned by every requestsPerCopy requests, and copyReserve can be saved up.
	requestsPerCopy = 20
	copyReserve     = 10
)

// requestClass groups the requests that should take about as long as each other.
type requestClass struct {
	write bool
	size  int // 0 below 64 KiB, and one more for each doubling
}

func readOf(size int) requestClass  { return requestClass{size: bits.Len(uint(size >> 16))} }
func writeOf(size int) requestClass { return requestClass{write: true, size: readOf(size).size} }

// timings is what a handle knows of its recent requests. The zero value is ready for use.
type timings struct {
	mu     sync.Mutex
	recent map[requestClass][]time.Duration
	owed   int // how many requests it takes to fill the reserve again
}

// begin counts a request, and returns how long it may take before it is slow.
func (t *timings) begin(class requestClass) (patience time.Duration, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.owed = max(t.owed-1, 0)
	sorted := slices.Clone(t.recent[class])
	if len(sorted) < leastTimings {
		return 0, false
	}
	slices.Sort(sorted)
	return max(slowFactor*sorted[len(sorted)/2], leastPatience), true
}

// record notes how long a successful request took.
func (t *timings) record(class requestClass, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.recent == nil {
		t.recent = map[requestClass][]time.Duration{}
	}
	recent := t.recent[class]
	if len(recent) == mostTimings {
		recent = slices.Delete(recent, 0, 1)
	}
	t.recent[class] = append(recent, took)
}

// spendCopy reports whether a copy may be sent, and counts it if so.
func (t *timings) spendCopy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.owed+requestsPerCopy > copyReserve*requestsPerCopy {
		return false
	}
	t.owed += requestsPerCopy
	return true
}
