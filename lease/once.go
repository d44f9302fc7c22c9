package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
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
// would block the job for ever.
func (l *Lease) RunOnce(ctx context.Context, period string, work func(context.Context, *Hold) error) (ran bool, err error) {
	switch {
	case work == nil:
		return false, errNoWork
	case period == "" || len(period) > maxText:
		return false, errors.New("lease: a period's name must be from 1 to 1,024 bytes")
	}
	if _, done, err := l.doneMarks(ctx, period); done || err != nil {
		return false, err
	}
	hold, err := l.newContender(ctx, untilSeenAlive).acquire(ctx)
	if errors.Is(err, ErrHeld) && ctx.Err() == nil {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	err = hold.run(ctx, func(ctx context.Context, hold *Hold) error {
		// The holder before may have finished since the first look.
		marks, done, err := l.doneMarks(ctx, period)
		if done || err != nil {
			return err
		}
		ran = true
		if err := work(ctx, hold); err != nil || errors.Is(hold.ended(), ErrLost) {
			return err
		}
		return l.markDone(ctx, hold.Fence(), period, marks) // before the release, or the next holder would not see it
	})
	return ran, err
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
	if _, err := l.store.PutIfAbsent(ctx, layout.DoneMark(l.options.Name, fence, period), encode(mark)); err != nil {
		return fmt.Errorf("the work was done, but may be run again, since its period could not be marked: %w", err)
	}
	l.prune(ctx, slices.Clone(older[:max(len(older)+1-marksKept, 0)]))
	return nil
}
