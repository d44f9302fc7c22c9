package replica

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Propose commits a command, and returns the result of applying it to this host's machine.
// Concurrent calls share a request. It does not keep the slice. A command of over 256 MiB gives
// [controlplane.ErrTooLarge].
//
// It waits while there is no leader, and gives a [*NotLeaderError] if another node leads. If a
// write to the bucket fails, it finds out what became of the command, and sends it again if that
// is safe. So an error means that the command is never applied, unless it matches
// [controlplane.ErrOutcomeUnknown]. That happens only if ctx or [Node.Run] ends first, or a
// snapshot replaces the entries meanwhile. To try again after that, use [Node.ProposeOnce].
func (n *Node) Propose(ctx context.Context, command []byte) (result []byte, err error) {
	return n.propose(ctx, nil, command)
}

// ProposeOnce is [Node.Propose] that is safe to repeat: it applies a key's command once, and gives
// each later call the first one's result, across leaders, restarts and snapshots. The key is any
// text but the empty one, such as an HTTP request's Idempotency-Key. All callers share one set of
// keys.
//
// An error speaks only of its own call. An earlier one may have committed the command, so whenever
// you try again, keep the key.
//
// The same key with another command gives [ErrKeyReused]. The last 100,000 keys are remembered,
// and 16 MiB of their results. A call whose result is no longer kept gives [ErrResultDropped].
func (n *Node) ProposeOnce(ctx context.Context, key string, command []byte) (result []byte, err error) {
	if key == "" {
		return nil, n.describe("propose to", errors.New("the key is empty: give each command one of its own, or use Propose"))
	}
	return n.propose(ctx, new(digestOf([]byte(key))), command)
}

// proposal is one try at committing a command.
type proposal struct {
	command  []byte
	key      *digest // nil if it has none
	digest   digest  // of the command, if it has a key
	answered chan answer
}

// answer is what became of a proposal.
type answer struct {
	result []byte
	err    error
}

func (p *proposal) answer(a answer) { p.answered <- a }

// errNotTaken answers a proposal that was still in the queue when its term ended.
var errNotTaken = errors.New("the term ended first")

// notCommittedError answers a proposal that was sent, and is known never to be committed.
type notCommittedError struct {
	// why is only text, since the failure of the write may itself match ErrOutcomeUnknown.
	why string
}

func (e notCommittedError) Error() string { return "the command was not committed: " + e.why }

func unknownOutcome(why error) answer {
	return answer{err: fmt.Errorf("%w: the command may have been committed: %w", controlplane.ErrOutcomeUnknown, why)}
}

// answerSent answers every proposal that was sent and has not been applied. The caller holds the lock.
func (n *Node) answerSent(a answer) {
	for _, p := range n.sent {
		p.answer(a)
	}
	clear(n.sent)
}

// mostSendings bounds how often a command is sent, since it may be the cause of the failures.
const mostSendings = 3

func (n *Node) propose(ctx context.Context, key *digest, command []byte) (result []byte, err error) {
	ctx, end := telemetry.Span(ctx, "replica.propose")
	defer func() {
		err = n.describe("propose to", err)
		telemetry.ReplicaProposed(ctx, err)
		end(err)
	}()
	if len(command) > n.limits.command {
		return nil, fmt.Errorf("%w: a command holds at most %d bytes, and this one has %d", controlplane.ErrTooLarge, n.limits.command, len(command))
	}
	p := &proposal{command: bytes.Clone(command), key: key, answered: make(chan answer, 1)}
	if key != nil {
		p.digest = digestOf(command)
	}

	for sendings := 0; ; {
		a := n.tryProposal(ctx, p)
		if _, sentInVain := errors.AsType[notCommittedError](a.err); sentInVain {
			sendings++
			if sendings < mostSendings {
				continue
			}
		}
		if !errors.Is(a.err, errNotTaken) {
			return a.result, a.err
		}
	}
}

// tryProposal puts a proposal into the leader's queue, and waits for its answer.
func (n *Node) tryProposal(ctx context.Context, p *proposal) answer {
	var t *term
	var refusal error
	err := n.await(ctx, &n.changed, "a leader", func() bool {
		t = n.term
		if t != nil {
			t.enqueue(p)
		} else if n.holder.known || n.options.ReadOnly {
			refusal = n.notLeader()
		}
		return t != nil || refusal != nil
	})
	if err != nil || refusal != nil {
		return answer{err: cmp.Or(err, refusal)}
	}

	select {
	case a := <-p.answered:
		return a
	case <-ctx.Done():
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.Index(t.queue, p); i >= 0 {
		t.queue = slices.Delete(t.queue, i, i+1)
		return answer{err: pace.Ended(ctx)}
	}
	select {
	case a := <-p.answered:
		return a
	default:
		return unknownOutcome(pace.Ended(ctx))
	}
}
