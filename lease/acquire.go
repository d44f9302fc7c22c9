package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/probe"
)

// Acquire waits until it is granted the lease, for a hold of this same handle too.
// ctx bounds the wait only: the hold lasts until it is released or lost.
//
// If ctx ends, the error matches ctx.Err(), and also [ErrHeld] if the lease was
// seen held. Acquire may then go on for a few seconds, to release a fence that it
// had just created. An endpoint that ignores create-only gives
// [controlplane.ErrUnsupported]. Any other failure of the store is returned, and is
// not waited out, unless Acquire has begun to create its fence: it then keeps trying for
// as long as that hold could last, since an abandoned fence blocks everyone for its TTL.
func (l *Lease) Acquire(ctx context.Context) (*Hold, error) {
	c := &contender{Lease: l, patient: true}
	for {
		floor, err := l.floor(ctx)
		if err != nil {
			return nil, c.failure(ctx, err)
		}
		hold, err := c.try(ctx, floor)
		if err == nil {
			return hold, nil
		}
		if errors.Is(err, ErrHeld) || errors.Is(err, ErrLost) || errors.Is(err, errLookAgain) {
			err = c.pause(ctx, err)
		}
		if err != nil {
			return nil, c.failure(ctx, err)
		}
	}
}

// TryAcquire is [Lease.Acquire] without the wait. If the lease is held, the error
// is a [*HeldError]. If the store was so slow that the hold's time ran out before
// it could be returned, the error matches [ErrLost].
func (l *Lease) TryAcquire(ctx context.Context) (*Hold, error) {
	c := &contender{Lease: l}
	for range looks {
		floor, err := l.floor(ctx)
		if err != nil {
			return nil, err
		}
		if hold, err := c.try(ctx, floor); !errors.Is(err, errLookAgain) {
			return hold, err
		}
	}
	return nil, fmt.Errorf("%w: %w", errLookAgain, &HeldError{Status{Fence: c.lastSeen, State: Held}})
}

// looks bounds how often a call that does not wait starts over.
const looks = 10

// try is one pass through the protocol: a listing, the expiry of every open fence,
// and then the claim. The floor is asked for before it. Asked later, it could be the
// fence of a holder that the listing does not show, and ours would jump over and end
// that hold.
func (c *contender) try(ctx context.Context, floor int64) (*Hold, error) {
	first, err := c.firstListing(ctx)
	if err != nil {
		return nil, err
	}
	above := max(first.top, floor)
	if first.mayHaveMoved() {
		if above, err = c.passMoved(ctx, above, 0); err != nil {
			return nil, err
		}
	}
	// Nothing is created before this, since a higher fence ends a live hold.
	if err := c.requireExpired(ctx, first, first.open()); err != nil {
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
	case floor < 0 || floor >= layout.MaxFence:
		return 0, failure.Permanent(fmt.Errorf("the lease's floor is %d: it must be 0 or more, and leave a higher fence of %d digits", floor, layout.FenceDigits))
	}
	return floor, nil
}

// firstListing also proves, once for each handle, that create-only is honoured.
func (c *contender) firstListing(ctx context.Context) (first ledger, err error) {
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
	first, err = c.list(ctx)
	if failed := group.Wait(); err != nil || failed != nil {
		return ledger{}, cmp.Or(err, failed)
	}
	c.lastSeen = first.top
	c.forget(first)
	return first, nil
}
