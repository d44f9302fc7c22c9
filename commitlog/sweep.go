package commitlog

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
)

// noteEvery spaces the notes of a sweep's progress, since GCS takes one write a second for a key.
const noteEvery = 2 * time.Second

// sweep deletes the slots below a number, but for the seals that stay. It works upward in steps,
// and notes how far it has come, so that the next sweep goes on from there. The note is only
// ever too low, which is safe.
func (l *Log) sweep(ctx context.Context, committed slot, below int64) error {
	if below <= 1 {
		return nil
	}
	from, err := l.readSwept(ctx)
	if err != nil {
		return err
	}
	var noted time.Time
	for from < below {
		to := min(from+l.sizes.SweepStep, below)
		numbers, err := l.deletable(ctx, committed, from, to)
		if err != nil {
			return err
		}
		keys := make([]string, len(numbers))
		for i, number := range numbers {
			keys[i] = l.keys.Slot(number)
		}
		if err := l.deleteAll(ctx, keys); err != nil {
			return err
		}
		if to == below || time.Since(noted) >= noteEvery {
			if err := l.store.Put(ctx, l.keys.Swept(), strconv.AppendInt(nil, to, 10)); err != nil {
				return err
			}
			noted = time.Now()
		}
		from = to
	}
	return nil
}

// readSwept returns the number below which there is nothing left to delete. Without a readable
// note, that is the first.
func (l *Log) readSwept(ctx context.Context) (int64, error) {
	note, err := l.store.Get(ctx, l.keys.Swept())
	if err != nil && !errors.Is(err, controlplane.ErrNotFound) && !errors.Is(err, controlplane.ErrTooLarge) {
		return 0, err
	}
	number, _ := strconv.ParseInt(string(note), 10, 64)
	return max(number, 1), nil
}

// deletable returns the slots from one number up to another that are not seals that stay.
//
// Each slot names the last such seal before it, so a few reads usually find them all. Where
// that chain is long or broken, it reads every slot that is left, side by side.
func (l *Log) deletable(ctx context.Context, committed slot, from, to int64) ([]int64, error) {
	const longestChain = 4
	var seals []int64
	decided := to // every seal that stays from this number up is in seals
	next := committed.newestKeptSeal()
	if next >= to {
		above, _, err := l.readHeaders(ctx, []int64{to})
		if err != nil {
			return nil, err
		}
		if !above[0].exists() {
			return l.readAllDeletable(ctx, from, to)
		}
		next = above[0].KeptSeal
	}
	for next >= from && len(seals) < longestChain {
		read, _, err := l.readHeaders(ctx, []int64{next})
		if err != nil {
			return nil, err
		}
		seals = append(seals, next)
		decided = next
		if !read[0].Stays {
			l.logger.WarnContext(ctx, "a seal that must stay is damaged or gone; if it is gone, make sure that the writer before it has stopped",
				"log", l.name, "key", l.keys.Slot(next))
			break
		}
		next = read[0].KeptSeal
	}
	if next < from {
		decided = from
	}

	numbers, err := l.readAllDeletable(ctx, from, decided)
	for _, number := range numbersFrom(decided, to) {
		if !slices.Contains(seals, number) {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// readAllDeletable is deletable without the chain. It keeps a damaged slot, which may be a seal.
func (l *Log) readAllDeletable(ctx context.Context, from, to int64) (numbers []int64, err error) {
	slots, damaged, err := l.readHeaders(ctx, numbersFrom(from, to))
	for _, s := range slots {
		if s.exists() && !s.Stays {
			numbers = append(numbers, s.Number)
		}
	}
	for _, number := range damaged {
		l.logger.WarnContext(ctx, "compaction keeps a damaged slot, since it may be a seal that must stay", "log", l.name, "key", l.keys.Slot(number))
	}
	return numbers, err
}

// numbersFrom returns the numbers from one up to, but without, another.
func numbersFrom(from, to int64) (numbers []int64) {
	for number := from; number < to; number++ {
		numbers = append(numbers, number)
	}
	return numbers
}
