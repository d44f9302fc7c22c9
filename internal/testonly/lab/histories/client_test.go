package histories

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// Few attempts let faults use them up. An attempt that a loaded machine makes time
// out is one more lost reply, and no failure.
var options = controlplane.Options{Attempts: 3, AttemptTimeout: 750 * time.Millisecond}

// client makes one call at a time. An error is the harness's, not the store's.
type client interface {
	perform(request) (result, error)
}

// handle is a client in this process.
type handle struct {
	store  *controlplane.Store
	inject injector

	// Of the call in progress:
	planned, injected []fault
	mutations         []mutation
	attempts          []context.Context
}

// mutation is one write or delete, as the driver made it.
type mutation struct {
	ctx   context.Context
	fault fault
	err   error
}

func newHandle(d *controlplane.Datastore, inject injector) *handle {
	h := &handle{inject: inject}
	h.store = rig.Intercept(d, options, h.attempt).Root()
	return h
}

func (h *handle) attempt(ctx context.Context, c rig.Call, do func(context.Context) error) error {
	f := none
	if len(h.planned) > 0 {
		f, h.planned = h.planned[0], h.planned[1:]
	}
	h.attempts = append(h.attempts, ctx)
	struck, err := h.inject(ctx, f, do)
	if !struck {
		f = none
	}
	if f != none {
		h.injected = append(h.injected, f)
	}
	if c.Mutates() {
		h.mutations = append(h.mutations, mutation{ctx, f, err})
	}
	return err
}

// timedOut judges an attempt that is over: one that timed out has a cause of its own.
func timedOut(attempt context.Context) bool {
	return !errors.Is(context.Cause(attempt), context.Canceled)
}

// lost goes by the injected fault where there was one, so that a driver which
// misjudges an answer is not believed.
func (m mutation) lost() bool {
	switch {
	case m.err != nil && timedOut(m.ctx):
		return true
	case m.fault != none:
		return m.fault.losesReply()
	}
	failure, classified := errors.AsType[*driver.Error](m.err)
	return classified && failure.Outcome == driver.MayHaveApplied
}

func (h *handle) perform(q request) (result, error) {
	h.planned, h.injected, h.mutations, h.attempts = q.Faults, nil, nil, nil
	found, err := h.call(context.Background(), q)
	r := result{Outcome: outcomeOf(err), Injected: h.injected, TimedOut: slices.ContainsFunc(h.attempts, timedOut)}
	if err == nil {
		r.Record = found
	} else if r.Outcome == failed || r.Outcome == unknown {
		r.Error = err.Error()
	}
	for _, m := range h.mutations {
		if m.lost() {
			r.Lost++
		}
		r.Answered = r.Answered || m.err == nil
	}
	return r, nil
}

func (h *handle) call(ctx context.Context, q request) (r record, err error) {
	r.Data = q.Data
	switch q.Verb {
	case get:
		var read controlplane.Record
		read, err = h.store.Read(ctx, q.Key)
		r = record{string(read.Data), read.Version}
	case put:
		err = h.store.Put(ctx, q.Key, []byte(q.Data))
	case create:
		r.Version, err = h.store.Create(ctx, q.Key, []byte(q.Data))
	case swap:
		r.Version, err = h.store.PutIfVersion(ctx, q.Key, []byte(q.Data), q.Expect.Version)
	case remove:
		err = h.store.Delete(ctx, q.Key)
	case removeIf:
		err = h.store.DeleteIfVersion(ctx, q.Key, q.Expect.Version)
	}
	return r, err
}

// outcomeOf asks for ErrOutcomeUnknown last, as a careless caller would: an error
// that also matches a definite answer is held to that answer.
func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return ok
	case errors.Is(err, controlplane.ErrNotFound):
		return absent
	case errors.Is(err, controlplane.ErrConflict):
		return conflict
	case errors.Is(err, controlplane.ErrOutcomeUnknown):
		return unknown
	}
	return failed
}
