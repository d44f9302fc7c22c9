package commitlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// mostQueued bounds the appends that wait for a batch. Any more wait for room.
const mostQueued = 4096

// Writer appends to a log under one fence. It is safe for concurrent use.
//
// A writer is finished once a batch has failed, [Writer.Confirm] has found a successor, or it
// has been closed. All its calls then fail, and it writes nothing more: to go on, open the log
// again.
type Writer struct {
	log  *Log
	room chan struct{} // holds a token for each append that is queued or in flight

	// background carries the batches, so that no one caller's context ends another's append.
	background     context.Context
	stopBackground context.CancelFunc

	mu       sync.Mutex
	last     slot             // the last that is known to be committed
	queue    []*pendingAppend // not sent yet
	sending  chan struct{}    // closed when the queue has been sent; nil if nothing is being sent
	closing  bool
	finished error

	// These are for Confirm.
	requests    requests
	reading     bool          // a read of the next slot is under way
	readFailure error         // of requests.failedRead
	changed     chan struct{} // closed when it is worth looking again; nil if nobody waits
}

// pendingAppend is one call of Append.
type pendingAppend struct {
	ctx     context.Context // for its values
	entries [][]byte
	size    int

	done chan struct{} // closed once the rest is set
	last int64
	err  error
}

var errClosed = failure.Permanent(closedError{})

// closedError matches [fs.ErrClosed], without that error's talk of a file.
type closedError struct{}

func (closedError) Error() string { return "the writer is closed" }
func (closedError) Unwrap() error { return fs.ErrClosed }

func newWriter(ctx context.Context, l *Log, seal slot) *Writer {
	w := &Writer{log: l, last: seal, room: make(chan struct{}, mostQueued)}
	w.background, w.stopBackground = context.WithCancel(context.WithoutCancel(ctx))
	return w
}

// detach returns a context for a request that callers share. It has the values of one caller's,
// such as a trace, and ends only when the writer is closed.
func (w *Writer) detach(caller context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	stop := context.AfterFunc(w.background, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Last returns the index of the last entry that this writer knows to be committed, its
// predecessors' included.
func (w *Writer) Last() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last.Next - 1
}

// Append commits entries, all or none, and returns the index of the last. With none it writes
// nothing, and returns [Writer.Last]. It does not keep the slices.
//
// One request is in flight at a time, and the appends that arrive meanwhile share the next.
// So concurrent callers get far more done than one.
//
// If another writer has opened the log, the error matches [ErrFenced]. Whatever else it
// matches, the entries are certainly not committed unless it matches
// [controlplane.ErrOutcomeUnknown]; opening the log again, and reading it, settles that. The
// writer stays usable if ctx ends, or if the entries give [controlplane.ErrTooLarge]. The
// limit for one call is 8 MiB less 1 KiB, and each entry counts as its length plus four
// bytes.
func (w *Writer) Append(ctx context.Context, entries ...[]byte) (last int64, err error) {
	ctx, end := telemetry.Span(ctx, "log.append")
	defer func() {
		telemetry.LogAppended(ctx, err)
		end(err)
	}()
	last, err = w.append(ctx, &pendingAppend{ctx: ctx, entries: entries, size: layout.SizeInLog(entries), done: make(chan struct{})})
	return last, w.log.describe("append to", err)
}

func (w *Writer) append(ctx context.Context, a *pendingAppend) (int64, error) {
	if a.size > maxBody {
		return 0, fmt.Errorf("%w: an append holds at most %d bytes, and this one has %d: store the data as an object, and append its name",
			controlplane.ErrTooLarge, maxBody, a.size)
	}
	select {
	case w.room <- struct{}{}:
		defer func() { <-w.room }()
	case <-ctx.Done():
	}
	if err := pace.Ended(ctx); err != nil {
		return 0, err
	}
	w.enqueue(a)
	select {
	case <-a.done:
		return a.last, a.err
	case <-ctx.Done():
		return w.withdraw(a, pace.Ended(ctx))
	}
}

func (a *pendingAppend) finish(last int64, err error) {
	a.last, a.err = last, err
	close(a.done)
}

// refusal returns why the writer takes no more work, or nil. The caller holds the lock.
func (w *Writer) refusal() error {
	if w.finished == nil && w.closing {
		return errClosed
	}
	return w.finished
}

func (w *Writer) enqueue(a *pendingAppend) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.refusal() != nil:
		a.finish(0, w.refusal())
	case len(a.entries) == 0:
		a.finish(w.last.Next-1, nil)
	default:
		if w.queue = append(w.queue, a); w.sending == nil {
			w.sending = make(chan struct{})
			go w.sendQueue()
		}
	}
}

// withdraw gives up on an append, and says whether it may have been sent.
func (w *Writer) withdraw(a *pendingAppend, ended error) (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := slices.Index(w.queue, a); i >= 0 {
		w.queue = slices.Delete(w.queue, i, i+1)
		return 0, ended
	}
	select {
	case <-a.done:
		return a.last, a.err
	default:
		return 0, fmt.Errorf("%w: %w", controlplane.ErrOutcomeUnknown, ended)
	}
}

// Close waits for the appends that have begun, and then notes in the log that this writer
// has ended, which lets compaction remove more. Skipping it loses nothing. For a writer that
// is finished, or that another has replaced, it writes nothing and returns nil.
//
// If ctx ends first, the batch in flight is given up, with an unknown outcome. So under a lease,
// pass the hold's own context, which outlasts a signal to stop.
func (w *Writer) Close(ctx context.Context) error {
	w.mu.Lock()
	w.closing = true
	w.announceChange()
	sending := w.sending
	w.mu.Unlock()
	defer w.stopBackground()
	if sending != nil {
		select {
		case <-sending:
		case <-ctx.Done():
		}
	}

	w.mu.Lock()
	// A finished writer's last batch may still be on its way. If a close took that slot, the
	// name could be freed, and the batch could then land where readers would believe it.
	mayWrite, last := w.finished == nil, w.last
	w.finish(errClosed)
	w.mu.Unlock()
	if !mayWrite {
		return nil
	}
	err := pace.Ended(ctx)
	if err == nil {
		record, ours := encodeSlot(last.successor(kindClose, last.Fence, last.Nonce, 0), nil)
		if _, err = w.log.create(ctx, ours, record); errors.Is(err, errOvertaken) {
			err = nil
		}
	}
	return w.log.describe("close", err)
}

// finish ends the writer, and fails the appends that were not sent. The caller holds the lock.
func (w *Writer) finish(why error) {
	if w.finished == nil {
		w.finished = why
	}
	for _, a := range w.queue {
		a.finish(0, w.finished)
	}
	w.queue = nil
	w.announceChange()
}
