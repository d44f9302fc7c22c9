package histories

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/bucketplane/bucketplane/controlplane"
)

var (
	errIllegal   = errors.New("the history is not linearizable")
	errUndecided = errors.New("the check ran out of time")
)

// register is the state of one key.
type register struct {
	record
	writer *operation // nil when the key is absent
	closed bool       // every call has returned
}

// step is an operation's answer, or one of its lost requests taking effect. The
// zero step closes the history.
type step struct {
	op    *operation
	stray bool
}

// model is the specification of one key.
type model struct {
	// versionsFollowBytes is S3's rule that equal bytes have equal versions.
	// Elsewhere each write has a version of its own.
	versionsFollowBytes bool
}

// holds tests an operation's condition. A version that no call has told yet is
// one that no caller can expect.
func (m model) holds(r register, o *operation) bool {
	switch o.Verb {
	case create:
		return r.writer == nil
	case swap, removeIf:
		return r.writer != nil && (r.Version == o.Expect.Version || (m.versionsFollowBytes && r.Data == o.Expect.Data))
	}
	return true
}

func applied(o *operation, v controlplane.Version) register {
	if o.Verb == remove || o.Verb == removeIf {
		return register{}
	}
	return register{record: record{o.Data, v}, writer: o}
}

func (m model) next(r register, s step) (bool, register) {
	o := s.op
	switch {
	case o == nil || r.closed:
		return true, register{closed: true}
	case s.stray:
		// A stray that changes nothing waits for the close, which keeps the search small.
		after := applied(o, "")
		return m.holds(r, o) && after != r, after
	case o.Outcome == failed:
		return o.Lost == 0 && (len(o.Injected) > 0 || o.TimedOut), r
	case o.Outcome == unknown:
		return o.Lost > 0, r
	case o.Outcome == absent:
		return o.Verb == get && r.writer == nil, r
	case o.Outcome == conflict && o.Verb == swap:
		return o.Lost == 0 && !m.holds(r, o), r
	case o.Outcome == conflict:
		return !m.holds(r, o) && r.writer != nil && r.writer != o, r
	case o.Verb == get:
		agrees := r.writer != nil && r.Data == o.Record.Data && (r.Version == "" || r.Version == o.Record.Version)
		return agrees, register{record: o.Record, writer: r.writer}
	case o.Verb == removeIf && r.writer == nil:
		return true, r
	}
	return m.holds(r, o), applied(o, o.Record.Version)
}

// steps lays a history out for Porcupine. A stray's interval reaches past the
// close, and to be ordered after the close is never to apply.
func steps(history []operation) (all []porcupine.Operation) {
	var last int64
	for _, o := range history {
		last = max(last, o.end)
	}
	for i := range history {
		o := &history[i]
		all = append(all, porcupine.Operation{Input: step{op: o}, Call: o.start, Return: o.end})
		for range o.strays() {
			all = append(all, porcupine.Operation{Input: step{op: o, stray: true}, Call: o.start, Return: last + 2})
		}
	}
	return append(all, porcupine.Operation{Input: step{}, Call: last + 1, Return: last + 1})
}

// check returns nil only if it has found an order that explains the history of a
// key that was absent at first.
func (m model) check(history []operation, limit time.Duration) error {
	contents := map[controlplane.Version]string{}
	for _, o := range history {
		if data, seen := contents[o.Record.Version]; seen && data != o.Record.Data {
			return fmt.Errorf("%w: %q and %q share the version %s", errIllegal, data, o.Record.Data, o.Record.Version)
		}
		if o.Record.Version != "" {
			contents[o.Record.Version] = o.Record.Data
		}
	}
	specification := porcupine.Model{ // any: Porcupine's signatures
		Init: func() any { return register{} },
		StepContext: func(_ context.Context, state, input, _ any) (bool, any) {
			return m.next(state.(register), input.(step))
		},
	}
	switch porcupine.CheckOperationsTimeout(specification, steps(history), limit) {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return errIllegal
	}
	return errUndecided
}
