package lease

import (
	"context"
	"iter"
	"time"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Watch yields the lease's status now, and then whenever it has changed. A renewal is no
// change. It writes nothing, so as with [Lease.Inspect], [Expired] is only advice.
//
// It looks every 2 s, or every sixth of [Options.TTL] if that is less, and can miss a hold that
// is shorter. A fence that jumps to a floor may take 20 s to show.
//
// It ends only with an error: the store's, or ctx's. Call it again to go on. It runs no
// goroutine between its looks.
func (l *Lease) Watch(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		for last := (Status{}); ; {
			now, err := l.look(ctx)
			if err == nil && now.Status != last {
				if last = now.Status; !yield(last, nil) {
					return
				}
			}
			if err == nil {
				err = l.awaitChange(ctx, now)
			}
			if err != nil {
				yield(Status{}, err)
				return
			}
		}
	}
}

// awaitChange returns when the status is worth another listing. Until then it reads the keys
// that the likely changes would create, which costs far less.
func (l *Lease) awaitChange(ctx context.Context, now inspection) error {
	const soonest = 50 * time.Millisecond
	next := time.Now().Add(watcherListsEvery)
	if now.State == Held {
		next = earliest(next, now.due)
	}
	for look := 1; ; look++ {
		if err := pace.Sleep(ctx, min(timing(l.options.TTL).lookEvery(), max(time.Until(next), soonest))); err != nil {
			return err
		}
		unreleased := now.State == Held || now.State == Expired
		if !time.Now().Before(next) ||
			(unreleased && l.mayExist(ctx, layout.Released, now.Fence)) ||
			(now.State != Held && l.mayExist(ctx, layout.Fence, now.top+1)) ||
			(now.State != Expired && l.isPruned(ctx, now.Fence, look)) {
			return nil
		}
	}
}
