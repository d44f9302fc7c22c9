package lease

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/period"
	"github.com/bucketplane/bucketplane/internal/probe"
)

// periodsKept is how many periods are remembered as done.
const periodsKept = 64

// Period names the period that t is in, as "bucketplane lease run --every" does, so that a
// program and the command can share a job. Pass it to [Lease.RunOnce] or [Lease.RunOrStandBy].
//
// The reading of the zone's wall clock is rounded down to a multiple of every, and is spelt as if
// it were UTC: "2026-12-29T00:00:00Z/24h0m0s". So a day of 23 or 25 hours is one period, and a
// week starts on Monday. A nil zone is UTC, and periods of an hour or less ignore the zone.
// All hosts of a job must give the same one, so avoid [time.Local].
//
// If every is not positive, the name is empty, and both calls refuse it.
func Period(t time.Time, every time.Duration, zone *time.Location) string {
	if every <= 0 {
		return "" // Each moment would be a period of its own, and every host would run the job.
	}
	return period.Of(t, every, zone).Name()
}

// Success describes a run that has marked its period as done.
type Success struct {
	// Period is the period's name. It may hold any text.
	Period string
	// Fence is that of the run's hold.
	Fence int64
	// DoneAt is when the run ended, by its host's clock.
	DoneAt time.Time
	// Age is how long ago that was, by this host's clock or the bucket's, whichever says more.
	// So a host whose clock was ahead cannot make an old run look recent.
	Age time.Duration
}

// LastSuccess returns the latest run that marked its period as done, and false if there has been
// none. It passes over a record that is garbled. It writes nothing, and its errors are the store's.
func (l *Lease) LastSuccess(ctx context.Context) (last Success, found bool, err error) {
	keys, err := l.store.List(ctx, layout.DoneFolder(l.options.Name))
	if err != nil {
		return Success{}, false, err
	}
	for _, key := range slices.Backward(keys) {
		stored, err := l.read(ctx, key)
		if err != nil && !errors.Is(err, controlplane.ErrNotFound) {
			return Success{}, false, err
		}
		var record doneRecord
		if json.Unmarshal(stored.Data, &record) != nil {
			continue
		}
		if at, err := time.Parse(time.RFC3339, record.DoneAt); err == nil {
			age := max(l.wall().Sub(at), stored.Age, 0)
			return Success{Period: record.Period, Fence: record.Fence, DoneAt: at, Age: age}, true, nil
		}
	}
	return Success{}, false, nil
}

// errDone means that a period's job needs no run.
var errDone = errors.New("the period is done")

// requireUndone gives errDone if the period is done. Otherwise it returns the keys of the periods
// that are, oldest first.
func (l *Lease) requireUndone(ctx context.Context, name string) (others []string, err error) {
	keys, err := l.store.List(ctx, layout.DoneFolder(l.options.Name))
	if err == nil && layout.MarksPeriod(keys, name) {
		return nil, errDone
	}
	return keys, err
}

// markDone waits out a failing store, and goes on for a while after ctx has ended, since the work
// has been done and would be done again. ctx must not end with the hold.
func (h *Hold) markDone(ctx context.Context, name string, older []string) error {
	l := h.lease
	ctx, cancel := pace.Outlast(ctx, releaseLimit)
	defer cancel()
	giveUp := time.Now().Add(h.timing.markFor())
	ctx, cancelLastTry := context.WithDeadline(ctx, giveUp.Add(releaseLimit))
	defer cancelLastTry()

	key := layout.DoneMark(l.options.Name, h.Fence(), name)
	record := encode(doneRecord{Period: name, Fence: h.Fence(), DoneAt: layout.Timestamp(l.wall())})
	for n := 0; ; n++ {
		lastTry := !time.Now().Before(giveUp)
		_, err := probe.PutIfAbsent(ctx, l.store, key, record)
		if err == nil {
			break
		}
		if !failure.MayPass(err) || lastTry {
			return &period.UnrecordedError{Cause: err}
		}
		if n == 0 {
			h.stepDown() // The work is over, so the hold's running out from now on is no loss.
			l.log.WarnContext(ctx, "could not mark the period as done; trying again", "error", err.Error())
		}
		if pace.Sleep(ctx, min(outagePauses.Delay(n), time.Until(giveUp))) != nil {
			return &period.UnrecordedError{Cause: err}
		}
	}
	l.prune(ctx, older[:max(len(older)+1-periodsKept, 0)])
	return nil
}
