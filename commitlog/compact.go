package commitlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Compact stores state as the snapshot that stands for the entries from 1 to through, which
// must all be committed. It then deletes what the snapshot before it stood for, so a follower
// is only left behind if it is two snapshots behind. Appends go on meanwhile.
//
// If the log already has a snapshot at or beyond through, readers go on getting that one. The
// limit for state is 8 MiB less 1 KiB; a larger one gives [controlplane.ErrTooLarge], and needs
// [Writer.CompactFrom]. A failure loses nothing and does not finish the writer, and the next
// call goes on from where this one stopped.
func (w *Writer) Compact(ctx context.Context, through int64, state []byte) (err error) {
	return w.compact(ctx, through, func(ctx context.Context, m mark) error {
		if most := w.log.sizes.WholeSnapshot; len(state) > most {
			return fmt.Errorf("%w: Compact takes at most %d bytes, and this snapshot has %d: use CompactFrom", controlplane.ErrTooLarge, most, len(state))
		}
		return w.log.createMark(ctx, m, encodeMark(m, state))
	})
}

// CompactFrom is [Writer.Compact] for a snapshot of up to 64 GiB, of which it holds about 30 MiB
// in memory. It reads state until the end, unless it fails or finds that the snapshot is not
// needed. It has stopped reading when it returns.
//
// A snapshot that Compact would take is stored in the same way. A larger one is stored in
// parts, and can be read only with [Log.OpenSnapshot].
func (w *Writer) CompactFrom(ctx context.Context, through int64, state io.Reader) error {
	return w.compact(ctx, through, func(ctx context.Context, m mark) error {
		most := w.log.sizes.WholeSnapshot
		start, err := io.ReadAll(io.LimitReader(state, int64(most)+1))
		switch {
		case err != nil:
			return unreadableState(err)
		case len(start) <= most:
			return w.log.createMark(ctx, m, encodeMark(m, start))
		}
		return w.log.storeInParts(ctx, m, io.MultiReader(bytes.NewReader(start), state))
	})
}

func unreadableState(cause error) error {
	return failure.Permanent(fmt.Errorf("read the state: %w", cause))
}

// compact does a compaction whose snapshot is stored by store.
func (w *Writer) compact(ctx context.Context, through int64, store func(context.Context, mark) error) (err error) {
	ctx, end := telemetry.Span(ctx, "log.compact")
	defer func() {
		err = w.log.describe("compact", err)
		end(err)
	}()
	w.mu.Lock()
	refusal := w.refusal()
	committed := w.last
	w.mu.Unlock()
	if refusal != nil {
		return refusal
	}
	if through < 1 || through >= committed.Next {
		return failure.Permanent(fmt.Errorf("a snapshot through entry %d cannot be: the last is %d", through, committed.Next-1))
	}

	m := mark{Slot: committed.Number, Through: through}
	if through < committed.first() {
		m.Slot, err = w.log.slotOf(ctx, through)
		if errors.Is(err, ErrCompacted) {
			return nil // newer snapshots have replaced that entry, so nobody would read this one
		}
		if err != nil {
			return err
		}
	}
	if err := store(ctx, m); err != nil {
		return err
	}
	if err := w.log.deleteReplaced(ctx, committed); err != nil {
		return err
	}
	w.log.logger.InfoContext(ctx, "compacted a log", "log", w.log.name, "through", through)
	return nil
}

// slotOf returns the number of the slot that holds a committed entry.
func (l *Log) slotOf(ctx context.Context, index int64) (int64, error) {
	for s, err := range l.batches(ctx, index-1, toTheEnd) {
		return s.Number, err
	}
	return 0, failure.Permanent(fmt.Errorf("%w: it ends before entry %d, which was committed", ErrCorrupt, index))
}

// createMark stores a mark, unless there is one of that name: anyone's will do.
func (l *Log) createMark(ctx context.Context, m mark, record []byte) error {
	created, err := l.store.PutIfAbsent(ctx, l.keys.mark(m), record)
	if created || err != nil {
		return err
	}
	listed, err := l.listMarks(ctx)
	if err == nil && listed.highest().Through < m.Through {
		return fmt.Errorf("%s: %w", l.keys.mark(m), errRefusedYetAbsent)
	}
	return err
}

// deleteReplaced deletes the slots, marks and parts that the two newest snapshots have replaced.
// Only marks that a listing confirms let anything go.
func (l *Log) deleteReplaced(ctx context.Context, committed slot) error {
	confirmed, err := l.listMarks(ctx)
	if err != nil {
		return err
	}
	// Above our own slot there may be seals that its chain does not lead to.
	if err := l.sweep(ctx, committed, min(confirmed.keepFrom().Slot, committed.Number)); err != nil {
		return err
	}
	parts, err := l.store.List(ctx, l.keys.Parts())
	if err != nil {
		return err
	}
	replaced := slices.DeleteFunc(parts, func(key string) bool {
		through, ok := l.keys.parsePart(key)
		return !ok || !confirmed.haveReplaced(through)
	})
	for _, m := range confirmed {
		if confirmed.haveReplaced(m.Through) {
			replaced = append(replaced, l.keys.mark(m))
		}
	}
	return l.deleteAll(ctx, replaced)
}

func (l *Log) deleteAll(ctx context.Context, keys []string) error {
	group, deleting := errgroup.WithContext(ctx)
	group.SetLimit(mostAtOnce)
	for _, key := range keys {
		if deleting.Err() != nil {
			break
		}
		group.Go(func() error { return l.store.Delete(deleting, key) })
	}
	return cmp.Or(group.Wait(), pace.Ended(ctx))
}
