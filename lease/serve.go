package lease

import (
	"context"
	"errors"
	"time"

	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
)

var errNoWork = errors.New("lease: there is no work to run")

// Run acquires the lease, calls work, and releases it, even if work panics.
//
// work's context ends when ctx does or the lease is lost. The lease is renewed
// until work has returned, so that it can wind down safely. If the lease was lost,
// the error matches [ErrLost] whatever work returned. Test for that first, since it may
// match [context.Canceled] too. Otherwise the error is that of [Lease.Acquire], or those
// of work and [Hold.Release].
func (l *Lease) Run(ctx context.Context, work func(context.Context, *Hold) error) error {
	if work == nil {
		return errNoWork
	}
	hold, err := l.Acquire(ctx)
	if err != nil {
		return err
	}
	return hold.run(ctx, work)
}

// run is the rest of [Lease.Run], once the lease is granted.
func (h *Hold) run(ctx context.Context, work func(context.Context, *Hold) error) (err error) {
	defer func() {
		if failed := h.Release(ctx); failed != nil {
			err = errors.Join(err, failed)
		}
		if cause := context.Cause(h.ctx); errors.Is(cause, ErrLost) && !errors.Is(err, ErrLost) {
			err = errors.Join(cause, err)
		}
	}()
	working, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(h.ctx, func() { cancel(context.Cause(h.ctx)) })()
	return work(working, h)
}

// Serve is a daemon's loop. It acquires the lease and calls work as [Lease.Run] does, again
// and again: after the lease was lost, and after work has returned nil. It waits out a
// bucket that is failing, and tells [Options.Logger].
//
// If another process was waiting when the lease was released, Serve stands back for three
// seconds, so that the waiter gets its turn. Otherwise it takes the lease again at once.
// [Hold.Wanted] tells work that someone is waiting. After three holds in a row of under a
// second, Serve warns once, and pauses before each further one, from 250 ms up to 5 s.
//
// Serve returns in three cases: ctx ends, and the error matches ctx's; work fails while the
// lease is still held, and the error is work's; or the store fails in a way that waiting
// cannot mend, such as denied access, a missing bucket or an endpoint that ignores
// create-only. No goroutine of its own outlives it.
func (l *Lease) Serve(ctx context.Context, work func(context.Context, *Hold) error) error {
	if work == nil {
		return errNoWork
	}
	var last *Hold
	briefHolds := 0 // in a row
	for {
		hold, err := l.campaign(ctx, last)
		if err != nil {
			return err
		}
		granted := time.Now()
		if err := hold.serve(ctx, work); err != nil || ctx.Err() != nil {
			return withEnd(ctx, err)
		}
		last = hold
		briefHolds++
		if time.Since(granted) >= briefHold {
			briefHolds = 0
		}
		if err := l.pauseAfterBriefHolds(ctx, briefHolds); err != nil {
			return err
		}
	}
}

// pauseAfterBriefHolds keeps work that returns at once from taking the lease as fast as the
// bucket answers.
func (l *Lease) pauseAfterBriefHolds(ctx context.Context, inARow int) error {
	if inARow < briefHoldsBeforePause {
		return nil
	}
	if inARow == briefHoldsBeforePause {
		l.log.WarnContext(ctx, "the work under "+l.title+" keeps returning at once, so there is now a pause before each hold")
	}
	return pace.Sleep(ctx, briefHoldPauses.Delay(inARow-briefHoldsBeforePause))
}

// withEnd makes an error, which may be nil, match ctx's if that has ended.
func withEnd(ctx context.Context, err error) error {
	if ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return errors.Join(pace.Ended(ctx), err)
}

// campaign acquires the lease through any outage. last is the hold before, if there was one.
func (l *Lease) campaign(ctx context.Context, last *Hold) (*Hold, error) {
	for n := 0; ; n++ {
		c := l.newContender(ctx, untilGranted)
		var err error
		if last != nil {
			c.justReleased = last.Fence()
			// This makes no request unless the release has failed. We would then wait for ourselves.
			err = last.Release(ctx)
		}
		if err == nil {
			var hold *Hold
			if hold, err = c.acquire(ctx); err == nil {
				return hold, nil
			}
		}
		if ctx.Err() != nil || !failure.MayPass(err) {
			return nil, withEnd(ctx, err)
		}
		l.log.WarnContext(ctx, "could not campaign for "+l.title+"; trying again", "error", err.Error())
		if err := pace.Sleep(ctx, outagePauses.Delay(n)); err != nil {
			return nil, err
		}
	}
}

// serve runs work once, and returns its failure unless the lease was lost.
func (h *Hold) serve(ctx context.Context, work func(context.Context, *Hold) error) error {
	var failed error
	err := h.run(ctx, func(working context.Context, h *Hold) error {
		failed = work(working, h)
		if errors.Is(context.Cause(h.ctx), ErrReleased) && (errors.Is(failed, context.Canceled) || errors.Is(failed, ErrReleased)) {
			failed = nil // work has stepped down by releasing the hold itself
		}
		if failed != nil {
			// A fenced resource can tell work of a successor before a renewal has told us.
			checking, cancel := context.WithTimeout(working, h.timing.attemptLimit())
			defer cancel()
			_ = h.Check(checking) // if it finds a loss, that ends the hold
		}
		return nil
	})
	if errors.Is(err, ErrLost) {
		return nil
	}
	if err != nil {
		h.lease.log.WarnContext(ctx, "could not release "+h.lease.title, "error", err.Error())
	}
	return failed
}
