package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// errTorn means that the machine must be restored before it can take an entry.
var errTorn = errors.New("a restore of the machine was cut short")

// longWait is how long the user's code may hold the node up before the logger is told.
const longWait = 30 * time.Second

// warnIfLong logs a message unless the function that it returns is called soon.
func (n *Node) warnIfLong(message string) (ended func() bool) {
	return time.AfterFunc(longWait, func() { n.logger.Warn(message, "replica", n.name, "after", longWait) }).Stop
}

func (n *Node) awaitAccess(ctx context.Context) error {
	defer n.warnIfLong("still waiting for the machine, which is in a long read or restore; a read must not call the node")()
	if n.access.Acquire(ctx, exclusive) != nil {
		return pace.Ended(ctx)
	}
	return nil
}

// takeMachine waits for exclusive access to a machine that may still be called.
func (n *Node) takeMachine(ctx context.Context) error {
	if err := n.awaitAccess(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.broken != nil {
		n.access.Release(exclusive)
	}
	return n.broken
}

// apply brings the machine up to a committed entry. Entries come from the log and from a leader's
// own appends, each in order, and one that another source has brought already is passed over.
func (n *Node) apply(ctx context.Context, committed commitlog.Entry) error {
	if err := n.takeMachine(ctx); err != nil {
		return err
	}
	defer n.access.Release(exclusive)
	e, undecoded := decodeEntry(committed.Data)

	n.mu.Lock()
	applied := n.applied
	torn := n.torn
	if committed.Index > applied {
		n.lag.beginApplying(e.sentAt)
	}
	n.mu.Unlock()
	switch {
	case torn:
		return errTorn
	case committed.Index <= applied:
		return nil
	case errors.Is(undecoded, errForeign) && committed.Index > 1:
		n.logger.WarnContext(ctx, "skipping an entry that no node wrote", "replica", n.name, "index", committed.Index, "fence", committed.Fence)
	case undecoded != nil:
		return n.breakDown(unusable(fmt.Sprint("entry ", committed.Index), undecoded))
	}

	start := time.Now()
	var result []byte
	var commandDigest digest
	command, complete := n.pieces.add(e)
	if complete {
		if e.is(hasKey) {
			commandDigest = digestOf(command) // before the machine can change it
		}
		err := callMachine(fmt.Sprint("Apply, at entry ", committed.Index), func() (err error) {
			defer n.warnIfLong("the machine's Apply has not returned")()
			result, err = n.machine.Apply(committed.Index, command)
			return err
		})
		if err != nil {
			return n.breakDown(err)
		}
	}
	cost := work{bytes: int64(len(committed.Data)), applying: time.Since(start)}
	if e.is(startsBatch) {
		cost.appends = 1
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	n.applied = committed.Index
	n.advanced.announce()
	n.backlog.since = n.backlog.since.plus(cost)
	n.lag.endApplying(time.Now())
	// A result is copied, since it may be memory that the next command changes.
	if complete && e.is(hasKey) {
		n.keys.add(keyRecord{key: e.key, command: commandDigest, result: bytes.Clone(result)}, n.limits)
	}
	if p, ours := n.sent[e.id]; complete && ours {
		delete(n.sent, e.id)
		p.answer(answer{result: bytes.Clone(result)})
	}
	return nil
}

// unusable is the cause for Run to end at an entry or a snapshot that cannot be read. To pass
// over it would give this machine another state than its writer has.
func unusable(what string, why error) error {
	if errors.Is(why, errForeign) {
		return failure.Permanent(fmt.Errorf("%s of the log: %w, so the log is another program's: give the replica a name of its own", what, why))
	}
	return failure.Permanent(fmt.Errorf("%s of the log: %w", what, why))
}
