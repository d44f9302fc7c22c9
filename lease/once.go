package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/probe"
)

// marksKept is how many periods are remembered as done.
const marksKept = 64

// RunOnce runs a job that many hosts are told to run, once for each period. It reports whether
// it called work. If the period is marked as done, or the lease is held, it does not, and the
// error is nil.
//
// Otherwise it is [Lease.Run], and marks the period if work returns nil and the lease was not
// lost. So a job that fails or dies is run again by the next call, and so is one whose mark
// could not be written, which is an error. Make the job safe to repeat, and
// have it return an error if it stops early.
//
// A period is any text of up to 1,024 bytes, such as a date. Periods are only compared for
// equality, and the last 64 are remembered. If the store cannot tell how old a record is,
// RunOnce watches a holder until it renews or its TTL has passed. Otherwise a dead holder
// would block the job for ever. If callers with different floors race, the one with the
// highest fence runs the job, and may first have to wait for another's TTL.
func (l *Lease) RunOnce(ctx context.Context, period string, work func(context.Context, *Hold) error) (ran bool, err error) {
	switch {
	case work == nil:
		return false, errNoWork
	case period == "" || len(period) > maxText:
		return false, errors.New("lease: a period's name must be from 1 to 1,024 bytes")
	}
	hold, err := l.acquireForPeriod(ctx, period)
	if hold == nil {
		return false, err
	}
	err = hold.run(ctx, func(ctx context.Context, hold *Hold) error {
		// The holder before may have finished since the first look.
		marks, done, err := l.doneMarks(ctx, period)
		if done || err != nil {
			return err
		}
		if lost := hold.ended(); lost != nil { // that look may be stale, and a successor have done the job
			return lost
		}
		ran = true
		if err := work(ctx, hold); err != nil || errors.Is(hold.ended(), ErrLost) {
			return err
		}
		return l.markDone(ctx, hold.Fence(), period, marks) // before the release, or the next holder would not see it
	})
	return ran, err
}

// mostCrowdedTries bounds how often RunOnce starts over because the store has turned it away.
const mostCrowdedTries = 5

// acquireForPeriod returns no hold and no error if the period is done, or the lease is held.
//
// The hosts of a job come all at once, and write the same keys, which may take one write a
// second. A host that is crowded out starts over, and by then mostly finds the period done.
func (l *Lease) acquireForPeriod(ctx context.Context, period string) (*Hold, error) {
	for try := 1; ; try++ {
		if _, done, err := l.doneMarks(ctx, period); done || err != nil {
			return nil, err
		}
		c := l.newContender(ctx, untilSeenAlive)
		hold, err := c.acquire(ctx)
		if err == nil || ctx.Err() != nil {
			return hold, err
		}
		if errors.Is(err, ErrHeld) {
			return nil, nil
		}
		turnedAway := failure.Classify(err).Outcome == driver.NotApplied
		if !turnedAway || c.abandoned || try == mostCrowdedTries {
			return nil, err
		}
		l.log.InfoContext(ctx, "the bucket turned a try at "+l.title+" away; starting over", "error", err.Error())
		if err := pace.Sleep(ctx, outagePauses.Delay(try)); err != nil {
			return nil, err
		}
	}
}

// doneMarks returns the marks, oldest first, and whether one is for the period.
func (l *Lease) doneMarks(ctx context.Context, period string) (marks []string, done bool, err error) {
	marks, err = l.store.List(ctx, layout.DoneFolder(l.options.Name))
	return marks, layout.MarksPeriod(marks, period), err
}

// markDone goes on for a while after ctx has ended, since the work has been done.
func (l *Lease) markDone(ctx context.Context, fence int64, period string, older []string) error {
	ctx, cancel := pace.Outlast(ctx, releaseLimit)
	defer cancel()
	mark := doneRecord{Period: period, Fence: fence, DoneAt: layout.Timestamp(l.wall())}
	if _, err := probe.PutIfAbsent(ctx, l.store, layout.DoneMark(l.options.Name, fence, period), encode(mark)); err != nil {
		return fmt.Errorf("the work was done, but may be run again, since its period could not be marked: %w", err)
	}
	l.prune(ctx, slices.Clone(older[:max(len(older)+1-marksKept, 0)]))
	return nil
}
