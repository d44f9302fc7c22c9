package commitlog

import (
	"context"
	"sync"

	"github.com/bucketplane/bucketplane/internal/layout"
)

// The bounds of reading ahead. A slot's size is not known before it is read, so the bound on
// bytes goes by the slots just before.
const (
	mostReads = 40
	mostBytes = 28 << 20
)

// readAhead reads consecutive slots side by side, and hands them over in order. It starts with
// one read at a time, and adds one for each slot that it finds.
type readAhead struct {
	log     *Log
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	number   int64 // of the slot to hand over next
	last     int64 // of the last slot that is known; reading past it starts slowly again
	pending  []chan readResult
	reads    int
	slotSize int // a recent maximum, which decays
}

type readResult struct {
	slot slot
	err  error
}

func newReadAhead(ctx context.Context, l *Log, start, last int64) *readAhead {
	a := &readAhead{log: l, number: start, last: last, reads: 1}
	a.ctx, a.cancel = context.WithCancel(ctx)
	return a
}

// next returns the next slot. If that is missing, its number is 0, the reads ahead are dropped, and the next
// call sends a new read for the same slot.
func (a *readAhead) next() (slot, error) {
	if a.number == a.last+1 && len(a.pending) == 0 {
		a.reads = 1
	}
	for len(a.pending) < max(min(a.reads, mostBytes/max(a.slotSize, 1)), 1) {
		number := a.number + int64(len(a.pending))
		if a.number <= a.last && number > a.last {
			break
		}
		result := make(chan readResult, 1)
		a.pending = append(a.pending, result)
		likelySize := a.slotSize
		a.running.Go(func() {
			s, err := a.log.readSlot(a.ctx, number, likelySize)
			result <- readResult{s, err}
		})
	}

	r := <-a.pending[0]
	if !r.slot.exists() {
		a.pending = nil
		a.reads = 1
		return slot{}, r.err
	}
	a.number++
	a.pending = a.pending[1:]
	a.reads = min(a.reads+1, mostReads)
	a.slotSize = max(layout.SizeInLog(r.slot.entries), a.slotSize-a.slotSize/64)
	return r.slot, nil
}

// stop cancels the reads that are under way, and waits for them.
func (a *readAhead) stop() {
	a.cancel()
	a.running.Wait()
}
