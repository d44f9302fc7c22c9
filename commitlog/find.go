package commitlog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Finding things in a log that others are appending to and compacting.

// errOvertaken means that compaction removed a record while it was being looked for. The
// caller starts over, up to mostRounds times.
var errOvertaken = errors.New("compaction kept removing its records as they were read: try again")

const mostRounds = 20

func (l *Log) listMarks(ctx context.Context) (marks, error) {
	listed, err := l.store.List(ctx, l.keys.Marks())
	var found []mark
	for _, key := range listed {
		if m, ok := l.keys.parseMark(key); ok {
			found = append(found, m)
		}
	}
	return sortedMarks(found), err
}

// search is what listings show of a log.
type search struct {
	last     int64 // the number of the highest slot, or 0
	sawStart bool  // they show the first slot
}

// listSlots lists some folders of slots side by side.
func (l *Log) listSlots(ctx context.Context, folders ...string) (search, error) {
	listed := make([][]string, len(folders))
	group, ctx := errgroup.WithContext(ctx)
	for i, folder := range folders {
		group.Go(func() (err error) {
			listed[i], err = l.store.List(ctx, folder)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return search{}, err
	}
	var found search
	for _, keys := range listed {
		found.sawStart = found.sawStart || slices.Contains(keys, l.keys.Slot(1))
		for _, key := range slices.Backward(keys) {
			if number := l.keys.ParseSlot(key); number > 0 {
				found.last = max(found.last, number)
				break
			}
		}
	}
	return found, nil
}

// findLast finds the last slot in two round trips. Compaction can make it find an earlier one,
// which marks that are listed afterwards will show.
func (l *Log) findLast(ctx context.Context) (search, error) {
	var listed marks
	var listing errgroup.Group
	listing.Go(func() (err error) {
		listed, err = l.listMarks(ctx)
		return err
	})
	starts, err := l.listSlots(ctx, l.keys.BlockStarts())
	if failed := listing.Wait(); err != nil || failed != nil {
		return search{}, cmp.Or(err, failed)
	}
	known := max(starts.last, listed.highest().Slot)
	block := known / l.keys.BlockSize
	// The next block is listed too, so that the loss of its first slot cannot hide it.
	found, err := l.listSlots(ctx, l.keys.Block(block), l.keys.Block(block+1))
	return search{last: max(known, found.last), sawStart: found.sawStart}, err
}

// startCheck says whether a log that has lost its start is an error.
type startCheck bool

const (
	requiringStart startCheck = true
	ignoringStart  startCheck = false
)

// readLast returns the slot that findLast finds, without its entries, or beforeFirst.
func (l *Log) readLast(ctx context.Context, check startCheck) (slot, error) {
	found, err := l.findLast(ctx)
	if err != nil {
		return slot{}, err
	}
	var checking errgroup.Group
	if check == requiringStart {
		checking.Go(func() error { return l.requireStart(ctx, found) })
	}
	last, err := l.readListed(ctx, found.last)
	return last, cmp.Or(checking.Wait(), err)
}

// readListed reads a slot that a listing has shown, and drops its entries.
func (l *Log) readListed(ctx context.Context, number int64) (slot, error) {
	if number == 0 {
		return beforeFirst, nil
	}
	s, err := l.readSlot(ctx, number, 0)
	if s.exists() || err != nil {
		return s.withoutEntries(), err
	}
	now, err := l.listMarks(ctx)
	switch {
	case err != nil:
		return slot{}, err
	case now.mayHaveFreed(number):
		return slot{}, errOvertaken
	}
	return slot{}, l.corruptSlot(number, "is missing")
}

// extent returns the number of the last slot, as of the call or later, and the marks.
func (l *Log) extent(ctx context.Context) (int64, marks, error) {
	found, err := l.findLast(ctx)
	if err != nil {
		return 0, nil, err
	}
	last := found.last
	// If compaction has misled the search, a mark is beyond what it found.
	now, err := l.listMarks(ctx)
	if err == nil && now.mayHaveFreed(last) {
		err = errOvertaken
	}
	return last, now, err
}

// locate returns a slot at or shortly before the one that holds an entry. It narrows the range
// from a mark to the last slot, with several reads in each round trip.
func (l *Log) locate(ctx context.Context, index, last int64, listed marks) (int64, error) {
	const ways = 8
	low, high := listed.startFor(index), last+1
	for index > 1 && high-low > ways {
		numbers := make([]int64, ways-1)
		for i := range numbers {
			numbers[i] = low + (high-low)*int64(i+1)/ways
		}
		slots, _, err := l.readHeaders(ctx, numbers)
		if err != nil {
			return 0, err
		}
		for i, s := range slots {
			// Compaction eats the log from below. Any other gap must not be skipped.
			if missing := !s.exists(); (missing && !listed.mayHaveFreed(numbers[i])) || s.first() > index {
				high = numbers[i]
				break
			}
			low = numbers[i]
		}
	}
	return low, nil
}
