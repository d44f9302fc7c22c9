package replica

import (
	"context"
	"errors"
	"time"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Read calls read once the machine has every command that was committed before this call, on any
// host, and returns read's error as it is. It is linearizable, and no clock plays a part. It takes
// one round trip on the leader and two on a follower, which concurrent calls share. It waits out a
// bucket that is failing, until ctx ends.
//
// The machine does not change while read runs, but other reads may run beside it. So read must
// only look, must be brief, and must not call the node.
func (n *Node) Read(ctx context.Context, read func() error) error {
	if err := n.becomeCurrent(ctx); err != nil {
		return n.describe("read", err)
	}
	return n.ReadStale(ctx, read)
}

// ReadStale is [Node.Read] of this host's machine as it is, with no request. A follower is
// usually up to 2 s behind, and one that is cut off from the bucket is behind without bound. It waits
// until the node is ready, and never sees an older state than an earlier call on this node has.
func (n *Node) ReadStale(ctx context.Context, read func() error) error {
	if read == nil {
		return n.describe("read", errors.New("the function is nil"))
	}
	if err := n.shareMachine(ctx); err != nil {
		return n.describe("read", err)
	}
	defer n.access.Release(1)
	return read()
}

// shareMachine waits for a reader's access to a machine that is whole.
func (n *Node) shareMachine(ctx context.Context) error {
	whole := func() bool { return n.ready && !n.torn }
	for {
		if err := n.await(ctx, &n.changed, "the state to be loaded", whole); err != nil {
			return err
		}
		if n.access.Acquire(ctx, 1) != nil {
			return pace.Ended(ctx)
		}
		n.mu.Lock()
		usable := whole() && n.stopped == nil
		n.mu.Unlock()
		if usable {
			return nil
		}
		n.access.Release(1)
	}
}

// becomeCurrent returns once the machine has all that was committed before the call.
func (n *Node) becomeCurrent(ctx context.Context) (err error) {
	ctx, end := telemetry.Span(ctx, "replica.read")
	defer func() { end(err) }()
	var t *term
	err = n.await(ctx, &n.changed, "the state to be loaded", func() bool {
		t = n.term
		return n.ready
	})
	if err != nil {
		return err
	}

	if t != nil {
		switch err := t.writer.Confirm(ctx); {
		case err == nil:
			last := t.writer.Last()
			return n.await(ctx, &n.advanced, "committed commands to be applied", func() bool { return n.applied >= last })
		case errors.Is(err, commitlog.ErrFenced):
			t.end(err)
		}
	}

	var round int64
	n.update(func() { round = n.catchUps.want() })
	return n.await(ctx, &n.changed, "the bucket", func() bool { return n.catchUps.succeeded >= round })
}

// catchUps numbers the rounds of reading the log that current reads share.
type catchUps struct{ wanted, begun, succeeded int64 }

// want asks for a round, and returns its number. One that has begun already will not do, since its
// requests may be older than a commit that the reader must see.
func (c *catchUps) want() int64 {
	c.wanted = c.begun + 1
	return c.wanted
}

// serveCatchUps runs the rounds that are wanted, one at a time.
func (n *Node) serveCatchUps(ctx context.Context) error {
	retries := retrier{node: n, task: "catch up for a read"}
	for {
		var round int64
		err := n.await(ctx, &n.changed, "a read", func() bool {
			if n.catchUps.succeeded >= n.catchUps.wanted {
				return false
			}
			n.catchUps.begun++
			round = n.catchUps.begun
			return true
		})
		if err != nil {
			return err
		}
		if err := n.applyFrom(ctx, n.log.CatchUp); err != nil {
			n.update(func() { n.lag.noteTrouble(time.Now(), err) })
			if err := retries.waitOut(ctx, err); err != nil {
				return err
			}
			continue
		}
		n.update(func() {
			n.catchUps.succeeded = round
			n.lag.noteCaughtUp()
		})
	}
}
