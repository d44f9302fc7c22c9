// This file replaces the example's host.go in one build. It keeps the lease, and stores the
// whole state with a plain Put where the example appends to the log.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/lease"
)

// stateKey is in the logs' folder, which a migration leaves alone.
const stateKey = layout.Logs + "plain/state"

type host struct {
	log           *commitlog.Log
	address       string
	snapshotEvery int64

	writing sync.Mutex
	replica replica
	term    atomic.Pointer[term]
	holder  atomic.Pointer[string]
}

type term struct {
	datastore *controlplane.Datastore
	end       context.CancelFunc
	failed    bool
}

func (h *host) follow(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (h *host) watch(ctx context.Context, writer *lease.Lease) error {
	for status, err := range writer.Watch(ctx) {
		if err != nil {
			return err
		}
		h.holder.Store(&status.Address)
	}
	return nil
}

var open = sync.OnceValues(func() (*controlplane.Datastore, error) {
	return anystore.Open(context.Background(), flag.Lookup("datastore").Value.String(), controlplane.Options{})
})

func (h *host) lead(ctx context.Context, hold *lease.Hold) error {
	datastore, err := open()
	if err != nil {
		return err
	}
	values := map[string][]byte{}
	if data, err := datastore.Root().Get(ctx, stateKey); err == nil {
		if err := json.Unmarshal(data, &values); err != nil {
			return err
		}
	} else if !errors.Is(err, controlplane.ErrNotFound) {
		return nil
	}
	h.replica.mu.Lock()
	h.replica.values, h.replica.early = values, map[int64]change{}
	h.replica.mu.Unlock()

	ctx, end := context.WithCancel(ctx)
	defer end()
	t := &term{datastore: datastore, end: end}
	h.term.Store(t)
	slog.Info("leading", "fence", hold.Fence())
	<-ctx.Done()
	h.term.Store(nil)
	h.writing.Lock() // The lease is not released while a write is on its way.
	defer h.writing.Unlock()
	return nil
}

func (h *host) commit(t *term, c change) (int64, error) {
	h.writing.Lock()
	defer h.writing.Unlock()
	if t.failed || h.term.Load() != t {
		return 0, errors.New("no longer the holder")
	}
	index := h.replica.applied + 1
	h.replica.apply(index, c)
	state, err := h.replica.snapshot()
	if err == nil {
		err = t.datastore.Root().Put(context.Background(), stateKey, state.Data)
	}
	if err != nil {
		t.failed = true
		t.end()
		return 0, controlplane.ErrOutcomeUnknown
	}
	return index, nil
}
