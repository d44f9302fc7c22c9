package replica

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// term is the time for which a node takes commands through one writer.
type term struct {
	node   *Node
	writer *commitlog.Writer
	fence  int64
	// end makes the term take no more commands.
	end context.CancelCauseFunc

	queue  []*proposal   // guarded by the node's lock
	queued chan struct{} // holds a token if the queue may have grown

	// The rest belongs to the goroutine that serves the term.
	lastID      commandID
	compactions sync.WaitGroup
	compaction  compactionRetry
}

// serveTerm takes commands until holding ends or an append fails, and returns why it has ended.
// The machine has all of the log so far.
func (n *Node) serveTerm(holding, finishing context.Context, writer *commitlog.Writer, fence int64) error {
	taking, end := context.WithCancelCause(holding)
	defer end(nil)
	var nonce [8]byte
	_, _ = rand.Read(nonce[:]) // it cannot fail
	t := &term{node: n, writer: writer, fence: fence, end: end, queued: make(chan struct{}, 1), lastID: commandID{Nonce: binary.BigEndian.Uint64(nonce[:])}}

	err := t.serve(taking, finishing)
	end(err)
	n.update(func() {
		t.withdraw()
		for _, p := range t.queue {
			p.answer(answer{err: errNotTaken})
		}
		t.queue = nil
	})
	t.compactions.Wait()
	_ = writer.Close(finishing) // nothing is lost without it
	return err
}

// withdraw makes proposals wait for the next leader. The caller holds the node's lock.
func (t *term) withdraw() {
	if t.node.term == t {
		t.node.term = nil
	}
}

// enqueue is called with the node's lock held.
func (t *term) enqueue(p *proposal) {
	t.queue = append(t.queue, p)
	select {
	case t.queued <- struct{}{}:
	default:
	}
}

// serve sends one batch at a time, and applies each before it decides on the next.
func (t *term) serve(taking, finishing context.Context) error {
	n := t.node
	if err := t.endUnfinishedCommand(taking, finishing); err != nil {
		return err
	}
	t.compactIfDue(taking)
	n.update(func() {
		n.term = t
		n.lag.noteCaughtUp()
	})
	// An append may hang for longer than the lease lasts, and the node must follow meanwhile.
	defer context.AfterFunc(taking, func() { n.update(t.withdraw) })()
	defer telemetry.ReplicaLeads(taking)()
	n.logger.InfoContext(taking, "leading", "fence", t.fence, "replica", n.name, "applied", n.Status().Applied)

	for {
		appends := t.takeBatch()
		for _, entries := range appends {
			if err := t.commit(finishing, entries); err != nil {
				return err
			}
			t.compactIfDue(taking)
		}
		if len(appends) > 0 {
			continue
		}
		select {
		case <-t.queued:
		case <-taking.Done():
			n.logger.InfoContext(finishing, "no longer leading", "replica", n.name, "cause", context.Cause(taking).Error())
			return pace.Ended(taking)
		}
	}
}

// endUnfinishedCommand lets every host drop the pieces that an earlier leader has left, and so
// lets a snapshot be taken.
func (t *term) endUnfinishedCommand(taking, finishing context.Context) error {
	if err := t.node.takeMachine(taking); err != nil {
		return err
	}
	unfinished := t.node.pieces.unfinished()
	t.node.access.Release(exclusive)
	if !unfinished {
		return nil
	}
	return t.commit(finishing, []entry{{id: t.lastID}})
}

// takeBatch returns the entries of the next appends, and notes their proposals as sent. There
// are none only if the queue is now empty.
func (t *term) takeBatch() (appends [][]entry) {
	n := t.node
	n.mu.Lock()
	defer n.mu.Unlock()
	b := nextBatch(t.queue, &n.keys, n.limits)
	t.queue = b.wait
	for p, a := range b.answered {
		p.answer(a)
	}
	var shared []entry
	for _, p := range b.send {
		t.lastID.Sequence++
		n.sent[t.lastID] = p
		pieces := piecesOf(t.lastID, p.key, p.command, n.limits.piece)
		last := len(pieces) - 1
		for i := range last {
			appends = append(appends, pieces[i:i+1])
		}
		shared = append(shared, pieces[last])
	}
	if len(shared) > 0 {
		appends = append(appends, shared)
	}
	return appends
}

// commit makes one append, and applies its entries.
func (t *term) commit(ctx context.Context, entries []entry) error {
	entries[0].flags |= startsBatch
	now := time.Now().UnixMilli()
	encoded := make([][]byte, len(entries))
	for i, e := range entries {
		e.sentAt = now
		encoded[i] = e.encode()
	}
	last, err := t.writer.Append(ctx, encoded...)
	if err != nil {
		return err
	}
	first := last - int64(len(encoded)) + 1
	for i, data := range encoded {
		if err := t.node.apply(ctx, commitlog.Entry{Index: first + int64(i), Data: data}); err != nil {
			return err
		}
	}
	return nil
}
