package disk

import (
	"sync"
	"time"
)

// Volume flushes a whole file system in one call.
type Volume interface {
	// Sync makes durable all that was written before the call. It reports any failure to
	// write since the volume was opened.
	Sync() error
	Close() error
}

// A volume's flush also waits for what other programs have written. If that makes so many
// batches in a row take so long, flushing file by file is quicker.
const (
	slowBatch       = 250 * time.Millisecond
	mostSlowBatches = 2
)

// Batches lets many goroutines share one flush of a volume. Whoever asks while a flush is
// under way gets the next one. A nil *Batches flushes nothing in batches.
type Batches struct {
	volume Volume

	mu            sync.Mutex
	running, next *batch
	slowInARow    int
}

type batch struct {
	done chan struct{}
	err  error
}

// OpenBatches returns nil where the file system cannot be flushed as a whole.
func OpenBatches(d FS) *Batches {
	volume, err := d.OpenVolume()
	if err != nil {
		return nil
	}
	return &Batches{volume: volume}
}

// Close must not be called while a flush is under way.
func (b *Batches) Close() {
	if b != nil {
		_ = b.volume.Close() // every flush has had its answer
	}
}

// Flush makes durable all that was written to the volume before the call, or else calls alone,
// which must flush what the caller needs.
func (b *Batches) Flush(alone func() error) error {
	if b == nil {
		return alone()
	}
	b.mu.Lock()
	if b.slowInARow >= mostSlowBatches {
		b.mu.Unlock()
		return alone()
	}
	mine := b.next
	leads := b.next == nil
	before := b.running
	if leads {
		mine = &batch{done: make(chan struct{})}
		b.next = mine
	}
	b.mu.Unlock()

	if leads {
		b.lead(mine, before)
	}
	<-mine.done
	if mine.err != nil {
		return alone() // the failure may be another file's
	}
	return nil
}

func (b *Batches) lead(mine, before *batch) {
	defer close(mine.done)
	if before != nil {
		<-before.done
	}
	b.mu.Lock()
	b.running = mine
	b.next = nil
	b.mu.Unlock()

	start := time.Now()
	if before != nil && before.err != nil { // a failure is reported once, and may concern any file written so far
		mine.err = before.err
	} else {
		mine.err = b.volume.Sync()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.slowInARow++; time.Since(start) < slowBatch {
		b.slowInARow = 0
	}
}
