package replica

import (
	"context"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/internal/self"
	"github.com/bucketplane/bucketplane/lease"
)

// AwaitLeader returns nil once this node leads, and a [*NotLeaderError] once another is known to.
// A leader that has died is still taken for one until its TTL is over, unless it looks like this
// host before a restart: it had this node's [Options.Address], or, where neither has one, it was
// another process under this host's name.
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

	// These are for the requests that are forwarded to it, and are nil if there can be none.
	answering   context.Context // ends once they are no longer worth waiting for
	giveUp      context.CancelFunc
	unreachable *sync.Once // so that its failures are logged once
}

// replaceHolder is called with the lock held. The holder before gets a TTL to finish its answers.
func (n *Node) replaceHolder(next holder) {
	if n.holder.giveUp != nil {
		time.AfterFunc(n.options.TTL, n.holder.giveUp)
	}
	if next.address != "" {
		next.answering, next.giveUp = context.WithCancel(context.Background())
		next.unreachable = new(sync.Once)
	}
	n.holder = next
}

// looksLikeUs reports whether a holder may be this host before a restart.
func (n *Node) looksLikeUs(status lease.Status) bool {
	if status.Address != "" || n.options.Address != "" {
		return status.Address == n.options.Address
	}
	us := self.Identify()
	return status.Hostname == us.Hostname && status.PID != us.PID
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
		n.replaceHolder(holder{})
		return
	}
	if status.Fence == n.holder.fence {
		return // it has been noted already, or is a hold of our own that was lost
	}
	namesake := n.looksLikeUs(status)
	n.replaceHolder(holder{fence: status.Fence, known: !namesake, address: status.Address})
	if namesake {
		time.AfterFunc(2*max(status.TTL, n.options.TTL), func() { n.noteNamesake(status.Fence) })
	}
}

// noteNamesake is called when a holder that looks like us would have run out, had it been this
// host before a restart.
func (n *Node) noteNamesake(fence int64) {
	alive := false
	n.update(func() {
		alive = n.holder.fence == fence && n.stopped == nil
		n.holder.known = n.holder.known || alive
	})
	if alive {
		n.logger.Warn("the leader could not be told from this node by its address: give each host its own", "replica", n.name, "address", n.options.Address)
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
