package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/lease"
)

// leastTry is how long the bucket gets to answer, however short the wait, so that a lease
// which is free is still granted.
const leastTry = 15 * time.Second

// acquire takes the lease, or gives up after f.wait.
func (a *app) acquire(ctx context.Context, f runFlags) (hold *lease.Hold, err error) {
	deadline, limit := time.Now().Add(f.wait), max(f.wait, leastTry)
	waiting, giveUp := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the lease was not granted within %s", limit))
	defer giveUp()
	enforceDeadline := sync.OnceFunc(func() { time.AfterFunc(time.Until(deadline), giveUp) })

	l, err := a.newLease(f, func(s lease.Status) {
		enforceDeadline()
		say(fmt.Sprintf("waiting up to %s for %s", max(time.Until(deadline), 0).Round(time.Second), describe(s)))
	})
	if err != nil {
		return nil, err
	}
	if f.wait == 0 {
		hold, err = l.TryAcquire(waiting)
	} else {
		hold, err = a.acquireThroughOutages(waiting, l, deadline)
	}
	if ctx.Err() != nil || !errors.Is(err, lease.ErrHeld) {
		return hold, err
	}
	if f.heldStatus == 0 { // the caller expects it, and cron would mail any message
		confirm("Not run: " + heldMessage(err))
		return nil, exit{}
	}
	return nil, exit{status: f.heldStatus, cause: errors.New(heldMessage(err))}
}

// acquireThroughOutages waits out a failing bucket until the deadline. One that has never
// answered is more likely a wrong address, and is reported at once.
func (a *app) acquireThroughOutages(ctx context.Context, l *lease.Lease, deadline time.Time) (*lease.Hold, error) {
	for n := 0; ; n++ {
		hold, err := l.Acquire(ctx)
		if err == nil || ctx.Err() != nil || !failure.MayPass(err) || !private.Of(a.datastore).HasAnswered() || time.Now().After(deadline) {
			return hold, err
		}
		if n == 0 || a.verbose {
			say(fmt.Sprintf("waiting up to %s for the bucket, which is failing: %v", time.Until(deadline).Round(time.Second), err))
		}
		if pace.Sleep(ctx, failure.Pauses.Delay(n)) != nil {
			return nil, err
		}
	}
}

func heldMessage(err error) string {
	if held, ok := errors.AsType[*lease.HeldError](err); ok {
		return "the lease is held: " + describe(held.Status)
	}
	return err.Error()
}
