package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/lease"
)

// campaign takes the lease whenever it can, and leads under it, until stopping ends. It begins
// only once the node is ready, so that a host which is still loading keeps nobody from leading, and
// so that another program's log is never opened.
func (n *Node) campaign(stopping, finishing context.Context) error {
	if n.options.ReadOnly {
		return n.watchHolder(stopping)
	}
	if err := n.await(stopping, &n.changed, "the state to be loaded", func() bool { return n.ready }); err != nil {
		return err
	}
	return n.lease.Serve(stopping, func(holding context.Context, hold *lease.Hold) error {
		n.update(func() { n.replaceHolder(holder{fence: hold.Fence()}) })
		// Not even a machine that hangs may keep the lease from the others once the node has stopped.
		keeping, giveUp := context.WithCancel(finishing)
		defer giveUp()
		defer releaseAtEnd(keeping, hold)()
		l := &leadership{Node: n, fence: hold.Fence(), giveUpLease: giveUp, retries: retrier{node: n, task: "open the log"}}
		n.fail(finishing, l.run(holding, finishing))
		return nil
	})
}

// releaseAtEnd releases a hold when ctx ends. stop prevents that, or waits for it.
func releaseAtEnd(ctx context.Context, hold *lease.Hold) (stop func()) {
	released := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		defer close(released)
		_ = hold.Release(ctx) // Serve tries again, and reports a failure
	})
	return func() {
		if !prevent() {
			<-released
		}
	}
}

// leadership is one hold of the lease. It has a term for each time that it opens the log.
type leadership struct {
	*Node
	fence       int64
	giveUpLease func()
	retries     retrier
	// failure is why the last term ended. It explains the commands that turn out not to be committed.
	failure error
}

// run leads until holding ends, or a successor has opened the log. It goes on beyond that, within
// finishing, for as long as the fate of a command is open. Its error ends the node.
func (l *leadership) run(holding, finishing context.Context) error {
	failingSince := time.Now()
	for holding.Err() == nil || l.hasSent() {
		ctx := holding
		if l.hasSent() {
			ctx = finishing
		}
		writer, err := l.openAndSettle(ctx)
		switch {
		case err == nil:
			l.failure = l.serveTerm(holding, finishing, writer, l.fence)
			failingSince = time.Now()
			if holding.Err() == nil {
				_ = l.retries.pause(holding) // the loop sees its end
			}
		case errors.Is(err, commitlog.ErrFenced) || finishing.Err() != nil:
			return nil
		case ctx.Err() == nil:
			if time.Since(failingSince) > l.options.TTL {
				l.giveUpLease() // another host may fare better
			}
			if err := l.retries.waitOut(ctx, err); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
	return nil
}

func (l *leadership) hasSent() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.sent) > 0
}

// openAndSettle opens the log, and only then reads it to its end, which answers each proposal that
// is in it. Any other that was sent can never be committed now, since a seal has taken the place
// of its batch: ours, or that of the successor who has fenced us.
func (l *leadership) openAndSettle(ctx context.Context) (*commitlog.Writer, error) {
	appliedBefore := l.Status().Applied
	writer, opening := l.log.Open(ctx, l.fence)
	var err error
	switch {
	case opening == nil:
		err = l.catchUpTo(ctx, writer.Last(), appliedBefore)
	case errors.Is(opening, commitlog.ErrFenced) && l.hasSent():
		err = l.applyFrom(ctx, l.log.Entries)
	default:
		return nil, opening
	}
	if err != nil {
		if writer != nil {
			_ = writer.Close(ctx) // nothing is lost without it
		}
		return nil, err
	}
	if l.failure != nil {
		l.update(func() { l.answerSent(answer{err: notCommittedError{l.failure.Error()}}) })
	}
	return writer, opening
}

func (l *leadership) catchUpTo(ctx context.Context, last, appliedBefore int64) error {
	if last < appliedBefore {
		return failure.Permanent(fmt.Errorf("%w: the log ends at entry %d, and this node has applied entry %d: its records have been deleted",
			commitlog.ErrCorrupt, last, appliedBefore))
	}
	// CatchUp is the quicker, but only Entries finds out at once that a slot is missing.
	for _, read := range []logReader{l.log.CatchUp, l.log.Entries} {
		if l.Status().Applied >= last {
			return nil
		}
		if err := l.applyFrom(ctx, read); err != nil {
			return err
		}
	}
	if l.Status().Applied < last {
		return fmt.Errorf("the log could not be read up to its last entry, %d", last)
	}
	return nil
}
