package commitlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/moved"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/probe"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Open makes the caller the log's writer, and creates the log if it is new. From then on no
// earlier writer can commit, so read the log after Open, and not before, to get the state
// to go on from. That also settles an earlier append whose outcome was unknown.
//
// A fence below the log's gives [ErrFenced]. An equal one may open the log again, which ends
// its own earlier writer. An endpoint that ignores create-only gives
// [controlplane.ErrUnsupported]. A failed Open may still have ended the writer before.
//
// If an earlier writer is still appending, Open races it for the next slot, and keeps trying
// until it wins or ctx ends. ctx bounds Open only, and not the writer.
func (l *Log) Open(ctx context.Context, fence int64) (w *Writer, err error) {
	ctx, end := telemetry.Span(ctx, "log.open")
	defer func() { end(err) }()
	if !grantable(fence) {
		return nil, l.describe("open", failure.Permanent(fmt.Errorf("the fence is %d, and must be from 1 to %d", fence, int64(layout.MaxFence-1))))
	}
	for round := 1; ; round++ {
		seal, err := l.seal(ctx, fence)
		if err == nil {
			l.log.InfoContext(ctx, "opened a log", "log", l.name, "fence", fence, "last", seal.Next-1)
			return newWriter(ctx, l, seal), nil
		}
		if !errors.Is(err, errOvertaken) || round == mostRounds {
			return nil, l.describe("open", err)
		}
	}
}

// seal creates a writer's first slot, after the last.
func (l *Log) seal(ctx context.Context, fence int64) (slot, error) {
	last, err := l.prepare(ctx)
	for err == nil {
		if !mayOpen(last.header, fence) {
			return slot{}, failure.Permanent(fmt.Errorf("%w: fence %d has opened it, and this is fence %d", ErrFenced, last.Fence, fence))
		}
		record, ours := encodeSlot(last.successor(kindSeal, fence, rand.Text(), 0), nil)
		var there slot
		if there, err = l.create(ctx, ours, record); err != nil {
			break
		}
		if there.checksum == ours.checksum {
			return ours, l.confirmSeal(ctx, ours.Number)
		}
		l.log.DebugContext(ctx, "another writer took the slot for the seal", "log", l.name, "slot", ours.Number)
		last, err = l.catchUp(ctx, there)
	}
	return slot{}, err
}

// prepare returns the last slot. Meanwhile it proves, once for each handle, that create-only
// is honoured.
func (l *Log) prepare(ctx context.Context) (slot, error) {
	if err := pace.Ended(ctx); err != nil {
		return slot{}, err
	}
	var probing errgroup.Group
	if !l.probed.Load() {
		probing.Go(func() error { return probe.CreateOnly(ctx, l.store) })
	}
	last, err := l.readLast(ctx)
	if failed := probing.Wait(); failed != nil {
		return slot{}, failed
	}
	l.probed.Store(true)
	if err == nil && last.Number == 0 {
		err = l.refuseMoved(ctx)
	}
	return last, err
}

// refuseMoved keeps a log from starting afresh after an old client has carried it off.
func (l *Log) refuseMoved(ctx context.Context) error {
	found, err := moved.Find(ctx, l.store, string(l.keys), moved.KeysOnly)
	switch {
	case len(found) > 0:
		return failure.Permanent(fmt.Errorf("%w: an old client has moved it into the namespace %q: copy its records, under %s, back to the root",
			ErrCorrupt, found[0].Namespace, l.keys))
	case errors.Is(err, controlplane.ErrAccessDenied):
		l.log.WarnContext(ctx, "not allowed to look everywhere for a log that an old client moved; going on", "error", err.Error())
	case err != nil:
		return fmt.Errorf("look for a log that an old client moved: %w", err)
	}
	return nil
}

// create sends a slot, and returns the one that has its name: ours, or another's. If that
// cannot be told, it fails, with errOvertaken if the store gave no failure of its own.
func (l *Log) create(ctx context.Context, ours slot, record []byte) (slot, error) {
	created, err := l.store.PutIfAbsent(ctx, l.keys.slot(ours.Number), record)
	if created && err == nil {
		return ours, nil
	}
	there, found, unread := l.readSlot(ctx, ours.Number)
	if there.entries = nil; found {
		return there, nil
	}
	return slot{}, cmp.Or(err, unread, errOvertaken)
}

// confirmSeal fails if our seal may have taken a name that compaction had freed.
func (l *Log) confirmSeal(ctx context.Context, number int64) error {
	after, err := l.listMarks(ctx)
	if err == nil && !after.sealCounts(number) {
		return errOvertaken
	}
	return err
}

// catchUp returns the last slot from a known one on. Its last read is one round trip old,
// which gives the best chance against a writer that is still appending.
func (l *Log) catchUp(ctx context.Context, last slot) (slot, error) {
	const ahead, mostWaves = 8, 8
	for range mostWaves {
		numbers := make([]int64, ahead)
		for i := range numbers {
			numbers[i] = last.Number + 1 + int64(i)
		}
		slots, err := l.readHeaders(ctx, numbers)
		if err != nil {
			return slot{}, err
		}
		last = slices.MaxFunc(append(slots, last), func(a, b slot) int { return cmp.Compare(a.Number, b.Number) })
		if last.Number < numbers[ahead-1] {
			return last, nil
		}
	}
	return slot{}, errOvertaken // we are far behind, so a search is quicker
}
