// Package flow decides how many requests of one transfer are under way at once.
//
// It keeps two limits. The number of requests grows while they are answered, and shrinks when
// they are throttled or fail. The number of bytes follows how long requests wait on the line,
// so that a slow line has room for others' requests, such as a lease's renewals.
//
// limits.go holds the decisions, and does no I/O and reads no clock. A [Gate] applies them.
package flow

import (
	"cmp"
	"time"
)

// MostRequests is how far the number of requests grows if the user gives no ceiling.
const MostRequests = 256

const (
	firstRequests = 64
	// mostLargeRequests is enough to fill a line with large bodies, each of which needs buffers.
	mostLargeRequests = 32
	// answersForOneMore is how many answers earn one more request, once one has failed. Each
	// failure costs one, so the limit settles where about one request in nine fails.
	answersForOneMore = 8

	// firstBytes take about four seconds at 1 Mbit/s, which is within every default time limit.
	firstBytes = 512 << 10
	leastBytes = 128 << 10
	// headerBytes is about what a request and its reply take with no body.
	headerBytes = 2 << 10
	// heaviestBody is the most that one body counts for. The rest of a longer one waits with its
	// sender, and not on the line.
	heaviestBody = 256 << 10

	// longWait is the time on the line beyond which fewer bytes are let through.
	longWait = 2 * time.Second
)

// class ranks requests. One never waits behind those of a later class.
type class int

const (
	steering class = iota // not for a file: the index, for instance
	small
	medium
	large
	classes
)

// request is what is known of a request before it is sent.
type request struct {
	class  class
	weight int64 // the bytes that it counts for
}

func describe(size int64, forFile bool) request {
	r := request{class: small, weight: headerBytes + min(size, heaviestBody-headerBytes)}
	switch {
	case !forFile:
		r.class = steering
	case size >= 1<<20:
		r.class = large
	case size > 64<<10:
		r.class = medium
	}
	return r
}

// load is what is under way, by class.
type load [classes]struct {
	requests int
	bytes    int64
}

// upTo returns the total of a class and of those before it.
func (l load) upTo(last class) (requests int, bytes int64) {
	for _, one := range l[:last+1] {
		requests += one.requests
		bytes += one.bytes
	}
	return requests, bytes
}

// Result is how an attempt at a request ended.
type Result int

// The results.
const (
	Answered Result = iota // it succeeded, or learnt that a key is missing or has changed
	Refused                // it was denied, or failed in another way that will not pass
	Failed                 // it was throttled, or broke off
	Stalled                // it made no progress for too long
)

// sample is what one attempt showed.
type sample struct {
	request
	result Result
	took   time.Duration
	moved  int64 // the bytes of its body
}

// limits are what may be under way.
type limits struct {
	requests, ceiling int
	bytes             int64

	cautious bool          // a request has failed, so the quick growth is over
	answers  int           // those that have not yet earned a request
	quickest time.Duration // the least that an answer took, which is distance and not waiting
}

// firstLimits takes the user's ceiling, or zero if there is none.
func firstLimits(ceiling int) limits {
	ceiling = cmp.Or(ceiling, MostRequests)
	return limits{requests: min(firstRequests, ceiling), ceiling: ceiling, bytes: firstBytes, quickest: time.Hour}
}

// admit reports whether r may start now.
func (l limits) admit(now load, r request) bool {
	all, _ := now.upTo(large)
	_, bytesAhead := now.upTo(r.class)
	bulkShare := max(1, l.requests-max(1, l.requests/4)) // the rest is kept for small requests
	switch {
	case all >= l.requests:
		return false
	case r.class >= medium && now[medium].requests+now[large].requests >= bulkShare:
		return false
	case r.class == large && now[large].requests >= mostLargeRequests:
		return false
	}
	return now[r.class].requests == 0 || bytesAhead+r.weight <= l.bytes
}

// after returns the limits that follow from a sample. now still includes its request.
func (l limits) after(s sample, now load) limits {
	if s.result == Refused { // it may be about one key, or about credentials that every request has
		l.requests = min(l.requests, max(l.requests-1, firstRequests/2))
		return l
	}
	if s.result != Answered {
		l.requests = max(l.requests-1, 1)
		l.cautious = true
		if s.result == Stalled {
			l.bytes = max(min(l.bytes, totalBytes(now))-s.weight, leastBytes)
		}
		return l
	}

	l.quickest = min(l.quickest, s.took)
	waited := s.took - l.quickest
	if s.moved > heaviestBody {
		waited = time.Duration(float64(waited) * heaviestBody / float64(s.moved))
	}
	if waited > longWait {
		l.bytes = max(min(l.bytes, totalBytes(now))-s.weight/2, leastBytes)
		return l
	}

	// A limit grows only while it is in use, since an unused one has not been tested. The
	// bytes grow by as much as would keep the wait short if the line were full already.
	if 2*totalBytes(now) >= l.bytes && waited < longWait/2 {
		l.bytes += s.weight * int64(min(longWait/max(waited, 1)/2, 7))
	}
	if all, _ := now.upTo(large); 2*all >= l.requests {
		l = l.withMoreRequests()
	}
	return l
}

func totalBytes(now load) int64 {
	_, bytes := now.upTo(large)
	return bytes
}

func (l limits) withMoreRequests() limits {
	more := 3 // four times as many after one round trip
	if l.cautious {
		more = (l.answers + 1) / answersForOneMore
		l.answers = (l.answers + 1) % answersForOneMore
	}
	l.requests = min(l.requests+more, l.ceiling)
	return l
}
