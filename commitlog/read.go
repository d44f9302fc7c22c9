package commitlog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Entries yields the entries after an index, in order: at least all that were committed at
// the call. Pass 0 for all of them, or a [Snapshot]'s Index. It reads ahead, and holds some
// 30 MiB at most unless slots are over 1 MiB.
//
// An error is the last thing yielded. It matches [ErrCompacted] if the next entry has been
// replaced by a snapshot, which can happen midway, and [ErrCorrupt] for damage. After any
// other, a new call can go on from the last index.
func (l *Log) Entries(ctx context.Context, after int64) iter.Seq2[Entry, error] {
	return l.entries(ctx, after, toTheEnd)
}

// Follow is [Log.Entries] that then waits for more, looking every [Options.Poll]. It ends
// only with an error, which is ctx's if that ends.
func (l *Log) Follow(ctx context.Context, after int64) iter.Seq2[Entry, error] {
	return l.entries(ctx, after, following)
}

// readMode says how a read finds the end of the log, and what it does there.
type readMode int

const (
	toTheEnd   readMode = iota // it searches for the end, and stops there
	following                  // it searches, and then waits for more
	catchingUp                 // it reads on from the handle's bookmark, and searches only if it must
)

func (l *Log) entries(ctx context.Context, after int64, mode readMode) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for s, err := range l.batches(ctx, after, mode) {
			if err != nil {
				yield(Entry{}, l.describe("read", err))
				return
			}
			for i, data := range s.entries {
				if index := s.first() + int64(i); index > after && !yield(Entry{Index: index, Fence: s.Fence, Data: data}, nil) {
					return
				}
			}
		}
	}
}

// batches yields the slots that hold entries after an index. A failure is the last.
func (l *Log) batches(ctx context.Context, after int64, mode readMode) iter.Seq2[slot, error] {
	return func(yield func(slot, error) bool) {
		if after < 0 || after == math.MaxInt64 {
			yield(slot{}, failure.Permanent(fmt.Errorf("there is no index %d to read after", after)))
			return
		}
		r := &reader{Log: l, after: after, mode: mode}
		if err := r.run(ctx, func(s slot) bool { return yield(s, nil) }); err != nil {
			yield(slot{}, err)
		}
	}
}

const (
	// listEvery is how often a reader at the end makes sure that the end is still the end.
	listEvery = 30 * time.Second
	// readSweptEvery is how often an idle follower looks whether compaction has passed it.
	readSweptEvery = 3 * time.Second
)

// reader is one call of Entries, Follow or CatchUp.
type reader struct {
	*Log
	mode  readMode
	after int64 // the last index that the caller has

	exists    int64     // a slot of this number has been seen, so all before it were created
	checked   time.Time // when the missing slot at the end was last found to be the end
	sweptRead time.Time // when compaction was last found not to have passed it
}

// run yields batches until the end, or until yield says to stop.
func (r *reader) run(ctx context.Context, yield func(slot) bool) error {
	if r.mode == catchingUp {
		if done, err := r.readOn(ctx, yield); done || err != nil {
			return err
		}
	}
	err := errOvertaken
	for rounds := 0; errors.Is(err, errOvertaken) && rounds < mostRounds; rounds++ {
		before := r.after
		err = r.searchAndRead(ctx, yield)
		if r.after > before {
			rounds = 0
		}
	}
	return err
}

// searchAndRead finds the reader's place, and reads from there. After errOvertaken it can be
// called again.
func (r *reader) searchAndRead(ctx context.Context, yield func(slot) bool) error {
	began := time.Now()
	furthest := r.bookmark.number()
	last, listed, err := r.extent(ctx)
	if err != nil {
		return err
	}
	if last < furthest {
		r.bookmark.forget()
	}
	start, err := r.locate(ctx, r.after+1, last, listed)
	if err != nil {
		return err
	}
	r.exists = last
	r.checked = time.Time{}
	ahead := newReadAhead(ctx, r.Log, start, last)
	defer ahead.stop()

	var previous slot
	for number := start; ; number++ {
		if number == last+1 {
			r.bookmark.noteSearch(began)
			if r.mode != following {
				break
			}
		}
		s, err := r.await(ctx, ahead, number)
		if err != nil {
			return err
		}
		if (!previous.exists() && s.first() > r.after+1) || (previous.exists() && !s.follows(previous)) {
			return r.explainBreak(ctx, number)
		}
		if !r.deliver(s, yield) {
			return nil
		}
		previous = s.withoutEntries()
	}
	if previous.Kind == kindSeal {
		return r.confirmEnd(ctx, last)
	}
	return nil
}

