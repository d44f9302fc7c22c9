package lease

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// awaitChance waits until the lease may be free. It never decides that it is: the try that
// follows looks at everything again.
//
// A read costs a twelfth of a listing. So it mostly reads the one key that the holder's
// release would create, and the holder's records when they are due.
func (c *contender) awaitChance(ctx context.Context) error {
	for look := 1; ; look++ {
		if err := c.pause(ctx, c.held); err != nil {
			return err
		}
		if !c.waitsOn() { // A job that started now could run into its next period.
			return c.held
		}
		if c.held.Fence == c.listed.top && time.Since(c.listedAt) < waiterListsEvery {
			readingSoon := time.Until(c.nextRead) < 2*longestLook // which would show a pruned fence too
			if c.mayExist(ctx, layout.Released, c.held.Fence) || (!readingSoon && c.isPruned(ctx, c.held.Fence, look)) {
				return nil
			}
		} else if err := c.relist(ctx); err != nil || c.listed.mayHaveMoved() {
			return err
		}
		switch err := c.requireExpired(ctx, c.listed, c.listed.open(), c.lastExcess); {
		case err == nil || errors.Is(err, errLookAgain):
			return nil
		case !errors.Is(err, ErrHeld) || !c.waitsOn():
			return err
		}
	}
}

// waitsOn reports whether the holder that was just found is to be waited for.
func (c *contender) waitsOn() bool {
	return c.patience == untilGranted || c.standsBy() || (c.patience == untilSeenAlive && !c.seenAlive)
}

// mayExist reports false only if a record is known to be missing. What any failure means is
// left for the listing that follows to show.
func (l *Lease) mayExist(ctx context.Context, kind layout.LeaseRecord, fence int64) bool {
	_, err := l.store.Get(ctx, l.folder.Key(kind, fence))
	return !errors.Is(err, controlplane.ErrNotFound)
}

// isPruned reports whether a fence's record has gone. After two quick holds its release mark has
// gone too, and would be looked for in vain. That is rare, so only every other look asks.
func (l *Lease) isPruned(ctx context.Context, fence int64, look int) bool {
	return fence > 0 && look%2 == 0 && !l.mayExist(ctx, layout.Fence, fence)
}

// pause waits before the next look. why is what the last one came to.
func (c *contender) pause(ctx context.Context, why error) error {
	backoff := pace.Backoff{First: 50 * time.Millisecond, Most: timing(c.options.TTL).lookEvery()}
	if !errors.Is(why, ErrHeld) {
		c.restarts++
		return pace.Sleep(ctx, backoff.Delay(c.restarts-1))
	}
	if c.held.Fence != c.announced {
		c.announce(ctx)
	}
	c.pauses, c.restarts = c.pauses+1, 0
	delay := min(backoff.Delay(c.pauses-1), max(time.Until(c.nextRead), backoff.First))
	return pace.Sleep(ctx, c.withinStandBy(delay))
}

// announce tells the caller, and the holder, that a wait for another fence begins. The holder
// is told as a courtesy, so a failure only goes to the log.
func (c *contender) announce(ctx context.Context) {
	previous := c.announced
	c.announced = c.held.Fence
	if c.options.OnWait != nil {
		c.options.OnWait(c.held.Status)
	}
	if c.patience != untilGranted {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, courtesyLimit)
	defer cancel()
	var err error
	if !slices.Contains(c.listed.wanted, c.held.Fence) {
		_, err = c.store.PutIfAbsent(ctx, c.folder.Key(layout.Wanted, c.held.Fence), encode(wantedRecord{c.held.Fence, c.me.Holder}))
	}
	if slices.Contains(c.listed.wanted, previous) { // a holder of the first release would leave it for ever
		err = errors.Join(err, c.store.Delete(ctx, c.folder.Key(layout.Wanted, previous)))
	}
	if err != nil {
		c.log.DebugContext(ctx, "could not tell the holder of "+c.title+" that it is wanted", "error", err.Error())
	}
}
