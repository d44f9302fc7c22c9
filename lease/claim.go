package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/fences"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/probe"
)

// claim creates a fence, and returns it as a hold if it passes the checks. One that
// does not is left to expire: a release mark would vouch for the fences below it.
func (c *contender) claim(ctx context.Context, fence int64, first ledger) (*Hold, error) {
	if err := pace.Ended(ctx); err != nil {
		return nil, err
	}
	h := c.newHold(c.caller, fence)

	// The checks outlast ctx, so that a fence which passes can be released and
	// nobody has to wait it out. They do not outlast the hold.
	checking, cancel := pace.Outlast(ctx, detachedLimit)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()

	var second ledger
	mayExist := false // unless it does, there is no fence to abandon
	err := c.outlastFailures(ctx, h, func() error {
		err := h.create(checking)
		mayExist = mayExist || err == nil || errors.Is(err, controlplane.ErrOutcomeUnknown) || failure.Classify(err).Outcome != driver.NotApplied
		if !mayExist {
			return h.notCreated(err)
		}
		return err
	})
	if err == nil {
		h.startRenewing()
		err = c.outlastFailures(ctx, h, func() (err error) {
			second, err = c.check(ctx, checking, fence, first)
			return err
		})
	}
	if lost := h.ended(); lost != nil && !errors.As(err, new(outage)) {
		err = fmt.Errorf("fence %d was not granted: %w", fence, lost)
	}
	if err != nil {
		h.abandon()
		if mayExist && !errors.Is(err, errLookAgain) { // which means that a rival has the turn
			c.abandoned = true
		}
		return nil, err
	}
	if err := pace.Ended(ctx); err != nil {
		return nil, errors.Join(err, h.Release(checking))
	}
	h.grant(second)
	c.log.InfoContext(ctx, "acquired "+c.title, "fence", fence)
	if fences.NearTheEnd(fence) {
		c.log.WarnContext(ctx, c.title+" is running out of fences", "left", layout.MaxFence-fence, "fix", fences.Remedy)
	}
	return h, nil
}

// outlastFailures repeats a step of the claim while the store is failing, since a fence that
// is abandoned blocks everyone for its TTL. It stops when ctx or the hold ends. Renewals can
// keep the hold alive meanwhile, so it also stops once the failures have lasted as long as one.
func (c *contender) outlastFailures(ctx context.Context, h *Hold, step func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()

	var giveUp time.Time
	var last error // the last failure that was the store's own
	for n := 0; ; n++ {
		err := step()
		if n == 0 {
			giveUp = time.Now().Add(h.timing.holdFor())
		}
		answered := err == nil || errors.Is(err, ErrHeld) || errors.Is(err, errLookAgain)
		ended := ctx.Err() != nil || h.ctx.Err() != nil
		switch {
		case answered || !failure.MayPass(err) || errors.As(err, new(outage)) || (ended && last == nil):
			return err
		case !ended:
			last = err
			c.log.WarnContext(ctx, "could not confirm a new fence", "fence", h.Fence(), "error", err.Error())
		}
		if time.Now().After(giveUp) || pace.Sleep(ctx, failure.Pauses.Delay(n)) != nil {
			return outage{last}
		}
	}
}

// outage is a failure of the store that a claim has stopped waiting out. It is reported as
// it is, and not as the loss of the hold.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// notCreated returns what to report of a create that is known not to have applied. The end of
// the hold cancels a create, and the caller must not be told of a cancellation that was not theirs.
func (h *Hold) notCreated(err error) error {
	if h.ended() == nil {
		return outage{err}
	}
	own := failure.Classify(err)
	if errors.Is(own, context.Canceled) {
		return err // This is no outage, so claim reports the loss of the hold in its place.
	}
	// The store was failing until the hold ended, so report that failure without the cancellation.
	if located, ok := errors.AsType[*controlplane.Error](err); ok {
		return outage{&controlplane.Error{Op: located.Op, Location: located.Location, Err: own, Hint: located.Hint}}
	}
	return outage{own}
}

// create writes the fence record. If the store does not say that it did, the nonce
// settles whose record is there, since a reply may have been lost.
func (h *Hold) create(ctx context.Context) error {
	created, err := probe.PutIfAbsent(ctx, h.lease.store, h.lease.folder.Key(layout.Fence, h.record.Fence), encode(h.record))
	if created && err == nil {
		return nil
	}
	ours, unread := h.ownsRecord(ctx)
	switch {
	case ours && unread == nil:
		return nil
	case err != nil:
		return err
	case unread != nil && failure.MayPass(unread): // the record may be ours, from an earlier try
		return unread
	}
	return errLookAgain
}

// check lists again, and returns once ours is the only fence that can be held. Of two
// contenders with different fences, at least one sees the other here: the lower
// gives way, and the higher waits it out. Only that wait ends with ctx.
func (c *contender) check(ctx, checking context.Context, ours int64, first ledger) (ledger, error) {
	second, err := c.list(checking)
	if err != nil {
		return ledger{}, err
	}
	if second.overrules(ours) != "" {
		return ledger{}, errLookAgain
	}
	if !second.has(first.highest()) || !second.has(ours) {
		if _, err := c.passMoved(checking, second.top, ours); err != nil {
			return ledger{}, err
		}
	}
	if !second.has(ours) {
		return ledger{}, errLookAgain
	}
	return second, c.waitOut(ctx, checking, second, ours, second.openBelow(ours, first.open()))
}

// waitOut returns when each of the lower fences has expired or been released. Only TryAcquire
// gives up here: ours makes a lower contender give way and ends a lower hold, so if we left as
// well, nobody would do the work.
func (c *contender) waitOut(ctx, checking context.Context, now ledger, ours int64, lower []int64) error {
	for look := 0; ; look++ {
		err := c.requireExpired(checking, now, lower, c.checkAges)
		if c.patience == notAtAll || (!errors.Is(err, ErrHeld) && !errors.Is(err, errLookAgain)) {
			return err
		}
		if look == 0 && c.patience == untilSeenAlive { // whose caller expects no wait
			c.log.WarnContext(ctx, "a rival with a lower floor came for "+c.title+" at the same time; waiting for up to its TTL", "fence", ours)
		}
		if err := c.pause(ctx, err); err != nil {
			return err
		}
		if now, err = c.list(checking); err != nil {
			return err
		}
		if now.overrules(ours) != "" || !now.has(ours) {
			return errLookAgain
		}
		open := now.open()
		lower = slices.DeleteFunc(lower, func(n int64) bool { return !slices.Contains(open, n) })
	}
}
