package controlplane

import (
	"context"
	"io"
	"sync"

	"github.com/bucketplane/bucketplane/internal/flow"
)

// readAhead fetches the rest of a large object as ranges, side by side, and delivers them in order.
type readAhead struct {
	object span // what each range's span starts as
	cancel context.CancelFunc

	queue     []*fetchedRange
	requested int64 // the offset after the last range in the queue
	delivered int64
}

// fetchedRange is one range, on its way or in memory.
type fetchedRange struct {
	buffer []byte
	done   chan struct{}
	// These two are set before done is closed.
	unread []byte
	err    error
}

// beginReadAhead takes over from first, or returns nil if other downloads have the memory. It
// never waits for that, since their callers may not be reading.
func beginReadAhead(first *span) *readAhead {
	c := first.client
	const worthwhile = 2 // one range at a time is no better than the connection that is open
	if !c.rangeMemory.TryAcquire(worthwhile) {
		return nil
	}
	ctx, cancel := context.WithCancel(first.ctx)
	r := &readAhead{cancel: cancel, requested: first.next, delivered: first.next,
		object: span{client: c, ctx: ctx, key: first.key, attrs: first.attrs, onlyRanges: true}}
	for range worthwhile {
		r.fetchNext(nil)
	}
	r.widen()
	return r
}

// widen fetches as many more ranges as there is memory for.
func (r *readAhead) widen() {
	for r.requested < r.object.attrs.Size && r.object.client.rangeMemory.TryAcquire(1) {
		r.fetchNext(nil)
	}
}

// fetchNext spends one unit of the client's range memory on the next range, or gives it back if
// there is none. buffer may be nil.
func (r *readAhead) fetchNext(buffer []byte) {
	s := r.object
	s.next, s.end = r.requested, min(r.requested+s.client.rangeSize(), s.attrs.Size)
	if s.next == s.end {
		s.client.giveBack(buffer)
		return
	}
	if buffer == nil {
		buffer = s.client.rangeBuffer()
	}
	fetched := &fetchedRange{buffer: buffer, done: make(chan struct{})}
	r.queue, r.requested = append(r.queue, fetched), s.end
	go func() {
		defer close(fetched.done)
		data := buffer[:s.end-s.next]
		if _, fetched.err = io.ReadFull(&s, data); fetched.err == nil {
			fetched.unread = data
			if s.body != nil {
				_, _ = s.body.Read(make([]byte, 1)) // a connection is kept only once its end has been seen
			}
		}
		_ = s.release(flow.Answered)
	}()
}

func (r *readAhead) Read(p []byte) (int, error) {
	if len(r.queue) == 0 {
		return 0, io.EOF
	}
	head := r.queue[0]
	<-head.done
	if head.err != nil {
		return 0, head.err
	}
	n := copy(p, head.unread)
	r.delivered += int64(n)
	if head.unread = head.unread[n:]; len(head.unread) == 0 {
		r.queue = r.queue[1:]
		r.fetchNext(head.buffer)
		r.widen()
	}
	return n, nil
}

// close stops the ranges, and waits for them.
func (r *readAhead) close() {
	r.cancel()
	for _, fetched := range r.queue {
		<-fetched.done
		r.object.client.giveBack(fetched.buffer)
	}
	r.queue = nil
}

// spareRanges holds buffers between downloads, as *[]byte.
var spareRanges sync.Pool

func (c *client) rangeBuffer() []byte {
	if spare, ok := spareRanges.Get().(*[]byte); ok && int64(len(*spare)) == c.rangeSize() {
		return *spare
	}
	return make([]byte, c.rangeSize())
}

func (c *client) giveBack(buffer []byte) {
	if buffer != nil {
		spareRanges.Put(&buffer)
	}
	c.rangeMemory.Release(1)
}
