package commitlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/fences"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/probe"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Open makes the caller the log's writer, and creates the log if it is new. From then on no
// earlier writer can commit, so read the log after Open, and not before, to get the state
// to go on from. That also settles an earlier append whose outcome was unknown.
//
// A fence below the log's gives [ErrFenced]. An equal one may open the log again, which ends
// its own earlier writer. One that leaps to within a million of the largest is refused, since
// no lease could go on above it for long. An endpoint that ignores create-only gives
// [controlplane.ErrUnsupported]. A log that has lost its start, or that an old client has moved,
// gives [ErrCorrupt]. A failed Open may still have ended the writer before.
//
// If an earlier writer is still appending, Open races it for the next slot, and keeps trying
// until it wins or ctx ends. ctx bounds Open only, and not the writer.
func (l *Log) Open(ctx context.Context, fence int64) (w *Writer, err error) {
	ctx, end := telemetry.Span(ctx, "log.open")
	defer func() { end(err) }()
	if !grantable(fence) {
		return nil, l.describe("open", failure.Permanent(fmt.Errorf("the fence is %d, and must be from 1 to %d", fence, int64(layout.MaxFence-1))))
	}
	seal, err := l.raceToSeal(ctx, fence)
	if err != nil {
		return nil, l.describe("open", err)
	}
	l.logger.InfoContext(ctx, "opened a log", "log", l.name, "fence", fence, "last", seal.Next-1)
	return newWriter(ctx, l, seal), nil
}

// errOutrun means that another writer has kept taking the next slot first.
var errOutrun = errors.New("another writer keeps appending")

// racePauses lie between the rounds of a race that lasts, and lastingRace is the round in which
// the logger hears of it.
var racePauses = pace.Backoff{First: 20 * time.Millisecond, Most: time.Second}

const lastingRace = 5

// raceToSeal tries for as long as it loses to slots that are really there, and a few times
// after anything else that a new search may mend.
func (l *Log) raceToSeal(ctx context.Context, fence int64) (slot, error) {
	lostRounds, failedRounds := 0, 0
	for {
		seal, err := l.seal(ctx, fence)
		switch {
		case errors.Is(err, errOutrun):
			failedRounds = 0
			lostRounds++
			if lostRounds == lastingRace {
				l.logger.WarnContext(ctx, "another writer keeps appending to a log, so opening it takes until that one pauses", "log", l.name, "fence", fence)
			}
			_ = pace.Sleep(ctx, racePauses.Delay(lostRounds-1)) // the next round reports the end of ctx
		case errors.Is(err, errOvertaken) && failedRounds < mostRounds:
			failedRounds++
		case err != nil && ctx.Err() != nil && lostRounds > 0:
			return slot{}, fmt.Errorf("%w: %w", errOutrun, err)
		default:
			return seal, err
		}
	}
}

// seal creates a writer's first slot, after the last.
func (l *Log) seal(ctx context.Context, fence int64) (slot, error) {
	const mostTries = 8
	last, err := l.prepare(ctx)
	if err != nil {
		return slot{}, err
	}
	for range mostTries {
		if err := l.checkFence(last.header, fence); err != nil {
			return slot{}, err
		}
		record, ours := encodeSlot(last.successor(kindSeal, fence, rand.Text(), 0), nil)
		there, err := l.create(ctx, ours, record)
		if err != nil {
			return slot{}, err
		}
		if there.checksum == ours.checksum {
			return ours, l.confirmSeal(ctx, ours.Number)
		}
		l.logger.DebugContext(ctx, "another writer took the slot for the seal", "log", l.name, "slot", ours.Number)
		if last, err = l.chase(ctx, there); err != nil {
			return slot{}, err
		}
	}
	return slot{}, errOutrun
}

func (l *Log) checkFence(last header, fence int64) error {
	switch {
	case !mayOpen(last, fence):
		return failure.Permanent(fmt.Errorf("%w: fence %d has opened it, and this is fence %d; if no lease granted that one, %s",
			ErrFenced, last.Fence, fence, l.remedyForFence(last.Fence)))
	case leapsToTheEnd(last, fence):
		return failure.Permanent(fmt.Errorf("the fence %d is within a million of the largest, which would leave a lease no fences to grant: use one that a lease has granted", fence))
	}
	return nil
}

// remedyForFence says how to go on with a log that has been opened with a fence that was made up.
func (l *Log) remedyForFence(fence int64) string {
	if fences.NearTheEnd(fence) {
		return "copy the entries to a log under a new name, since too few fences are left above it"
	}
	return fmt.Sprintf("take the lease with the log's fence as its floor (lease run --floor-from-log %s, or Options.Floor)", l.name)
}

// prepare returns the last slot of a log that is whole. Meanwhile it proves, once for each
// handle, that create-only is honoured.
func (l *Log) prepare(ctx context.Context) (slot, error) {
	if err := pace.Ended(ctx); err != nil {
		return slot{}, err
	}
	var probing errgroup.Group
	if !l.probed.Load() {
		probing.Go(func() error { return probe.CreateOnly(ctx, l.store) })
	}
	last, err := l.readLast(ctx, requiringStart)
	if failed := probing.Wait(); failed != nil {
		return slot{}, failed
	}
	l.probed.Store(true)
	return last, err
}

// confirmSeal fails if our seal may have taken a name that compaction had freed.
func (l *Log) confirmSeal(ctx context.Context, number int64) error {
	after, err := l.listMarks(ctx)
	if err == nil && !after.sealCounts(number) {
		return errOutrun
	}
	return err
}

// chase returns the last slot from a known one on. Its last read is one round trip old,
// which gives the best chance against a writer that is still appending.
func (l *Log) chase(ctx context.Context, last slot) (slot, error) {
	const ahead, mostWaves = 8, 8
	for range mostWaves {
		numbers := numbersFrom(last.Number+1, last.Number+1+ahead)
		slots, _, err := l.readHeaders(ctx, numbers)
		if err != nil {
			return slot{}, err
		}
		last = slices.MaxFunc(append(slots, last), func(a, b slot) int { return cmp.Compare(a.Number, b.Number) })
		if last.Number < numbers[ahead-1] {
			return last, nil
		}
	}
	return slot{}, errOutrun // we are far behind, so a search is quicker
}
