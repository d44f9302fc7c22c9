package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/lease"
)

// host is one of the service's processes.
type host struct {
	log           *commitlog.Log
	address       string
	snapshotEvery int64

	replica replica
	term    atomic.Pointer[term]   // nil unless this host may write
	holder  atomic.Pointer[string] // the address of the lease's holder, as last seen
}

// term is one spell as the writer.
type term struct {
	writer *commitlog.Writer
	end    context.CancelCauseFunc
}

func (h *host) follow(ctx context.Context) error { return h.replica.load(ctx, h.log, h.log.Follow) }

// watch keeps track of where the holder is.
func (h *host) watch(ctx context.Context, writer *lease.Lease) error {
	for status, err := range writer.Watch(ctx) {
		if err != nil {
			return err
		}
		if status.State == lease.Held {
			h.holder.Store(&status.Address)
		} else {
			h.holder.Store(nil)
		}
	}
	return nil
}

// lead is the work that is done under the lease. Returning nil steps down, and Serve then
// campaigns again, which mends everything but a damaged log.
func (h *host) lead(ctx context.Context, hold *lease.Hold) error {
	err := h.write(ctx, hold.Fence())
	if errors.Is(err, commitlog.ErrCorrupt) {
		return err
	}
	slog.Info("stepping down", "fence", hold.Fence(), "cause", err)
	return nil
}

// write takes writes until ctx ends, or an append fails.
func (h *host) write(ctx context.Context, fence int64) error {
	writer, err := h.log.Open(ctx, fence)
	if err != nil {
		return err
	}
	defer func() {
		h.term.Store(nil)
		closing, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = writer.Close(closing) // nothing is lost without it
	}()
	// Only now, after Open, can no earlier writer add to what is read.
	if err := h.replica.load(ctx, h.log, h.log.Entries); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	h.term.Store(&term{writer, end})
	slog.Info("leading", "fence", fence)

	status, err := h.log.Inspect(ctx)
	for compacted := status.SnapshotIndex; err == nil; {
		if err = h.replica.await(ctx, compacted+h.snapshotEvery); err == nil {
			compacted, err = h.compact(ctx, writer)
		}
	}
	return errors.Join(context.Cause(ctx), err)
}

func (h *host) compact(ctx context.Context, writer *commitlog.Writer) (through int64, err error) {
	snapshot, err := h.replica.snapshot()
	if err != nil {
		return 0, err
	}
	// A failure only leaves the log longer, until the next time.
	if err := writer.Compact(ctx, snapshot.Index, snapshot.Data); err != nil && ctx.Err() == nil {
		slog.Warn("could not compact the log", "error", err)
	}
	return snapshot.Index, nil
}

// commit appends a change, and returns its index. The append has no deadline of its own, so
// that each entry which is committed also reaches the replica.
func (h *host) commit(t *term, c change) (int64, error) {
	entry, err := json.Marshal(c)
	if err != nil {
		return 0, err
	}
	index, err := t.writer.Append(context.Background(), entry)
	if err != nil {
		t.end(err) // a writer whose append has failed is finished
		return 0, err
	}
	h.replica.apply(index, c)
	return index, nil
}
