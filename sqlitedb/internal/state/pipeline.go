package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/replica"
)

// Limits are the sizes of a database's commands. Only tests use any but [UsualLimits].
type Limits struct {
	// Command is the largest command, in bytes.
	Command int
	// Merged is how many blocks several transactions may change in one command.
	Merged int
	// Staged is how many blocks of an import each of its commands holds.
	Staged int
}

// UsualLimits keep merged transactions and an import's commands far below the largest command.
var UsualLimits = Limits{Command: layout.MaxCommand, Merged: 4096, Staged: 960}

// Pipeline runs one write transaction at a time, each on top of those that are still on their
// way to the bucket. One command is in flight, and the transactions that end meanwhile share the next.
type Pipeline struct {
	node    *replica.Node
	machine *Machine
	limits  Limits
	turn    chan struct{} // holds a token while a transaction runs

	mu      sync.Mutex
	queue   []*group // each on top of the one before; the first may be in flight
	sending bool
	closed  bool
	senders sync.WaitGroup
}

// NewPipeline returns the pipeline of a node, and of that node's machine.
func NewPipeline(node *replica.Node, machine *Machine, limits Limits) *Pipeline {
	return &Pipeline{node: node, machine: machine, limits: limits, turn: make(chan struct{}, 1)}
}

// Close takes no more transactions, and returns once nothing is being sent, which is soon after
// the node has stopped.
func (p *Pipeline) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.senders.Wait()
}

// group is the transactions that share a command.
type group struct {
	base, result State
	foreign      int64 // the machine's count when its transactions began
	blocks       int   // at most this many have changed
	sent         bool  // so nothing more can be merged into it

	done chan struct{} // closed once err is set
	err  error
}

// The failures of a transaction that is certainly not committed, and may be run again.
var (
	// ErrBusy means that another transaction has kept the turn for too long.
	ErrBusy = errors.New("another write transaction on this host has been open for a minute; if it is the caller's own, use that one")

	errOvertaken = fmt.Errorf("%w: another host has written to the database meanwhile, so the transaction was not committed: run it again", controlplane.ErrConflict)
)

const longestWaitForTurn = time.Minute

// Begin waits for the turn, and for this node to lead. The transaction must be ended.
func (p *Pipeline) Begin(ctx context.Context) (*Transaction, error) {
	// Those who wait for a leader do so without the turn, whose wait has a bound of its own.
	if err := p.node.AwaitLeader(ctx); err != nil {
		return nil, err
	}
	if err := p.takeTurn(ctx); err != nil {
		return nil, err
	}
	if err := p.node.AwaitLeader(ctx); err != nil {
		<-p.turn
		return nil, err
	}
	t := p.onNewestState()
	if t.below == nil || t.below.foreign == t.foreign {
		return t, nil
	}
	// Another host has written since those on their way began, so their state leads nowhere. It may
	// also have the committed state's schema counter and another schema, which SQLite takes for damage.
	select {
	case <-t.below.done:
		t.Base.Release()
		return p.onNewestState(), nil
	case <-ctx.Done():
		t.Abandon()
		return nil, pace.Ended(ctx)
	}
}

// onNewestState returns a transaction for the caller, who has the turn.
func (p *Pipeline) onNewestState() *Transaction {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &Transaction{pipeline: p}
	t.Base, t.foreign = p.machine.committedAndForeign()
	if len(p.queue) > 0 {
		t.Base.Release()
		t.below = p.queue[len(p.queue)-1]
		t.Base = t.below.result.Copy()
	}
	return t
}

func (p *Pipeline) takeTurn(ctx context.Context) error {
	select {
	case p.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return pace.Ended(ctx)
	case <-time.After(longestWaitForTurn):
		return ErrBusy
	}
}

// enqueue takes over the state that a transaction has left, and returns its group.
func (p *Pipeline) enqueue(t *Transaction, result State) (*group, error) {
	blocks := len(result.File.ChangedSince(t.Base.File))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		result.Release()
		return nil, replica.ErrStopped
	}
	if t.below != nil && t.below.err != nil {
		result.Release()
		return nil, onTopOf(t.below.err)
	}
	if last := t.below; last != nil && !last.sent && last.blocks+blocks <= p.limits.Merged {
		last.result.Release()
		last.result = result
		last.blocks += blocks
		return last, nil
	}
	g := &group{base: t.Base.Copy(), result: result, foreign: t.foreign, blocks: blocks, done: make(chan struct{})}
	p.queue = append(p.queue, g)
	if !p.sending {
		p.sending = true
		p.senders.Go(p.sendQueue)
	}
	return g, nil
}

func (p *Pipeline) sendQueue() {
	for g := p.next(); g != nil; g = p.next() {
		p.conclude(p.send(g))
	}
}

func (p *Pipeline) next() *group {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == 0 {
		p.sending = false
		return nil
	}
	p.queue[0].sent = true
	return p.queue[0]
}

func (p *Pipeline) send(g *group) error {
	base, result := g.base.File, g.result.File
	header := commandHeader{Kind: kindChange, Base: g.base.ID, Result: g.result.ID, From: base.Size(), Size: result.Size()}
	command, err := encodeCommand(header, result.ChangedSince(base), between(base, result), p.limits.Command)
	if err != nil {
		return err
	}
	p.machine.expect(g.result.Copy())
	defer p.machine.expect(State{})
	// No one caller's context may end what many share. The node's end does.
	return p.propose(context.Background(), command)
}

func (p *Pipeline) propose(ctx context.Context, command []byte) error {
	result, err := p.node.Propose(ctx, command)
	if err == nil && len(result) > 0 {
		return errOvertaken
	}
	return err
}

// conclude answers the group that was in flight. If that has failed, so have all on top of it.
func (p *Pipeline) conclude(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue[0].finish(err)
	p.queue = p.queue[1:]
	if err == nil {
		return
	}
	for _, g := range p.queue {
		g.finish(onTopOf(err))
	}
	p.queue = nil
}

func (g *group) finish(err error) {
	g.base.Release()
	g.result.Release()
	g.err = err
	close(g.done)
}

// onTopOf is the failure of a transaction that was never sent, since the one below it has failed.
// It is neither in doubt nor too large, whatever that one was.
func onTopOf(below error) error {
	if errors.Is(below, controlplane.ErrOutcomeUnknown) || errors.Is(below, controlplane.ErrTooLarge) {
		return fmt.Errorf("%w: the transaction was not committed, since it ran on top of one that failed: run it again", controlplane.ErrConflict)
	}
	return below
}
