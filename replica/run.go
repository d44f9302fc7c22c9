package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// Run follows the log, campaigns for the lease, leads while it holds that, and takes snapshots.
// A node is run once. The other calls wait a few seconds for Run to begin, and give
// [ErrStopped] once it ends.
//
// When ctx ends, a leader finishes the commands that it has taken, abandons a snapshot, closes
// the log and releases the lease, so that another node takes over at once. Run returns within one
// TTL, with an error that matches ctx's, unless it must wait for a method of the machine or a read.
//
// Failures that may pass are waited out, and [Options.Logger] is told. Any other ends Run, and is
// its error: a damaged log, one that another program or a newer version wrote, denied access, or
// a failure of the machine. The machine is not called after Run has returned.
func (n *Node) Run(ctx context.Context) error {
	stopping, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// finishing is for the work that is worth finishing. It leaves half a TTL for the release.
	finishing, abort := pace.Outlast(stopping, n.options.TTL/2)
	defer abort()

	var failure error // the first, if one has ended the run; guarded by the node's lock
	err := n.begin(func(cause error) {
		if failure == nil {
			failure = cause
		}
		stop(cause)
		abort()
	})
	if err != nil {
		return n.describe("run", err)
	}

	var tasks sync.WaitGroup
	tasks.Go(func() { n.fail(stopping, n.follow(stopping)) })
	tasks.Go(func() { n.fail(stopping, n.serveCatchUps(stopping)) })
	tasks.Go(func() { n.report(stopping) })
	campaigned := make(chan struct{})
	go func() {
		defer close(campaigned)
		n.fail(stopping, n.campaign(stopping, finishing))
	}()

	<-stopping.Done()
	n.update(func() { n.refuseCalls(pace.Ended(stopping)) })
	select {
	case <-campaigned:
	case <-time.After(n.options.TTL): // the release hangs, and the lease has run out anyway
	}
	tasks.Wait()
	n.end()

	n.mu.Lock()
	defer n.mu.Unlock()
	return n.describe("run", errors.Join(failure, pace.Ended(ctx)))
}

func (n *Node) begin(stop func(cause error)) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running {
		return errors.New("it has been run before: make a new node, with an empty machine")
	}
	n.running = true
	n.stop = stop
	n.lag.start(time.Now())
	n.changed.announce()
	return nil
}

// fail ends Run because of an error, unless the end of ctx is what has caused that.
func (n *Node) fail(ctx context.Context, cause error) {
	if cause != nil && ctx.Err() == nil {
		n.update(func() {
			n.refuseCalls(cause)
			n.stop(cause)
		})
	}
}

// breakDown ends Run because the machine has failed, or has met what it cannot apply. The caller
// has exclusive access, so nobody sees the state that was left.
func (n *Node) breakDown(cause error) error {
	n.update(func() {
		n.broken = cause
		n.refuseCalls(cause)
		n.stop(cause)
	})
	return cause
}

// refuseCalls makes every call fail from now on. The caller holds the lock.
func (n *Node) refuseCalls(cause error) {
	if n.stopped == nil {
		n.stopped = fmt.Errorf("%w: %w", ErrStopped, cause)
	}
	n.advanced.announce()
}

// end lets go of the machine, once the reads under way have, and answers those who still wait.
func (n *Node) end() {
	_ = n.awaitAccess(context.Background()) // it fails only if the context ends
	defer n.access.Release(exclusive)
	n.update(func() {
		n.broken = n.stopped
		n.answerSent(unknownOutcome(n.stopped))
	})
	n.transports.pooled.CloseIdleConnections()
}

// outagePauses lie between the tries at something that keeps failing.
var outagePauses = pace.Backoff{First: 100 * time.Millisecond, Most: 5 * time.Second}

// retrier waits out one task's failures.
type retrier struct {
	node     *Node
	task     string // what could not be done
	failures int
	last     time.Time
}

// waitOut pauses after a failure that may pass, and otherwise returns it.
func (r *retrier) waitOut(ctx context.Context, err error) error {
	if ctx.Err() != nil || !mayPass(err) {
		return err
	}
	r.node.logger.WarnContext(ctx, "could not "+r.task+"; trying again", "replica", r.node.name, "error", err.Error())
	return r.pause(ctx)
}

// pause waits for longer each time, unless the last failure was long ago.
func (r *retrier) pause(ctx context.Context) error {
	if time.Since(r.last) > 6*outagePauses.Most {
		r.failures = 0
	}
	r.failures++
	r.last = time.Now()
	return pace.Sleep(ctx, outagePauses.Delay(r.failures-1))
}
