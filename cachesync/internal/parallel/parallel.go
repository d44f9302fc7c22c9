// Package parallel runs the sync's work side by side.
package parallel

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// Each runs work on the items, limit at a time, until one fails. Its goroutines
// last, since each new one would grow its stack again for the SDK's deep calls.
func Each[T any](ctx context.Context, limit int, items []T, work func(context.Context, T) error) error { // any: paths, shards and changes
	group, working := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(limit, len(items)) {
		group.Go(func() (err error) {
			for err == nil && working.Err() == nil {
				i := int(taken.Add(1)) - 1
				if i >= len(items) {
					break
				}
				err = work(working, items[i])
			}
			return err
		})
	}
	return cmp.Or(group.Wait(), pace.Ended(ctx))
}

// Together runs all the jobs at once, and returns the error of the first in the
// list that has one.
func Together(jobs ...func() error) error {
	errs := make([]error, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { errs[i] = job() })
	}
	running.Wait()
	return cmp.Or(errs...)
}
