package commitlog

import (
	"context"

	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Confirm proves that no other writer had opened the log when the call began, and writes
// nothing. After nil, [Writer.Last] covers every entry that was committed before the call, so
// a state that has been brought up to Last is current.
//
// An idle writer makes one read. A busy one makes no request, and waits for the next batch
// that it sends. Concurrent calls share a request.
//
// If another writer has opened the log, the error matches [ErrFenced], and the writer is
// finished. A writer that is finished or closing fails too. Any other failure leaves it usable.
func (w *Writer) Confirm(ctx context.Context) (err error) {
	ctx, end := telemetry.Span(ctx, "log.confirm")
	defer func() { end(err) }()
	return w.log.describe("confirm the writer of", w.confirm(ctx))
}

func (w *Writer) confirm(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	began := w.requests
	for {
		if err := pace.Ended(ctx); err != nil {
			return err
		}
		if err := w.refusal(); err != nil {
			return err
		}
		if w.requests.provesSince(began) {
			return nil
		}
		if w.requests.failedRead > began.sentRead {
			return w.readFailure
		}
		// If a batch is on its way or about to be, a read would come to nothing.
		if !w.reading && len(w.queue) == 0 && w.requests.readCounts(w.last.Number+1) {
			w.reading = true
			w.requests.sentRead++
			go w.readNextSlot(ctx, w.requests.sentRead, w.last.Number+1)
		}
		w.awaitChange(ctx)
	}
}

// readNextSlot looks under the name that the writer would create next, which is where a
// successor's seal would be. It uses only the values of caller.
func (w *Writer) readNextSlot(caller context.Context, read, number int64) {
	ctx, cancel := w.detach(caller)
	defer cancel()
	there, err := w.log.readSlot(ctx, number, 0)

	w.mu.Lock()
	w.reading = false
	var fenced error
	switch {
	case !w.requests.readCounts(number) || w.refusal() != nil:
		// What was sent meanwhile, a batch or a close, may be what the read found or missed.
	case err != nil:
		w.requests.failedRead = read
		w.readFailure = err
	case there.exists():
		fenced = fencedBy(there, w.last.Fence)
		w.finish(fenced)
	default:
		w.requests.provingRead = read
	}
	w.announceChange()
	fence := w.last.Fence
	w.mu.Unlock()

	if fenced != nil {
		w.log.noteFinished(ctx, fence, fenced)
	}
}

// awaitChange gives the lock up until something that Confirm waits for has happened, or ctx ends.
func (w *Writer) awaitChange(ctx context.Context) {
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	changed := w.changed
	w.mu.Unlock()
	defer w.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

// announceChange wakes the calls of Confirm. The caller holds the lock.
func (w *Writer) announceChange() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}
