package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
)

// Reading and creating single slots.

// mostAtOnce bounds the requests that one step of a search or of a compaction has under way.
const mostAtOnce = 32

// fetchSlot reads a slot with one call of the store. One that is absent has the number 0.
func (l *Log) fetchSlot(ctx context.Context, number int64) (s slot, err error) {
	data, err := l.store.Get(ctx, l.keys.Slot(number))
	switch {
	case errors.Is(err, controlplane.ErrNotFound):
		return slot{}, nil
	case errors.Is(err, controlplane.ErrTooLarge):
		err = damage("is larger than any slot")
	case err == nil:
		s, err = decodeSlot(data, number)
	}
	if problem, damaged := asDamage(err); damaged {
		err = l.corruptSlot(number, problem)
	}
	return s, err
}

// readSlot is fetchSlot with a copy if it is slow. likelySize may be 0.
func (l *Log) readSlot(ctx context.Context, number int64, likelySize int) (slot, error) {
	return l.sendWithCopy(ctx, readOf(likelySize), func(ctx context.Context) (slot, error) {
		return l.fetchSlot(ctx, number)
	})
}

// readHeaders reads slots side by side, and drops their entries. One that is missing has the
// number 0. So has one that is damaged, whose number is then in the second result.
func (l *Log) readHeaders(ctx context.Context, numbers []int64) (slots []slot, damaged []int64, err error) {
	slots = make([]slot, len(numbers))
	isDamaged := make([]bool, len(numbers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(mostAtOnce)
	for i, number := range numbers {
		group.Go(func() error {
			s, err := l.fetchSlot(ctx, number)
			slots[i] = s.withoutEntries()
			if errors.Is(err, ErrCorrupt) {
				isDamaged[i] = true
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	for i, number := range numbers {
		if isDamaged[i] {
			damaged = append(damaged, number)
		}
	}
	return slots, damaged, err
}

// create sends a slot, and returns the one that has its name: ours, or another's. If it fails,
// ours may have landed, or may yet.
func (l *Log) create(ctx context.Context, ours slot, record []byte) (slot, error) {
	there, err := l.sendWithCopy(ctx, writeOf(len(record)), func(ctx context.Context) (slot, error) {
		return l.createOrReadBack(ctx, ours, record)
	})
	if !errors.Is(err, errRefusedYetAbsent) {
		return there, err
	}
	listed, err := l.listMarks(ctx)
	switch {
	case err != nil:
		return slot{}, err
	case listed.mayHaveFreed(ours.Number):
		return slot{}, errOvertaken
	}
	return slot{}, fmt.Errorf("%s: %w", l.keys.Slot(ours.Number), errRefusedYetAbsent)
}

var errRefusedYetAbsent = errors.New("the store refuses to create it as if it existed, yet holds no such record: look for a policy that forbids the write")

func (l *Log) createOrReadBack(ctx context.Context, ours slot, record []byte) (slot, error) {
	created, err := l.store.PutIfAbsent(ctx, l.keys.Slot(ours.Number), record)
	if created && err == nil {
		return ours, nil
	}
	there, unread := l.fetchSlot(ctx, ours.Number)
	if there.exists() {
		return there.withoutEntries(), nil
	}
	return slot{}, cmp.Or(err, unread, errRefusedYetAbsent)
}
