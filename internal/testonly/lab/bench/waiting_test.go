//go:build bench

package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/localstore"
)

const defaultTTL = 30 * time.Second

// benchWaiting runs its samples side by side, each on a bucket of its own, since
// each is half a minute of sleep.
func benchWaiting(t *testing.T) {
	const samples = 9
	ctx, cancel := context.WithTimeout(t.Context(), 3*defaultTTL)
	defer cancel()
	var group errgroup.Group
	requests, waits, handovers := make([]int, samples), make([]time.Duration, samples), make([]time.Duration, samples)
	for i := range samples {
		dead := newWire(t, rig.S3)
		waiter := newLease(t, dead.Open(t), defaultTTL)
		start := time.Now()
		abandon(t, dead.direct, defaultTTL)
		group.Go(func() error {
			return waitFor(ctx, waiter, func() { requests[i], waits[i] = len(dead.take()), time.Since(start) })
		})

		live := newWire(t, rig.S3)
		hold, next := acquire(t, newLease(t, live.Open(t), defaultTTL)), newLease(t, live.Open(t), defaultTTL)
		released := make(chan time.Time, 1)
		group.Go(func() error {
			time.Sleep(time.Duration(10+2*i) * time.Second) // by when the waiter's pauses are at their longest
			released <- time.Now()
			return hold.Release(ctx)
		})
		group.Go(func() error {
			return waitFor(ctx, next, func() {
				granted := time.Now()
				handovers[i] = granted.Sub(<-released)
			})
		})
	}
	require.NoError(t, group.Wait())
	require.GreaterOrEqual(t, slices.Min(waits), defaultTTL, "a lease was taken over early")
	require.Positive(t, slices.Min(handovers), "a lease was granted before its release")

	table := newTable("Waiting for a 30 s lease on S3", "Measure", "Median", "Worst", "Target", "Met")
	table.add("Requests to wait out a dead holder", count(median(requests)), count(slices.Max(requests)), "≤ 60", verdict(slices.Max(requests) <= 60))
	table.add("From its last write to the grant", duration(median(waits)), duration(slices.Max(waits)), none, none)
	table.add("From a release to the grant", duration(median(handovers)), duration(slices.Max(handovers)), "≤ 2.5 s", verdict(slices.Max(handovers) <= 2500*time.Millisecond))
	table.print()
}

// waitFor acquires the second fence, calls granted, and releases.
func waitFor(ctx context.Context, l *lease.Lease, granted func()) error {
	return l.Run(ctx, func(_ context.Context, hold *lease.Hold) error {
		if granted(); hold.Fence() != 2 {
			return fmt.Errorf("the waiter was granted fence %d", hold.Fence())
		}
		return nil
	})
}

// List prices on S3 and GCS alike, in dollars for one request.
const (
	writePrice = 0.005 / 1000 // a listing too
	readPrice  = 0.0004 / 1000
)

// bill counts the requests of one handle.
type bill struct {
	mu    sync.Mutex
	calls map[rig.Op]int
}

func (b *bill) on(d *controlplane.Datastore) *controlplane.Datastore {
	b.calls = map[rig.Op]int{}
	return rig.Intercept(d, controlplane.Options{}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		b.mu.Lock()
		b.calls[call.Op]++
		b.mu.Unlock()
		time.Sleep(delay)
		return do(ctx)
	})
}

// forAMonth returns the cost of 30 days like the one that was counted.
func (b *bill) forAMonth() float64 {
	return 30 * (float64(b.calls[rig.Write]+b.calls[rig.List])*writePrice + float64(b.calls[rig.Read]+b.calls[rig.Stat])*readPrice)
}

// benchCost counts the requests of a simulated day, in memory.
func benchCost(t *testing.T) {
	var holder, waiter, watcher, follower bill
	synctest.Test(t, func(t *testing.T) {
		d := localstore.OpenMemory()
		hold := acquire(t, newLease(t, holder.on(d), defaultTTL))
		day, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		var idle sync.WaitGroup
		defer idle.Wait()
		watched, followed := newLease(t, watcher.on(d), defaultTTL), newLog(t, follower.on(d))
		idle.Go(func() {
			for status, err := range watched.Watch(day) {
				assert.True(t, status.State == lease.Held || errors.Is(err, context.DeadlineExceeded))
			}
		})
		idle.Go(func() {
			for _, err := range followed.Follow(day, 0) {
				assert.ErrorIs(t, err, context.DeadlineExceeded)
			}
		})
		_, err := newLease(t, waiter.on(d), defaultTTL).Acquire(day)
		require.ErrorIs(t, err, lease.ErrHeld)
		require.NoError(t, hold.Context().Err())
		require.NoError(t, hold.Release(t.Context()))
	})

	table := newTable("A 30 s lease for 30 days, at list prices", "Process", "Writes a day", "Listings a day", "Reads a day", "Cost", "Target", "Met")
	row := func(name string, b *bill, most float64) {
		writes, listings, reads := b.calls[rig.Write], b.calls[rig.List], b.calls[rig.Read]+b.calls[rig.Stat]
		cost := b.forAMonth()
		table.add(name, count(writes), count(listings), count(reads), fmt.Sprintf("$%.2f", cost), fmt.Sprintf("< $%.2f", most), verdict(cost < most))
	}
	row("The holder", &holder, 2.71)
	row("Each waiter", &waiter, 2)
	row("Each watcher", &watcher, 2)
	row("Each idle follower of a log", &follower, 2)
	table.print()
}
