package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/internal/ages"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// contender is one call of Acquire or TryAcquire.
type contender struct {
	*Lease
	patient  bool
	lastSeen int64 // the top of the last listing

	// What the last reading found in the way, and when to read again. Between
	// readings a waiter only lists, which is enough to see a release.
	held     *HeldError
	heldBy   []int64
	nextRead time.Time

	// excess is what the last check of ages took off them. It tells when to look and to
	// check again, and never decides a takeover.
	excess time.Duration

	announced int64 // the fence last passed to OnWait
	pauses    int
	restarts  int
}

// requireExpired returns a *HeldError unless every one of the fences has expired.
func (c *contender) requireExpired(ctx context.Context, listed ledger, fences []int64) error {
	if len(fences) == 0 {
		return nil
	}
	if slices.Equal(fences, c.heldBy) && time.Now().Before(c.nextRead) {
		return c.held
	}
	verdicts, err := c.observe(ctx, listed, fences)
	if err != nil {
		return err
	}
	excess := c.excess
	if restsOnAges(verdicts, excess) {
		excess = c.checkAges(ctx)
	}
	c.heldBy = nil
	for i, v := range verdicts {
		if v.expired(excess) {
			continue
		}
		// A store with no ages shows a holder's last write only to who is looking.
		next := earliest(time.Now().Add(v.ttl/4), v.due(excess))
		if c.heldBy == nil || next.Before(c.nextRead) {
			c.nextRead = next
		}
		c.held, c.heldBy = &HeldError{v.status(fences[i])}, slices.Clone(fences)
	}
	if c.heldBy != nil {
		return c.held
	}
	return nil
}

// checkAges returns how much to take off the store's ages. If that cannot be found out,
// only watching will do.
func (c *contender) checkAges(ctx context.Context) time.Duration {
	reader, ok := c.store.(AgeReader)
	if !ok {
		return ignoringAges
	}
	excess, err := ages.Excess(ctx, c.store, reader)
	if err != nil {
		if ctx.Err() == nil {
			c.log.WarnContext(ctx, "could not check the bucket's clock, so the lease's holder must be watched for its TTL", "error", err.Error())
		}
		return ignoringAges
	}
	c.log.DebugContext(ctx, "checked the bucket's clock before a takeover", "excess", excess)
	c.excess = excess
	return excess
}

// pause waits before the next look. why is what the last one came to.
func (c *contender) pause(ctx context.Context, why error) error {
	backoff := pace.Backoff{First: 50 * time.Millisecond, Most: min(c.options.TTL/6, 2*time.Second)}
	if !errors.Is(why, ErrHeld) {
		c.restarts++
		return pace.Sleep(ctx, backoff.Delay(c.restarts-1))
	}
	if c.held.Fence != c.announced {
		c.announced = c.held.Fence
		if c.options.OnWait != nil {
			c.options.OnWait(c.held.Status)
		}
	}
	c.pauses, c.restarts = c.pauses+1, 0
	return pace.Sleep(ctx, min(backoff.Delay(c.pauses-1), max(time.Until(c.nextRead), backoff.First)))
}

// failure returns err, unless the caller's giving up is the real cause.
func (c *contender) failure(ctx context.Context, err error) error {
	ended := pace.Ended(ctx)
	switch {
	case ended == nil:
		return err
	case c.held != nil:
		return fmt.Errorf("gave up waiting (%w): %w", ended, c.held)
	case errors.Is(err, ctx.Err()):
		return err
	}
	return fmt.Errorf("%w: %s", ended, err.Error())
}
