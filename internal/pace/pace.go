// Package pace holds the waiting that retry loops share.
package pace

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// Jitter returns a random duration below its argument. A simulation replaces it, to
// be repeatable.
var Jitter = rand.N[time.Duration]

// Backoff is a delay that doubles from First to Most.
type Backoff struct{ First, Most time.Duration }

// Delay returns the pause after the nth failure, counted from 0. It is drawn
// from the upper half of the range, so that rivals part and none spins.
func (b Backoff) Delay(n int) time.Duration {
	limit := min(b.First<<min(n, 20), b.Most)
	return limit/2 + Jitter(limit/2+1)
}

// Sleep waits for d. It returns Ended(ctx) as soon as that is not nil.
func Sleep(ctx context.Context, d time.Duration) error {
	// Inside testing/synctest, timers that are due at once can crash the race detector.
	if d <= 0 {
		return Ended(ctx)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return Ended(ctx)
}

// Ended returns nil while ctx lasts, then an error that matches ctx.Err() and
// tells the cause. It does not match the cause, which could be any sentinel:
// an errgroup cancels with the error of another call.
func Ended(ctx context.Context) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); err != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w (%s)", err, cause.Error())
	}
	return err
}

// Outlast returns a context that ends grace after ctx does, for work that should
// be finished even though its caller has given up.
func Outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = Sleep(longer, grace) // it fails only when cancelled already
		cancel()
	})
	return longer, func() { stop(); cancel() }
}
