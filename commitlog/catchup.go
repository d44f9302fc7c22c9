package commitlog

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"
)

// CatchUp is [Log.Entries] for a reader that is nearly up to date. It reads on from the
// furthest slot that this handle has read, so that finding nothing new takes two round trips:
// a read and a listing. When that will not do, it searches as Entries does.
//
// Like [Log.Follow], it may take 30 s to notice that a slot has been lost from the bucket.
func (l *Log) CatchUp(ctx context.Context, after int64) iter.Seq2[Entry, error] {
	return l.entries(ctx, after, catchingUp)
}

// mostReadOn is how many slots CatchUp reads before it searches for the end, which a fast
// writer could keep it from reaching.
const mostReadOn = 64

// readOn yields the batches after the handle's bookmark. done is false if it takes a search to
// go on, or to be sure that there is nothing more.
func (r *reader) readOn(ctx context.Context, yield func(slot) bool) (done bool, err error) {
	previous, usable := r.bookmark.startFor(r.after)
	if !usable {
		return false, nil
	}
	ahead := newReadAhead(ctx, r.Log, previous.Number+1, previous.Number)
	defer ahead.stop()
	for range mostReadOn {
		s, err := ahead.next()
		if errors.Is(err, ErrCorrupt) {
			return false, nil // the caller may not need this slot
		}
		if err != nil {
			return false, err
		}
		if !s.exists() {
			// Marks that were listed any earlier could miss the compaction that freed this name.
			listed, err := r.listMarks(ctx)
			return !listed.mayHaveFreed(previous.Number), err
		}
		if !s.follows(previous) {
			return false, nil
		}
		if !r.deliver(s, yield) {
			return true, nil
		}
		previous = s.withoutEntries()
	}
	return false, nil
}

// bookmark is how far a handle has read. The zero value is ready for use.
type bookmark struct {
	mu       sync.Mutex
	furthest slot
	searched time.Time // when the last search began whose read reached the end
}

// startFor returns the slot from which a reader can read on, if it has the entries through after.
func (b *bookmark) startFor(after int64) (s slot, usable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s = b.furthest
	if !s.exists() {
		s = beforeFirst
	}
	return s, after >= s.Next-1 && time.Since(b.searched) < listEvery
}

func (b *bookmark) advance(s slot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.Number >= b.furthest.Number {
		b.furthest = s.withoutEntries()
	}
}

func (b *bookmark) noteSearch(began time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.searched = began
}

func (b *bookmark) number() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.furthest.Number
}

// forget drops a place that the log no longer has, since it was deleted and made again.
func (b *bookmark) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.furthest = slot{}
	b.searched = time.Time{}
}
