package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/probe"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Acquire waits until it is granted the lease, for a hold of this same handle too.
// It lets the holder know, through [Hold.Wanted]. ctx bounds the wait only: the hold lasts until it is released or lost.
//
// If ctx ends, the error matches ctx.Err(), and also [ErrHeld] if the lease was
// seen held. Acquire may then go on for a few seconds, to release a fence that it
// had just created. An endpoint that ignores create-only gives
// [controlplane.ErrUnsupported]. Any other failure of the store is returned, and is
// not waited out, unless Acquire has begun to create its fence: it then keeps trying for
// as long as that hold could last, since an abandoned fence blocks everyone for its TTL.
func (l *Lease) Acquire(ctx context.Context) (*Hold, error) {
	return l.newContender(ctx, untilGranted).acquire(ctx)
}

// TryAcquire is [Lease.Acquire] without the wait, and the holder is not told. If the lease
// is held, the error is a [*HeldError]. If the store was so slow that the hold's time ran out before
// it could be returned, the error matches [ErrLost]. Like Acquire, it keeps trying if the
// store fails once its fence may exist, so give ctx a deadline if the TTL is long.
func (l *Lease) TryAcquire(ctx context.Context) (*Hold, error) {
	return l.newContender(ctx, notAtAll).acquire(ctx)
}

func (l *Lease) newContender(ctx context.Context, p patience) *contender {
	return &contender{Lease: l, patience: p, caller: ctx, started: time.Now()}
}

// looks bounds how often a call that does not wait starts over.
const looks = 10

// acquire tries until the lease is granted, or the contender's patience is at an end.
func (c *contender) acquire(ctx context.Context) (hold *Hold, err error) {
	ctx, end := telemetry.Span(ctx, "lease.acquire")
	defer func() { end(err) }()
	c.metrics.Announce(ctx) // the program may have set its provider since New
	for overtaken := 0; ; {
		var floor int64
		if floor, err = c.floor(ctx); err != nil {
			return nil, c.entitle(c.failure(ctx, err))
		}
		switch hold, err = c.try(ctx, floor); {
		case err == nil:
			return hold, nil
		case errors.Is(err, ErrHeld) && c.waitsOn():
			if err = c.awaitChance(ctx); err == nil {
				err = c.requireNeeded(ctx)
			}
		case c.patience == untilGranted && (errors.Is(err, ErrLost) || errors.Is(err, errLookAgain)):
			err = c.pause(ctx, err)
		case errors.Is(err, errLookAgain):
			err = nil
			overtaken++
			if overtaken == looks {
				err = fmt.Errorf("%w: %w", errLookAgain, &HeldError{Status{Fence: c.listed.top, State: Held}})
			}
		}
		if err != nil {
			return nil, c.entitle(c.failure(ctx, err))
		}
	}
}

// try is one pass through the protocol: a listing, the expiry of every open fence,
// and then the claim. The floor is asked for before it. Asked later, it could be the
// fence of a holder that the listing does not show, and ours would jump over and end
// that hold.
func (c *contender) try(ctx context.Context, floor int64) (*Hold, error) {
	first, err := c.firstListing(ctx)
	if err != nil {
		return nil, err
	}
	if err := first.checkFloor(floor); err != nil {
		return nil, err
	}
	if first.awaitsWaiter(c.justReleased) {
		c.justReleased = 0
		c.log.DebugContext(ctx, "standing back, since another process wants "+c.title)
		return nil, cmp.Or(pace.Sleep(ctx, standBack), errLookAgain)
	}
	above := max(first.top, floor)
	if first.mayHaveMoved() {
		if above, err = c.passMoved(ctx, above, 0); err != nil {
			return nil, err
		}
	}
	// Nothing is created before this, since a higher fence ends a live hold.
	if err := c.requireExpired(ctx, first, first.open(), c.checkAges); err != nil {
		return nil, err
	}
	fence, err := nextFence(above)
	if err != nil {
		return nil, err
	}
	return c.claim(ctx, fence, first)
}

func (l *Lease) floor(ctx context.Context) (int64, error) {
	if err := pace.Ended(ctx); err != nil || l.options.Floor == nil {
		return 0, err
	}
	floor, err := l.options.Floor(ctx)
	switch {
	case err != nil:
		return 0, fmt.Errorf("ask for the lease's floor: %w", err)
	case floor < 0:
		return 0, failure.Permanent(fmt.Errorf("the lease's floor is %d: it must be 0 or more, and leave a higher fence of %d digits", floor, layout.FenceDigits))
	case floor >= layout.MaxFence:
		return 0, floorTooHigh(floor)
	}
	return floor, nil
}

// firstListing also proves, once for each handle, that create-only is honoured.
func (c *contender) firstListing(ctx context.Context) (ledger, error) {
	var group errgroup.Group
	if !c.probed.Load() {
		group.Go(func() error {
			err := probe.CreateOnly(ctx, c.store)
			if err == nil {
				c.probed.Store(true)
			}
			return err
		})
	}
	err := c.relist(ctx)
	unproven := group.Wait()
	if err == nil && unproven != nil && failure.MayPass(unproven) {
		// Every host probes the same key, which may take one write a second. A contender that
		// finds the lease held creates no fence, and so can do without the proof.
		if held := c.requireExpired(ctx, c.listed, c.listed.open(), c.lastExcess); errors.Is(held, ErrHeld) {
			return ledger{}, held
		}
	}
	if err != nil || unproven != nil {
		return ledger{}, cmp.Or(err, unproven)
	}
	return c.listed, nil
}
