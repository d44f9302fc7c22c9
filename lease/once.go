package lease

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// RunOnce runs a job that many hosts are told to run, once for each period. It reports whether
// it called work. If the period is marked as done, or the lease is held, it does not, and the
// error is nil. [Lease.RunOrStandBy] tells the two apart.
//
// Otherwise it is [Lease.Run], and marks the period if work returns nil and the lease was not
// lost. So a job that fails or dies is run again by the next call, and so is one whose mark
// could not be written within the shorter of the TTL and a minute, which is an error. Make the
// job safe to repeat, and have it return an error if it stops early.
//
// A period is any text of up to 1,024 bytes, such as a date or what [Period] returns.
// Periods are only compared for equality, and the last 64 are remembered.
//
// If the store cannot tell how old a record is, RunOnce watches a holder until it renews or its
// TTL has passed. Otherwise a dead holder would block the job for ever. If callers with different
// floors race, the one with the highest fence runs the job, and may first have to wait for
// another's TTL. If the store throttles it, it starts over, five times in all.
func (l *Lease) RunOnce(ctx context.Context, period string, work func(context.Context, *Hold) error) (ran bool, err error) {
	ran, err = l.RunOrStandBy(ctx, period, 0, work)
	if !ran && errors.Is(err, ErrHeld) && ctx.Err() == nil {
		return false, nil
	}
	return ran, err
}

// RunOrStandBy is [Lease.RunOnce] for a job that must not be missed. While another process holds
// the lease, it stands by for up to wait, and calls work if that one fails or dies. It also waits
// out a failing store for that long. With a wait of 0 it does neither. Choose one that ends
// before the next period's run is due.
//
// If it reports true, it has called work, once, and the error is as for RunOnce. Otherwise:
//
//   - A nil error means that the period is done.
//   - A [*HeldError] means that the period is not done, and says who still holds the lease.
//   - Any other error is the store's or ctx's, or matches [ErrLost].
//
// ctx bounds both the wait and the work. [Options.OnWait] hears of the wait, and the holder does
// not: [Hold.Wanted] would ask it to stop.
func (l *Lease) RunOrStandBy(ctx context.Context, period string, wait time.Duration, work func(context.Context, *Hold) error) (ran bool, err error) {
	switch {
	case work == nil:
		return false, errNoWork
	case period == "":
		return false, errors.New("lease: a period's name must be from 1 to 1,024 bytes; Period gives an empty one for a length that is not positive")
	case len(period) > maxText:
		return false, errors.New("lease: a period's name must be from 1 to 1,024 bytes")
	}
	standByUntil := time.Now().Add(wait)
	for try := 1; ; try++ {
		hold, err := l.acquireForPeriod(ctx, period, standByUntil)
		if errors.Is(err, errDone) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		ran, err := l.runForPeriod(ctx, hold, period, work)
		if ran || err == nil || ctx.Err() != nil || !failure.MayPass(err) {
			return ran, err
		}
		// The store has failed between the grant and the work.
		pause := outagePauses.Delay(try)
		if time.Until(standByUntil) <= pause {
			return false, err
		}
		l.log.WarnContext(ctx, "the job could not be started; still standing by for "+l.title, "error", err.Error())
		if err := pace.Sleep(ctx, pause); err != nil {
			return false, err
		}
	}
}

// runForPeriod calls work unless the period is done, marks it if work succeeds, and releases the hold.
func (l *Lease) runForPeriod(ctx context.Context, hold *Hold, period string, work func(context.Context, *Hold) error) (ran bool, err error) {
	err = hold.run(ctx, func(working context.Context, hold *Hold) error {
		// The holder before may have finished since the last look.
		older, err := l.requireUndone(working, period)
		if errors.Is(err, errDone) {
			return nil
		}
		if err != nil {
			return err
		}
		if lost := hold.ended(); lost != nil { // that look may be stale, and a successor have done the job
			return lost
		}
		ran = true
		if err := work(working, hold); err != nil || errors.Is(hold.ended(), ErrLost) {
			return err
		}
		return hold.markDone(ctx, period, older) // before the release, or the next holder would not see it
	})
	return ran, err
}

// mostCrowdedTries bounds how often a job starts over because the store has turned it away.
const mostCrowdedTries = 5

// acquireForPeriod gives errDone if the period is done, and a *HeldError if the lease stays held.
//
// The hosts of a job come all at once, and write the same keys, which may take one write a
// second. A host that is crowded out starts over, and by then mostly finds the period done.
func (l *Lease) acquireForPeriod(ctx context.Context, period string, standByUntil time.Time) (*Hold, error) {
	var abandonedFor error // the failure that left a fence of ours behind, which looks like a holder's
	var warnedAt time.Time
	for try := 1; ; try++ {
		c := l.newContender(ctx, untilSeenAlive)
		c.period = period
		c.standByUntil = standByUntil
		var hold *Hold
		crowdedOut := false
		err := c.requireNeeded(ctx)
		if err == nil {
			hold, err = c.acquire(ctx)
			crowdedOut = err != nil && failure.Classify(err).Outcome == driver.NotApplied
		}
		if err == nil || errors.Is(err, errDone) || ctx.Err() != nil {
			return hold, err
		}
		if c.abandoned && !errors.Is(err, ErrHeld) {
			abandonedFor = err
		}

		switch held := errors.Is(err, ErrHeld); {
		case held && !c.standsBy():
			// The holder may have done the job meanwhile. If that cannot be found out, it is still held.
			if errors.Is(c.requireNeeded(ctx), errDone) {
				return nil, errDone
			}
			return nil, cmp.Or(abandonedFor, err)
		case held: // Rivals kept overtaking this try.
		case crowdedOut && abandonedFor == nil && try < mostCrowdedTries:
			l.log.InfoContext(ctx, "the bucket turned a try at "+l.title+" away; starting over", "error", err.Error())
		case c.standsBy() && failure.MayPass(err):
			if time.Since(warnedAt) >= outageWarningsEvery {
				warnedAt = time.Now()
				l.log.WarnContext(ctx, "the bucket is failing; still standing by for "+l.title, "error", err.Error())
			}
		default:
			return nil, err
		}
		if err := pace.Sleep(ctx, c.withinStandBy(outagePauses.Delay(try))); err != nil {
			return nil, err
		}
		if !c.standsBy() && standByUntil.After(c.started) { // The wait has ended during that pause.
			return nil, cmp.Or(abandonedFor, err)
		}
	}
}

// requireNeeded gives errDone if the contender has come for a period, and that is done.
func (c *contender) requireNeeded(ctx context.Context) error {
	if c.period == "" {
		return nil
	}
	_, err := c.requireUndone(ctx, c.period)
	return err
}

// standsBy reports whether the contender is a job's that has time left to wait.
func (c *contender) standsBy() bool { return time.Now().Before(c.standByUntil) }

// withinStandBy shortens a pause that would outlast the contender's standing by.
func (c *contender) withinStandBy(pause time.Duration) time.Duration {
	if !c.standsBy() {
		return pause
	}
	return min(pause, time.Until(c.standByUntil))
}
