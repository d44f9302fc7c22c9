package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// signal wakes those who wait for something to change. The node's lock guards it.
type signal struct{ next chan struct{} }

func (s *signal) announce() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

func (s *signal) channel() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// startGrace is how long a call waits for Run to begin, which is usually in another goroutine.
const startGrace = 5 * time.Second

// await returns nil once happened reports true, which it calls with the node's lock held, at
// first and after each announcement of s. It fails if ctx ends or the node stops. awaited ends
// the phrase "waiting for".
func (n *Node) await(ctx context.Context, s *signal, awaited string, happened func() bool) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var neverStarted <-chan time.Time
	for {
		switch {
		case n.stopped != nil:
			return n.stopped
		case ctx.Err() != nil && !n.running:
			return fmt.Errorf("%w: %w", pace.Ended(ctx), errNotRunning)
		case ctx.Err() != nil:
			return n.gaveUp(ctx, awaited)
		case n.running && happened():
			return nil
		case !n.running && neverStarted == nil:
			neverStarted = time.After(startGrace)
		}

		announced := s.channel()
		n.mu.Unlock()
		graceIsOver := false
		select {
		case <-announced:
		case <-ctx.Done():
		case <-neverStarted:
			graceIsOver = true
		}
		n.mu.Lock()
		if graceIsOver && !n.running {
			return errNotRunning
		}
	}
}

// gaveUp is the error of a call whose context has ended. The caller holds the lock.
func (n *Node) gaveUp(ctx context.Context, awaited string) error {
	if n.lag.trouble != nil {
		return fmt.Errorf("%w while waiting for %s; reading the log has been failing: %s", pace.Ended(ctx), awaited, n.lag.trouble.Error())
	}
	return fmt.Errorf("%w while waiting for %s", pace.Ended(ctx), awaited)
}

// update changes what calls may be waiting for.
func (n *Node) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.announce()
}
