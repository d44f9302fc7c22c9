package commitlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// batch is the appends that share one slot.
type batch struct {
	appends []*pendingAppend
	slot    slot
	record  []byte
}

// sendQueue sends one batch after another, until the queue is empty.
func (w *Writer) sendQueue() {
	for {
		b, ok := w.nextBatch()
		if !ok {
			return
		}
		// The request gets the values of its first caller's context, such as a trace.
		ctx, cancel := context.WithCancel(context.WithoutCancel(b.appends[0].ctx))
		stop := context.AfterFunc(w.background, cancel)
		outcome, cause := w.log.commit(ctx, b)
		w.conclude(ctx, b, outcome, cause)
		stop()
		cancel()
	}
}

// nextBatch takes as much of the queue as fits a slot. It copies the entries under the lock,
// since a caller who has given up may reuse them.
func (w *Writer) nextBatch() (b batch, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		close(w.sending)
		w.sending = nil
		return batch{}, false
	}
	var entries [][]byte
	for size := 0; len(w.queue) > 0 && size+w.queue[0].size <= maxBody; w.queue = w.queue[1:] {
		a := w.queue[0]
		b.appends, entries, size = append(b.appends, a), append(entries, a.entries...), size+a.size
	}
	b.record, b.slot = encodeSlot(w.last.successor(kindBatch, w.last.Fence, w.last.Nonce, len(entries)), entries)
	return b, true
}

// commit sends a batch, and returns its fate with the cause of any other than fateOurs.
func (l *Log) commit(ctx context.Context, b batch) (fate, error) {
	there, err := l.create(ctx, b.slot, b.record)
	switch {
	case err != nil:
		return fateUnknown, err
	case there.checksum == b.slot.checksum:
		return fateOurs, nil
	}
	after, err := l.listMarks(ctx)
	return judgeLoss(b.slot.Number, after, err == nil),
		failure.Permanent(fmt.Errorf("%w: fence %d has opened it since this writer, of fence %d, did", ErrFenced, there.Fence, b.slot.Fence))
}

// conclude answers a batch's callers, and finishes the writer unless it was committed.
func (w *Writer) conclude(ctx context.Context, b batch, outcome fate, cause error) {
	if outcome == fateOurs {
		telemetry.LogCommitted(ctx, b.slot.Count, len(b.record))
	} else {
		w.log.log.WarnContext(ctx, "a log's writer is finished", "log", w.log.name, "fence", b.slot.Fence, "cause", cause.Error())
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	switch outcome {
	case fateOurs:
		w.last = b.slot
		last := b.slot.first() - 1
		for _, a := range b.appends {
			last += int64(len(a.entries))
			a.finish(last, nil)
		}
		return
	case fateUnknown:
		// Later appends are not sent, so their error must not pass on this one's doubt.
		w.finish(fmt.Errorf("the writer is finished, so open the log again; an earlier append failed: %s", cause.Error()))
	default:
		w.finish(cause)
	}
	if outcome != fateAnothers {
		cause = inDoubt(cause)
	}
	for _, a := range b.appends {
		a.finish(0, cause)
	}
}

// inDoubt returns the error of a batch that may have been committed. It says only once that
// the outcome is unknown, which the store's error may say already.
func inDoubt(cause error) error {
	const advice = "open the log again to see whether the entries are in it"
	if errors.Is(cause, controlplane.ErrOutcomeUnknown) {
		return fmt.Errorf("%w; %s", cause, advice)
	}
	return fmt.Errorf("%w; %w: %s", cause, controlplane.ErrOutcomeUnknown, advice)
}
