package lease

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/probe"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Release ends the hold's context, then marks its fence released so that the next
// writer need not wait. Stop writing first. No goroutine of the hold outlives it.
//
// It works even if ctx has ended, and gives up after about 10 s. It can be repeated
// after a failure; if it never succeeds, the lease expires. Once it has succeeded, or
// if the hold was lost, it writes nothing and returns nil.
func (h *Hold) Release(ctx context.Context) error {
	h.stepDown()

	h.releasing.Lock()
	defer h.releasing.Unlock()
	defer h.stopBackground()
	defer time.AfterFunc(windDownLimit, h.stopBackground).Stop()
	defer h.others.Wait()
	h.renewing.Wait() // so that no heartbeat follows the mark

	h.mu.Lock()
	lost := h.lost
	h.mu.Unlock()
	if lost || h.marked { // a lost fence may be someone else's by now
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseLimit)
	defer cancel()
	if err := h.lease.markReleased(ctx, h.Fence(), "holder"); err != nil {
		return err
	}
	h.marked = true
	return nil
}

// stepDown ends the hold's context and its renewals, and writes nothing.
func (h *Hold) stepDown() {
	_ = h.ended() // a hold whose time has run out was lost, not released
	h.cancel(h.lease.entitle(ErrReleased))
}

// ForceRelease marks a fence released on its holder's behalf, without taking the
// lease. Its record may be garbled. If it is not the highest fence, the error matches
// [controlplane.ErrConflict].
//
// This sets aside the second promise: a live holder goes on until its next renewal,
// beside its successor, and only the fence protects the resource.
func (l *Lease) ForceRelease(ctx context.Context, fence int64) error {
	now, err := l.list(ctx)
	switch {
	case err != nil:
		return err
	case now.highest() == 0:
		return fmt.Errorf("%w: fence %d was not released: the lease has no fence", controlplane.ErrConflict, fence)
	case now.highest() != fence:
		return fmt.Errorf("%w: fence %d was not released: the highest is %d", controlplane.ErrConflict, fence, now.highest())
	}
	return l.markReleased(ctx, fence, "force")
}

func (l *Lease) markReleased(ctx context.Context, fence int64, by string) (err error) {
	ctx, end := telemetry.Span(ctx, "lease.release")
	defer func() { end(err) }()
	mark := releasedRecord{Fence: fence, ReleasedAt: layout.Timestamp(l.wall()), By: by}
	if _, err := probe.PutIfAbsent(ctx, l.store, l.folder.Key(layout.Released, fence), encode(mark)); err != nil { // anyone's mark will do
		return fmt.Errorf("release fence %d of %s: %w", fence, l.title, err)
	}
	return nil
}

// startPruning deletes old records beside the holder's work. What it fails to delete
// is left for the next holder.
func (h *Hold) startPruning(keys []string) {
	if len(keys) == 0 {
		return
	}
	h.others.Go(func() { h.lease.prune(h.background, keys) })
}

func (l *Lease) prune(ctx context.Context, keys []string) {
	group, deleting := errgroup.WithContext(ctx)
	group.SetLimit(fanOut)
	for _, key := range keys {
		if deleting.Err() == nil {
			group.Go(func() error { return l.store.Delete(deleting, key) })
		}
	}
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		l.log.WarnContext(ctx, "could not prune old lease records", "error", err.Error())
	}
}
