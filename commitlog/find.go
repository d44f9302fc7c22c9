package commitlog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
)

// Finding things in a log that others are appending to and compacting.

// errOvertaken means that compaction removed a record while it was being looked for. The
// caller starts over, up to mostRounds times.
var errOvertaken = errors.New("compaction kept removing its records as they were read: try again")

const mostRounds = 20

// readSlot returns a slot, or found = false if there is none of that number.
func (l *Log) readSlot(ctx context.Context, number int64) (s slot, found bool, err error) {
	data, err := l.store.Get(ctx, l.keys.slot(number))
	switch {
	case errors.Is(err, controlplane.ErrNotFound):
		return slot{}, false, nil
	case errors.Is(err, controlplane.ErrTooLarge):
		err = damage("is larger than any slot")
	case err == nil:
		s, err = decodeSlot(data, number)
	}
	if problem, damaged := asDamage(err); damaged {
		err = l.corruptSlot(number, problem)
	}
	return s, err == nil, err
}

// readHeaders reads slots side by side, and drops their entries. One that is missing has the
// number 0. So has one that is damaged, which is left for a reader to report.
func (l *Log) readHeaders(ctx context.Context, numbers []int64) ([]slot, error) {
	slots := make([]slot, len(numbers))
	group, ctx := errgroup.WithContext(ctx)
	for i, number := range numbers {
		group.Go(func() error {
			s, _, err := l.readSlot(ctx, number)
			if slots[i] = (slot{header: s.header, checksum: s.checksum}); errors.Is(err, ErrCorrupt) {
				return nil
			}
			return err
		})
	}
	return slots, group.Wait()
}

func (l *Log) listMarks(ctx context.Context) (marks, error) {
	listed, err := l.store.List(ctx, l.keys.marks())
	var found []mark
	for _, key := range listed {
		if m, ok := l.keys.parseMark(key); ok {
			found = append(found, m)
		}
	}
	return sortedMarks(found), err
}

// highestSlot returns the highest number that some folders hold, or 0.
func (l *Log) highestSlot(ctx context.Context, folders ...string) (int64, error) {
	highest := make([]int64, len(folders))
	group, ctx := errgroup.WithContext(ctx)
	for i, folder := range folders {
		group.Go(func() error {
			listed, err := l.store.List(ctx, folder)
			for _, key := range slices.Backward(listed) {
				if highest[i] = l.keys.parseSlot(key); highest[i] > 0 {
					break
				}
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Max(highest), err
}

// findLast returns the number of the last slot, or 0, in two round trips. Compaction can make
// it find an earlier one, which marks that are listed afterwards will show.
func (l *Log) findLast(ctx context.Context) (int64, error) {
	var listed marks
	var listing errgroup.Group
	listing.Go(func() (err error) {
		listed, err = l.listMarks(ctx)
		return err
	})
	known, err := l.highestSlot(ctx, l.keys.blockStarts())
	if failed := listing.Wait(); err != nil || failed != nil {
		return 0, cmp.Or(err, failed)
	}
	known = max(known, listed.highest().Slot)
	// The next block is listed too, so that the loss of its first slot cannot hide it.
	last, err := l.highestSlot(ctx, l.keys.block(known/blockSize), l.keys.block(known/blockSize+1))
	return max(known, last), err
}

// readLast returns the slot that findLast finds, without its entries, or beforeFirst.
func (l *Log) readLast(ctx context.Context) (slot, error) {
	number, err := l.findLast(ctx)
	if err != nil || number == 0 {
		return beforeFirst, err
	}
	last, found, err := l.readSlot(ctx, number)
	if last.entries = nil; found || err != nil {
		return last, err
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
	last, err := l.findLast(ctx)
	if err != nil {
		return 0, nil, err
	}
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
		slots, err := l.readHeaders(ctx, numbers)
		if err != nil {
			return 0, err
		}
		for i, s := range slots {
			// Compaction eats the log from below. Any other gap must not be skipped.
			if missing := s.Number == 0; (missing && !listed.mayHaveFreed(numbers[i])) || s.first() > index {
				high = numbers[i]
				break
			}
			low = numbers[i]
		}
	}
	return low, nil
}
