package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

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
// limit for state is 8 MiB less 1 KiB; a larger one gives [controlplane.ErrTooLarge]. A
// failure loses nothing and does not finish the writer, and the next Compact does what is
// left.
func (w *Writer) Compact(ctx context.Context, through int64, state []byte) (err error) {
	ctx, end := telemetry.Span(ctx, "log.compact")
	defer func() { end(err) }()
	w.mu.Lock()
	refusal, last := w.refusal(), w.last
	w.mu.Unlock()
	switch {
	case refusal != nil:
		err = refusal
	case through < 1 || through >= last.Next:
		err = failure.Permanent(fmt.Errorf("a snapshot through entry %d cannot be: the last is %d", through, last.Next-1))
	case len(state) > maxBody:
		err = fmt.Errorf("%w: a snapshot holds at most %d bytes, and this one has %d: store it as an object, and give its name",
			controlplane.ErrTooLarge, maxBody, len(state))
	default:
		err = w.log.compact(ctx, last, through, state)
	}
	return w.log.describe("compact", err)
}

// compact is given a slot that is known to be committed, and is not before through.
func (l *Log) compact(ctx context.Context, committed slot, through int64, state []byte) error {
	m := mark{Slot: committed.Number, Through: through}
	if through < committed.first() {
		var err error
		if m.Slot, err = l.slotOf(ctx, through); errors.Is(err, ErrCompacted) {
			return nil
		} else if err != nil {
			return err
		}
	}
	// Anyone's mark of this name will do. Only marks that a listing confirms let anything go.
	if _, err := l.store.PutIfAbsent(ctx, l.keys.mark(m), encodeMark(m, state)); err != nil {
		return err
	}
	confirmed, err := l.listMarks(ctx)
	if err != nil {
		return err
	}
	// Above our own slot there may be seals that its chain does not lead to.
	keep := confirmed.keepFrom()
	if err := l.sweep(ctx, committed, min(keep.Slot, committed.Number)); err != nil {
		return err
	}
	var older []string
	for _, m := range confirmed {
		if m.Through < keep.Through {
			older = append(older, l.keys.mark(m))
		}
	}
	l.log.InfoContext(ctx, "compacted a log", "log", l.name, "through", through)
	return l.deleteAll(ctx, slices.Values(older))
}

// slotOf returns the number of the slot that holds a committed entry.
func (l *Log) slotOf(ctx context.Context, index int64) (int64, error) {
	for s, err := range l.batches(ctx, index-1, false) {
		return s.Number, err
	}
	return 0, failure.Permanent(fmt.Errorf("%w: it ends before entry %d, which was committed", ErrCorrupt, index))
}

// sweep deletes the slots below a number, but for the seals that stay. A note of how far it
// has come spares the next one that work. The note is only ever too low, which is safe.
func (l *Log) sweep(ctx context.Context, committed slot, below int64) error {
	if below <= 1 {
		return nil
	}
	note, err := l.store.Get(ctx, l.keys.swept())
	if err != nil && !errors.Is(err, controlplane.ErrNotFound) {
		return err
	}
	from, _ := strconv.ParseInt(string(note), 10, 64) // without a readable one, start at the start
	if from = max(from, 1); from >= below {
		return nil
	}
	stay, err := l.keptSeals(ctx, committed, from)
	if err != nil {
		return err
	}
	if err := l.deleteAll(ctx, func(yield func(string) bool) {
		for number := from; number < below; number++ {
			if !stay[number] && !yield(l.keys.slot(number)) {
				return
			}
		}
	}); err != nil {
		return err
	}
	return l.store.Put(ctx, l.keys.swept(), strconv.AppendInt(nil, below, 10))
}

// keptSeals follows the chain of the seals that stay, from a committed slot down to a number.
func (l *Log) keptSeals(ctx context.Context, committed slot, from int64) (map[int64]bool, error) {
	stay := map[int64]bool{}
	for number := committed.newestKeptSeal(); number >= from; {
		seal, _, err := l.readSlot(ctx, number)
		if err != nil {
			return nil, err
		}
		if !seal.Stays {
			return nil, l.corruptSlot(number, "is a seal that must stay, and is gone")
		}
		stay[number], number = true, seal.KeptSeal
	}
	return stay, nil
}

func (l *Log) deleteAll(ctx context.Context, keys iter.Seq[string]) error {
	group, deleting := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for key := range keys {
		if deleting.Err() != nil {
			break
		}
		group.Go(func() error { return l.store.Delete(deleting, key) })
	}
	return cmp.Or(group.Wait(), pace.Ended(ctx))
}
