package cachesync

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/internal/flow"
)

// transfers decides how much of a service's work is under way at once. Workers only keep files
// ready. How many requests they really send is decided, as the call goes on, by its gate.
type transfers struct{ ceiling int }

// newTransfers takes the user's ceiling, or zero if there is none.
func newTransfers(ceiling int) *transfers { return &transfers{ceiling} }

// attach returns the context for all the requests of one call.
func (t *transfers) attach(ctx context.Context) context.Context {
	return flow.Through(ctx, flow.NewGate(t.ceiling))
}

// lane is some changes with workers of their own.
type lane struct {
	changes []*change
	workers int
}

// lanes sorts changes by size, so that a small file never waits for a worker that has a large one.
func (t *transfers) lanes(changes []*change, size func(*change) int64) []lane {
	// There are more workers for small files than requests, since some are waiting for the disk.
	// Those for larger files are fewer, since each holds a buffer.
	small, medium, large := lane{workers: flow.MostRequests * 5 / 4}, lane{workers: 96}, lane{workers: 32}
	for _, c := range changes {
		switch bytes := size(c); {
		case bytes <= 64<<10:
			small.changes = append(small.changes, c)
		case bytes <= 4<<20:
			medium.changes = append(medium.changes, c)
		default:
			large.changes = append(large.changes, c)
		}
	}
	if t.ceiling > 0 { // it bounds the files too, so they share the workers, and the small go first
		return []lane{{slices.Concat(small.changes, medium.changes, large.changes), t.ceiling}}
	}
	return []lane{small, medium, large}
}

// eachChange runs work on the changes side by side, until one fails.
func (e *executor) eachChange(ctx context.Context, changes []*change, work func(context.Context, *change) error) error {
	group, working := errgroup.WithContext(ctx)
	for _, l := range e.transfers.lanes(changes, e.bytesToMove) {
		group.Go(func() error {
			return parallel.Each(working, l.workers, l.changes, func(ctx context.Context, c *change) error {
				return work(flow.ForFile(ctx, e.bytesToMove(c)), c)
			})
		})
	}
	return group.Wait()
}

func (e *executor) bytesToMove(c *change) int64 {
	if e.goal == plan.Push {
		return c.local.Size
	}
	return c.Entry.Size
}
