package lease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

func (h *Hold) startRenewing() {
	next := h.lastGood.monotonic.Add(h.timing.renewAfter())
	h.renewing.Go(func() {
		for count := int64(1); pace.Sleep(h.ctx, time.Until(next)) == nil && h.ended() == nil; count++ {
			sent := h.lease.now()
			if err := h.renew(sent, count); err != nil {
				h.noteTrouble(err)
				next = sent.monotonic.Add(h.timing.retryAfter())
			} else {
				h.extend(sent)
				next = sent.monotonic.Add(h.timing.renewAfter())
			}
		}
	})
}

// renew sends a heartbeat and the checks side by side. It counts only if the checks
// succeed too: a heartbeat would also land after the lease was moved or taken.
func (h *Hold) renew(sent instant, count int64) (err error) {
	ctx, cancel := context.WithTimeout(h.background, h.timing.attemptLimit())
	defer cancel()
	ctx, end := telemetry.Span(ctx, "lease.renew")
	defer func() { end(err) }()

	// Each attempt has new bytes and sends them once. If old bytes came back, a
	// contender that saw them before would take the holder for idle in between.
	// The mark on the context reaches our own store even if a wrapper hides PutOnce.
	put := h.lease.store.Put
	if store, ok := h.lease.store.(OncePutter); ok {
		put = store.PutOnce
	}
	beat := heartbeatRecord{Fence: h.Fence(), Nonce: h.record.Nonce, RenewedAt: layout.Timestamp(sent.wall), Count: count}

	var group errgroup.Group
	group.Go(func() error {
		return put(failure.WithoutRetries(ctx), h.lease.folder.Key(layout.Heartbeat, h.Fence()), encode(beat))
	})
	group.Go(func() error { return h.verify(ctx) })
	err = group.Wait()
	if errors.Is(err, context.DeadlineExceeded) { // which must not pass for the end of the user's context
		return fmt.Errorf("%w: %s", errSlow, err.Error())
	}
	return err
}

var errSlow = errors.New("the bucket did not answer in time")

// noteTrouble keeps the most telling reason for the cause of a loss.
func (h *Hold) noteTrouble(err error) {
	if h.ctx.Err() != nil {
		return
	}
	h.lease.log.WarnContext(h.ctx, "could not renew "+h.lease.title, "fence", h.Fence(), "error", err.Error())
	h.lease.metrics.RenewalFailed(h.ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.trouble == nil || !errors.Is(err, errSlow) {
		h.trouble = err
	}
}

// verify asks the bucket whether the hold stands, and ends it if not.
func (h *Hold) verify(ctx context.Context) error {
	lose := func(why string) error {
		h.lose(errors.New(why))
		return context.Cause(h.ctx)
	}
	var group errgroup.Group
	group.Go(func() error {
		now, err := h.lease.list(ctx)
		h.heed(now)
		if overruled := now.overrules(h.Fence()); err == nil && overruled != "" {
			return lose(overruled)
		}
		return err
	})
	group.Go(func() error {
		ours, err := h.ownsRecord(ctx)
		switch {
		case errors.Is(err, controlplane.ErrNotFound):
			return lose("its fence record is gone: it was overtaken and pruned, deleted, or moved by an old client")
		case err == nil && !ours:
			return lose("its fence record has been replaced")
		}
		return err
	})
	return group.Wait()
}

func (h *Hold) ownsRecord(ctx context.Context) (bool, error) {
	record, err := h.lease.read(ctx, h.lease.folder.Key(layout.Fence, h.Fence()))
	return parseFence(record.Data, h.Fence()).Nonce == h.record.Nonce, err
}
