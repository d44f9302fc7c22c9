package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// Hold is one grant of the lease. It is renewed in the background until it is
// released or lost, and a lost hold never revives. It is safe for concurrent use.
type Hold struct {
	lease  *Lease
	record fenceRecord
	timing timing

	ctx    context.Context
	cancel context.CancelCauseFunc

	// background carries the renewals and the prune. A release lets them finish, so
	// it ends later than ctx.
	background     context.Context
	stopBackground context.CancelFunc
	renewing       sync.WaitGroup
	others         sync.WaitGroup // the watchdog, the prune and the metrics

	wanted     chan struct{}
	noteWanted func()

	mu       sync.Mutex
	lastGood instant // when the last write that counts was sent
	trouble  error   // why renewals have failed since
	lost     bool

	releasing sync.Mutex
	marked    bool
}

// newHold starts a hold's time, before its fence record is sent.
func (l *Lease) newHold(ctx context.Context, fence int64) *Hold {
	h := &Hold{lease: l, timing: timing(l.options.TTL), lastGood: l.now()}
	h.record = newFenceRecord(l.me, fence, uuid.NewString(), l.options.TTL, h.lastGood.wall)
	h.record.Address, h.wanted = l.options.Address, make(chan struct{})
	h.noteWanted = sync.OnceFunc(func() { close(h.wanted) })
	h.ctx, h.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	h.background, h.stopBackground = context.WithCancel(context.WithoutCancel(ctx))
	h.others.Go(h.watch)
	return h
}

// grant does what follows once a hold has passed its checks, by the listing that it passed on.
func (h *Hold) grant(listed ledger) {
	h.heed(listed)
	h.startPruning(listed.prunable(h.Fence()))
	ended := h.lease.metrics.Granted(h.ctx, h.Fence())
	h.others.Go(func() {
		<-h.ctx.Done()
		ended(errors.Is(context.Cause(h.ctx), ErrLost))
	})
}

// Wanted returns a channel that is closed once another process is known to be waiting for this
// hold, which a renewal or a [Hold.Check] finds out. Work that can stop may then do so. It is a
// courtesy: waiters of the first release and of swamp do not say that they wait, and a waiter
// may have given up since.
func (h *Hold) Wanted() <-chan struct{} { return h.wanted }

// heed looks for a waiter in a listing.
func (h *Hold) heed(listed ledger) {
	if slices.Contains(listed.wanted, h.Fence()) {
		h.noteWanted()
	}
}

// Fence returns the hold's number, which no other hold is ever granted.
func (h *Hold) Fence() int64 { return h.record.Fence }

// Context returns a context that ends with the hold. Its cause then matches
// [ErrReleased], or matches [ErrLost] and says why. Unless the lease is forced or
// this process is paused, it ends a fifth of the TTL before anyone may take over.
// It has the values of the context that the lease was acquired with.
func (h *Hold) Context() context.Context { return h.ctx }

// Check tests the hold's deadline, then asks the bucket whether it still stands. If
// it has ended, the error is its context's cause. Any other error means that the
// bucket could not be asked, and does not end the hold.
//
// It is no guard for a commit: the hold can end the moment after. The fence is.
func (h *Hold) Check(ctx context.Context) error {
	if err := h.ended(); err != nil {
		return err
	}
	failed := h.verify(ctx)
	if err := h.ended(); err != nil {
		return err
	}
	return failed
}

// watch is the watchdog. It makes no request, so nothing can hold it up.
func (h *Hold) watch() {
	for {
		left := h.timeLeft()
		if pace.Sleep(h.ctx, min(left, h.timing.watchEvery())) != nil {
			return
		}
	}
}

// ended returns the cause of the hold's end, or nil while it lasts. It does not
// rely on the watchdog having had its turn.
func (h *Hold) ended() error {
	h.timeLeft()
	return context.Cause(h.ctx)
}

// timeLeft returns how long the hold lasts without a renewal, and ends it if that is
// no time at all.
func (h *Hold) timeLeft() time.Duration {
	h.mu.Lock()
	silent, trouble := h.lease.now().since(h.lastGood), h.trouble
	left := h.timing.holdFor() - silent
	lapsed := left <= 0 && h.ctx.Err() == nil
	h.mu.Unlock()

	if lapsed {
		if trouble == nil {
			trouble = errors.New("the bucket did not answer, or this process was paused")
		}
		h.lose(fmt.Errorf("it was not renewed for %s: %w", silent.Round(time.Millisecond), trouble))
	}
	return left
}

// extend counts a renewal that was sent at the given time, unless the hold's time ran
// out first: a contender may have seen it expired meanwhile.
func (h *Hold) extend(sent instant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lease.now().since(h.lastGood) < h.timing.holdFor() {
		h.lastGood, h.trouble = sent, nil
	}
}

func (h *Hold) lose(why error) {
	h.mu.Lock()
	first := !h.lost && h.ctx.Err() == nil
	h.lost = true
	h.cancel(h.lease.entitle(fmt.Errorf("%w (fence %d): %w", ErrLost, h.Fence(), why)))
	h.mu.Unlock()

	h.stopBackground()
	if first {
		h.lease.log.WarnContext(h.ctx, "lost "+h.lease.title, "fence", h.Fence(), "cause", why.Error())
	}
}

// abandon stops a hold that was never granted, and writes nothing.
func (h *Hold) abandon() {
	h.cancel(nil)
	h.stopBackground()
	h.renewing.Wait()
	h.others.Wait()
}
