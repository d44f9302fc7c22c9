package replica

import (
	"context"
	"time"

	"github.com/bucketplane/bucketplane/lease"
)

// AwaitLeader returns nil once this node leads, and a [*NotLeaderError] once another is known to.
// A leader that has died is still taken for one until its TTL is over, unless it had this node's
// own [Options.Address], as it does after a restart.
func (n *Node) AwaitLeader(ctx context.Context) error {
	var refusal error
	err := n.await(ctx, &n.changed, "a leader", func() bool {
		if n.term == nil && n.holder.known {
			refusal = n.notLeader()
		}
		return n.term != nil || refusal != nil
	})
	if err != nil {
		return n.describe("await the leader of", err)
	}
	return refusal
}

// holder is what a node knows of who holds the lease. It is only advice.
type holder struct {
	fence   int64
	known   bool // it is another node
	address string
}

// notLeader is called with the lock held.
func (n *Node) notLeader() error {
	if !n.holder.known {
		return &NotLeaderError{}
	}
	return &NotLeaderError{Address: n.holder.address}
}

// noteHolder is told of each holder that this node waits for, or watches.
func (n *Node) noteHolder(status lease.Status) {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.changed.announce()
	if status.State != lease.Held {
		n.holder = holder{}
		return
	}
	if status.Fence == n.holder.fence {
		return // it has been noted already, or is a hold of our own that was lost
	}
	isOurAddress := status.Address != "" && status.Address == n.options.Address
	n.holder = holder{fence: status.Fence, known: !isOurAddress, address: status.Address}
	if isOurAddress {
		time.AfterFunc(2*max(status.TTL, n.options.TTL), func() { n.noteNamesake(status.Fence) })
	}
}

// noteNamesake is called when a holder with our own address would have run out, had it been this
// host before a restart.
func (n *Node) noteNamesake(fence int64) {
	alive := false
	n.update(func() {
		alive = n.holder.fence == fence && n.stopped == nil
		n.holder.known = n.holder.known || alive
	})
	if alive {
		n.logger.Warn("the leader seems to have the same address as this node: give each host its own", "replica", n.name, "address", n.options.Address)
	}
}

// watchHolder is how a node that never campaigns learns who leads.
func (n *Node) watchHolder(ctx context.Context) error {
	retries := retrier{node: n, task: "watch the lease"}
	for {
		for status, err := range n.lease.Watch(ctx) {
			if err == nil {
				n.noteHolder(status)
			} else if err := retries.waitOut(ctx, err); err != nil {
				return err
			}
		}
	}
}
