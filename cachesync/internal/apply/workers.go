package apply

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/internal/flow"
)

// Workers only keep files ready. How many requests they really send is decided, as the call goes
// on, by its gate.

// lane is some units with workers of their own.
type lane struct {
	units   []*unit
	workers int
}

// lanes sorts units by size, so that a small file never waits for a worker that has a large one.
func (r *run) lanes(units []*unit) []lane {
	// There are more workers for small files than requests, since some are waiting for the disk.
	// Those for larger files are fewer, since each holds a buffer.
	small, medium, large := lane{workers: flow.MostRequests * 5 / 4}, lane{workers: 96}, lane{workers: 32}
	for _, u := range units {
		switch bytes := u.size(); {
		case bytes <= 64<<10:
			small.units = append(small.units, u)
		case bytes <= 4<<20:
			medium.units = append(medium.units, u)
		default:
			large.units = append(large.units, u)
		}
	}
	if r.Ceiling > 0 { // it bounds the files too, so they share the workers, and the small go first
		return []lane{{slices.Concat(small.units, medium.units, large.units), r.Ceiling}}
	}
	return []lane{small, medium, large}
}

func (u *unit) size() (bytes int64) {
	for _, j := range u.jobs {
		bytes += j.Size()
	}
	return bytes
}

// sideBySide runs work on the units, until it fails for one.
func (r *run) sideBySide(ctx context.Context, units []*unit, work func(context.Context, *unit) error) error {
	if len(units) >= r.BatchFrom {
		r.Tree.FlushInBatches()
	}
	group, working := errgroup.WithContext(ctx)
	for _, l := range r.lanes(units) {
		group.Go(func() error { return parallel.Each(working, l.workers, l.units, work) })
	}
	return group.Wait()
}

// countAsDone ends a unit's part of the progress.
func (u *unit) countAsDone() {
	for _, j := range u.jobs {
		j.progress.done()
	}
}

func (u *unit) discardStaged() {
	for _, j := range u.jobs {
		if j.staged != nil {
			j.staged.Discard()
			j.staged = nil
		}
	}
}
