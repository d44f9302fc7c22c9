package commitlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
		ctx, cancel := w.detach(b.appends[0].ctx)
		outcome, cause := w.log.commit(ctx, b)
		w.conclude(ctx, b, outcome, cause)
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
		w.announceChange()
		return batch{}, false
	}
	var entries [][]byte
	size := 0
	for _, a := range w.queue {
		size += a.size
		if size > maxBody {
			break
		}
		b.appends = append(b.appends, a)
		entries = append(entries, a.entries...)
	}
	w.queue = slices.Delete(w.queue, 0, len(b.appends)) // which lets go of them, as slicing would not
	b.record, b.slot = encodeSlot(w.last.successor(kindBatch, w.last.Fence, w.last.Nonce, len(entries)), entries)
	w.requests.sentBatch = b.slot.Number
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
	return judgeLoss(b.slot.Number, after, err == nil), fencedBy(there, b.slot.Fence)
}

// fencedBy is the error of a writer that has found another's slot where its own would go.
func fencedBy(there slot, ours int64) error {
	return failure.Permanent(fmt.Errorf("%w: fence %d has opened it since this writer, of fence %d, did", ErrFenced, there.Fence, ours))
}

func (l *Log) noteFinished(ctx context.Context, fence int64, cause error) {
	l.logger.WarnContext(ctx, "a log's writer is finished", "log", l.name, "fence", fence, "cause", cause.Error())
}

// conclude answers a batch's callers, and finishes the writer unless it was committed.
func (w *Writer) conclude(ctx context.Context, b batch, outcome fate, cause error) {
	if outcome == fateOurs {
		telemetry.LogCommitted(ctx, b.slot.Count, len(b.record))
	} else {
		w.log.noteFinished(ctx, b.slot.Fence, cause)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	switch outcome {
	case fateOurs:
		w.last = b.slot
		w.requests.committedBatch = b.slot.Number
		w.announceChange()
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
