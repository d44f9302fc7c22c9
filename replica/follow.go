package replica

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/bucketplane/bucketplane/commitlog"
)

// logReader is one of the log's ways to read: Entries, CatchUp or Follow.
type logReader func(ctx context.Context, after int64) iter.Seq2[commitlog.Entry, error]

// follow makes the node ready, and then applies the log's entries whenever it does not lead.
func (n *Node) follow(ctx context.Context) error {
	retries := retrier{node: n, task: "follow the log"}
	for {
		var err error
		if n.Status().Ready {
			err = n.followUntilLeading(ctx)
		} else {
			err = n.becomeReady(ctx)
		}
		if err != nil {
			n.update(func() { n.lag.noteTrouble(time.Now(), err) })
			if err := retries.waitOut(ctx, err); err != nil {
				return err
			}
			// Following does not tell when it works again, since the log may be idle.
			if n.Status().Ready && n.applyFrom(ctx, n.log.CatchUp) == nil {
				n.update(n.lag.noteCaughtUp)
			}
		}
	}
}

func (n *Node) becomeReady(ctx context.Context) error {
	status, err := n.log.Inspect(ctx) // which refuses a log that only looks empty
	if err == nil && status.SnapshotIndex > 0 {
		err = n.restore(ctx)
	}
	if err == nil && status.Last > 0 {
		err = n.applyFrom(ctx, n.log.Entries)
	}
	if err != nil && !errors.Is(err, errTorn) && !errors.Is(err, commitlog.ErrCompacted) {
		return err
	}
	if err == nil {
		n.update(func() {
			n.ready = true
			n.lag.noteCaughtUp()
		})
		n.logger.InfoContext(ctx, "ready", "replica", n.name, "applied", n.Status().Applied)
	}
	return nil
}

// followUntilLeading returns nil when this node begins to lead, and so has each entry already.
func (n *Node) followUntilLeading(ctx context.Context) error {
	if err := n.await(ctx, &n.changed, "the end of a term", func() bool { return n.term == nil }); err != nil {
		return err
	}
	following, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		if n.await(following, &n.changed, "a term", func() bool { return n.term != nil }) == nil {
			stop()
		}
	}()
	err := n.applyFrom(following, n.log.Follow)
	if following.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

// applyFrom applies all that read yields. It restores the snapshot if the log has left it behind.
func (n *Node) applyFrom(ctx context.Context, read logReader) error {
	err := n.applyEach(ctx, read)
	for errors.Is(err, commitlog.ErrCompacted) || errors.Is(err, errTorn) {
		if err = n.restore(ctx); err == nil {
			err = n.applyEach(ctx, read)
		}
	}
	return err
}

func (n *Node) applyEach(ctx context.Context, read logReader) error {
	for entry, err := range read(ctx, n.Status().Applied) {
		if err == nil {
			err = n.apply(ctx, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
