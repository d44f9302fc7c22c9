package replica

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// compactionPauses lie between snapshots that fail, each of which may have cost a large upload.
var compactionPauses = pace.Backoff{First: time.Second, Most: 10 * time.Minute}

// compactionRetry is guarded by the node's lock.
type compactionRetry struct {
	failures  int
	notBefore time.Time
}

// takenSnapshot is the state at one entry, not yet stored.
type takenSnapshot struct {
	through int64
	keys    []keyRecord
	state   io.Reader
	covers  work
}

// compactIfDue takes a snapshot, and stores it in the background until ctx ends.
func (t *term) compactIfDue(ctx context.Context) {
	n := t.node
	n.mu.Lock()
	due := !n.compacting && n.backlog.snapshotIsDue(n.limits) && !time.Now().Before(t.compaction.notBefore)
	n.mu.Unlock()
	if !due {
		return
	}
	snapshot, taken := t.takeSnapshot(ctx)
	if !taken {
		return
	}
	t.compactions.Go(func() {
		start := time.Now()
		size, err := t.store(ctx, snapshot)
		n.update(func() {
			n.compacting = false
			if err == nil {
				t.compaction = compactionRetry{}
				n.backlog = backlog{since: n.backlog.since.minus(snapshot.covers), snapshotSize: size, snapshotTook: time.Since(start)}
			} else {
				t.compaction.notBefore = time.Now().Add(compactionPauses.Delay(t.compaction.failures))
				t.compaction.failures++
			}
		})
		t.reportCompaction(ctx, err)
	})
}

func (t *term) takeSnapshot(ctx context.Context) (snapshot takenSnapshot, taken bool) {
	n := t.node
	if n.takeMachine(ctx) != nil {
		return takenSnapshot{}, false
	}
	defer n.access.Release(exclusive)
	n.mu.Lock()
	snapshot = takenSnapshot{through: n.applied, keys: n.keys.copyRecords(), covers: n.backlog.since}
	torn := n.torn
	n.mu.Unlock()
	// A snapshot inside a command would lose its first pieces. And a machine that is ahead of the
	// writer has read a successor's entries.
	if torn || n.pieces.unfinished() || snapshot.through != t.writer.Last() {
		return takenSnapshot{}, false
	}

	err := callMachine("Snapshot", func() (err error) {
		defer n.warnIfLong("the machine's Snapshot has not returned")()
		snapshot.state, err = n.machine.Snapshot()
		if err == nil && snapshot.state == nil {
			err = errors.New("it returned no stream")
		}
		return err
	})
	if err != nil {
		_ = n.breakDown(err) // which ends the term too
		return takenSnapshot{}, false
	}
	n.update(func() { n.compacting = true })
	return snapshot, true
}

// store returns the size of the snapshot.
func (t *term) store(ctx context.Context, snapshot takenSnapshot) (int64, error) {
	state := t.node.pump(ctx, snapshot.state)
	whole := &watchedReader{reader: io.MultiReader(bytes.NewReader(encodeSnapshotHead(snapshot.keys)), state)}
	err := t.writer.CompactFrom(ctx, snapshot.through, whole)
	t.node.fail(ctx, state.finish())
	return whole.size, err
}

func (t *term) reportCompaction(ctx context.Context, err error) {
	n := t.node
	if err != nil && ctx.Err() != nil {
		return // it was abandoned
	}
	telemetry.ReplicaCompacted(ctx, err)
	switch {
	case errors.Is(err, commitlog.ErrCorrupt) || errors.Is(err, controlplane.ErrAccessDenied):
		n.fail(ctx, err)
	case err != nil:
		n.logger.WarnContext(ctx, "could not store a snapshot, so the log grows until a later one succeeds", "replica", n.name, "error", err.Error())
	}
}
