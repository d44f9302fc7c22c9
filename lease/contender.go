package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/internal/ages"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// patience says how long a contender waits for a holder.
type patience int

const (
	notAtAll       patience = iota
	untilSeenAlive          // so that a dead one is taken over even where there are no ages
	untilGranted
)

// contender is one try at being granted the lease, however many looks that takes.
type contender struct {
	*Lease
	patience patience
	// caller has the values for the hold's context. It lacks the span of the acquire.
	caller  context.Context
	started time.Time
	// justReleased is the fence of the hold that this process has just given up, or 0. If another
	// process was waiting for that hold, the contender pauses once, so that the other gets its turn.
	justReleased int64
	// period is the one whose job the lease is needed for, if any. Until standByUntil, such a
	// contender also waits for a holder that is alive.
	period       string
	standByUntil time.Time

	listed   ledger // the last listing before any create
	listedAt time.Time

	// What the last reading found in the way, and when to read again.
	held     *HeldError
	heldBy   []int64
	nextRead time.Time

	firstRecords string // of the first holder that was found
	seenAlive    bool   // a holder has written since, or an age that can be used says that it is alive

	// excess is what the last check of ages took off them. It tells when to look and to
	// check again, and never decides a takeover.
	excess time.Duration

	abandoned bool // a failure has made it give up a fence that may exist, and would look like a holder's

	announced int64 // the fence that is being waited for
	pauses    int
	restarts  int
}

func (c *contender) relist(ctx context.Context) error {
	now, err := c.list(ctx)
	if err == nil {
		c.listed, c.listedAt = now, time.Now()
		c.forget(now)
	}
	return err
}

// requireExpired returns a *HeldError unless every one of the fences has expired. If that
// rests on the store's ages, it asks excessNow how much to take off them.
func (c *contender) requireExpired(ctx context.Context, listed ledger, fences []int64, excessNow func(context.Context) time.Duration) error {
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
		excess = excessNow(ctx)
	}
	c.heldBy = nil
	for i, v := range verdicts {
		if v.expired(excess) {
			continue
		}
		if next := c.whenToRead(v, excess); c.heldBy == nil || next.Before(c.nextRead) {
			c.nextRead = next
		}
		c.held, c.heldBy = &HeldError{v.status(fences[i])}, slices.Clone(fences)
		c.firstRecords = cmp.Or(c.firstRecords, v.seen.records)
		c.seenAlive = c.seenAlive || (v.aged && excess != ignoringAges) || (len(fences) == 1 && v.seen.records != c.firstRecords)
	}
	if c.heldBy != nil {
		return c.held
	}
	return nil
}

// whenToRead returns when a holder that has not expired is next worth a reading. A store with
// no ages shows a holder's last write only to who is looking.
func (c *contender) whenToRead(v verdict, excess time.Duration) time.Time {
	interval := v.ttl / 4
	if c.patience == untilSeenAlive { // a young record's age shows within seconds
		interval = min(interval, time.Since(c.started))
	}
	return earliest(time.Now().Add(interval), v.due(excess))
}

func (c *contender) lastExcess(context.Context) time.Duration { return c.excess }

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
			c.log.WarnContext(ctx, "could not check the bucket's clock, so the holder of "+c.title+" must be watched for its TTL", "error", err.Error())
		}
		return ignoringAges
	}
	c.log.DebugContext(ctx, "checked the bucket's clock before a takeover", "excess", excess)
	c.excess = excess
	return excess
}

// failure returns err, unless the caller's giving up is the real cause.
func (c *contender) failure(ctx context.Context, err error) error {
	ended := pace.Ended(ctx)
	switch {
	case ended == nil:
		return err
	case c.held != nil && c.patience != notAtAll:
		return fmt.Errorf("gave up waiting (%w): %w", ended, c.held)
	case errors.Is(err, ctx.Err()):
		return err
	case c.patience == notAtAll && !errors.Is(err, context.Canceled): // TryAcquire promises ErrHeld and ErrLost
		return fmt.Errorf("%w: %w", ended, err)
	}
	return fmt.Errorf("%w: %s", ended, err.Error())
}