// deliver yields a slot if it has entries that the caller lacks, and reports whether to go on.
func (r *reader) deliver(s slot, yield func(slot) bool) bool {
	if s.Next-1 > r.after {
		r.after = s.Next - 1
		if !yield(s) {
			return false
		}
	}
	r.bookmark.advance(s)
	return true
}

// confirmEnd fails if the seal that a read ended on may be a stray in place of a batch. No slot
// after it has been read, whose chain would have shown that.
func (r *reader) confirmEnd(ctx context.Context, seal int64) error {
	listed, err := r.listMarks(ctx)
	if err == nil && listed.mayHaveFreed(seal) {
		return r.leftBehind(listed)
	}
	return err
}

// await returns the next slot, and waits for it at the end of the log.
func (r *reader) await(ctx context.Context, ahead *readAhead, number int64) (slot, error) {
	for {
		wasCreated := number <= r.exists // as known before this read is sent, if it is a new one
		s, err := ahead.next()
		if err != nil || s.exists() {
			r.checked = time.Time{}
			return s, err
		}
		if wasCreated || time.Since(r.checked) >= listEvery {
			err = r.explainGap(ctx, number, wasCreated)
		} else if time.Since(r.sweptRead) >= readSweptEvery {
			err = r.explainGapIfSwept(ctx, number)
		}
		if err != nil {
			return slot{}, err
		}
		// If a later slot has turned up, a live writer may have made both since our read.
		// So this one is read again, at once, before it is called missing.
		if number > r.exists {
			if err := pace.Sleep(ctx, r.poll); err != nil {
				return slot{}, err
			}
		}
	}
}

// explainGapIfSwept spends a read on learning whether a listing, which costs twelve, is worth it.
func (r *reader) explainGapIfSwept(ctx context.Context, number int64) error {
	r.sweptRead = time.Now()
	swept, err := r.readSwept(ctx)
	if err != nil || swept <= number {
		return err
	}
	return r.explainGap(ctx, number, false)
}

// explainGap fails unless a slot that was not found may be yet to come. It also looks for a
// few later slots, and notes any in r.exists.
func (r *reader) explainGap(ctx context.Context, number int64, wasCreated bool) error {
	listed, err := r.listMarks(ctx)
	switch {
	case err != nil:
		return err
	case listed.mayHaveFreed(number):
		return r.leftBehind(listed)
	case wasCreated:
		return r.corruptSlot(number, "is missing, and is not the end")
	}
	var numbers []int64
	for _, distance := range []int64{1, 2, 3, 8, 64} {
		numbers = append(numbers, number+distance)
	}
	later, _, err := r.readHeaders(ctx, numbers)
	if listed.highest().Slot == number || slices.ContainsFunc(later, slot.exists) {
		r.exists = number
	}
	r.checked = time.Now()
	r.sweptRead = r.checked
	return err
}

// explainBreak returns the error for a slot that does not follow the one before.
func (r *reader) explainBreak(ctx context.Context, number int64) error {
	listed, err := r.listMarks(ctx)
	switch {
	case err != nil:
		return err
	case listed.explainsBreak(number):
		return r.leftBehind(listed)
	}
	return r.corruptSlot(number, fmt.Sprintf("does not follow slot %d, so one of them has been replaced", number-1))
}

// leftBehind is the error when compaction has removed the reader's place. If the caller has
// all that the snapshot stands for, the reader only has to find a new one.
func (r *reader) leftBehind(listed marks) error {
	if through := listed.highest().Through; r.after < through {
		return failure.Permanent(fmt.Errorf("%w: entry %d is gone, and the snapshot stands for those through %d", ErrCompacted, r.after+1, through))
	}
	return errOvertaken
}
