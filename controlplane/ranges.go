package controlplane

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/bucketplane/bucketplane/internal/flow"
	"github.com/bucketplane/bucketplane/internal/private"
)

// rangedDownload fetches the rest of a large object into a file, as ranges side by side, and
// delivers it from there in order.
type rangedDownload struct {
	object span // what each range's span starts as
	file   private.Spool
	cancel context.CancelFunc
	from   int64 // the offset after the first range

	queue     []*fetchedRange
	requested int64 // the offset after the last range in the queue
	delivered int64
}

// fetchedRange is one range, on its way or in the file.
type fetchedRange struct {
	end  int64
	done chan struct{}
	err  error // it is set before done is closed
}

// beginRanges starts on all that follows the first range, which is left to first.
func beginRanges(first *span, file private.Spool) *rangedDownload {
	ctx, cancel := context.WithCancel(first.ctx)
	from := first.client.rangeEnd(0, first.end)
	r := &rangedDownload{file: file, cancel: cancel, from: from, requested: from, delivered: from,
		object: span{client: first.client.gated(), ctx: ctx, key: first.key, attrs: first.attrs, onlyRanges: true}}
	r.fillQueue()
	return r
}

func (r *rangedDownload) fillQueue() {
	for size := r.object.attrs.Size; len(r.queue) < rangesAhead && r.requested < size; {
		s := r.object
		s.next = r.requested
		s.end = s.client.rangeEnd(r.requested, size)
		fetched := &fetchedRange{end: s.end, done: make(chan struct{})}
		r.queue = append(r.queue, fetched)
		r.requested = s.end
		go func() {
			defer close(fetched.done)
			fetched.err = s.storeIn(r.file)
		}()
	}
}

var rangeBuffers = sync.Pool{New: func() any { return new([rangeBuffer]byte) }} // any: as sync.Pool demands

// storeIn writes a span to its place in a file.
func (s *span) storeIn(file private.Spool) error {
	if err := s.open(); err != nil { // it takes no buffer while it waits for its turn
		return err
	}
	defer func() { _ = s.release(flow.Answered) }()
	buffer := rangeBuffers.Get().(*[rangeBuffer]byte)
	defer rangeBuffers.Put(buffer)
	for s.next < s.end {
		offset, block := s.next, buffer[:min(rangeBuffer, s.end-s.next)]
		if _, err := io.ReadFull(s, block); err != nil {
			return err
		}
		if _, err := file.WriteAt(block, offset); err != nil {
			return err
		}
	}
	if s.body != nil {
		_, _ = s.body.Read(buffer[:1]) // a connection is kept only once its end has been seen
	}
	return nil
}

func (r *rangedDownload) Read(p []byte) (int, error) {
	if len(r.queue) == 0 {
		return 0, io.EOF
	}
	head := r.queue[0]
	if <-head.done; head.err != nil {
		return 0, head.err
	}
	p = p[:min(int64(len(p)), head.end-r.delivered)]
	if n, err := r.file.ReadAt(p, r.delivered); n < len(p) {
		return 0, fmt.Errorf("reading back what was downloaded: %w", err)
	}
	if r.delivered += int64(len(p)); r.delivered == head.end {
		r.queue = r.queue[1:]
		r.fillQueue()
	}
	return len(p), nil
}

// close stops the ranges, and waits for them.
func (r *rangedDownload) close() {
	r.cancel()
	for _, fetched := range r.queue {
		<-fetched.done
	}
	r.queue = nil
}
