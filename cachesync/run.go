package cachesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/internal/pace"
)

type direction string

const (
	pulling direction = "pull"
	pushing direction = "push"
)

// run is one pull or push, with the directory locked.
type run struct {
	*Service
	Options
	tally
	gauge gauge
	tree  *tree
	state *state
	slots chan struct{} // see takeSlot
}

func (s *Service) sync(ctx context.Context, d direction, o Options, work func(*run, context.Context) error) (Result, error) {
	r := &run{Service: s, Options: o, gauge: gauge{report: s.config.Progress}, slots: make(chan struct{}, s.config.Concurrency)}
	err := r.locked(ctx, d, work)
	result, unfinished := r.finish()
	if err = cmp.Or(err, unfinished); err != nil {
		return result, fmt.Errorf("%s %s: %w", d, s.config.Dir, err)
	}
	return result, nil
}

func (r *run) locked(ctx context.Context, d direction, work func(*run, context.Context) error) (err error) {
	if err := pace.Ended(ctx); err != nil {
		return err
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return pace.Ended(ctx)
	}

	if d == pulling && !r.DryRun {
		if err := os.MkdirAll(r.config.Dir, 0o777); err != nil {
			return err
		}
	}
	r.tree, err = openTree(r.config.Dir, r.DryRun)
	switch {
	case errors.Is(err, fs.ErrNotExist) && d == pulling && r.DryRun:
		r.tree = &tree{}
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the directory is missing, which is not taken as deleting every file: %w", err)
	case err != nil:
		return err
	}
	defer r.tree.close()

	if r.state, err = r.tree.loadState(r.datastore.Location(), r.config.Namespace); err != nil {
		return err
	}
	if err := r.replayLog(ctx); err != nil {
		return err
	}
	return work(r, ctx)
}

// save writes the state if it has changed.
func (r *run) save() error {
	if r.DryRun || !r.state.changed {
		return nil
	}
	return r.tree.saveState(r.state)
}

// takeSlot waits until fewer than Concurrency files have a request under way. It
// needs no context: those files give up their slots when theirs ends.
func (r *run) takeSlot() (release func()) {
	r.slots <- struct{}{}
	return func() { <-r.slots }
}

// each runs work on the items, limit at a time, until one fails. Its goroutines
// last, since each new one would grow its stack again for the SDK's deep calls.
func each[T any](ctx context.Context, limit int, items []T, work func(context.Context, T) error) error { // any: paths, shards and changes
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

// together runs the jobs side by side, and returns the error of the first in the
// list that has one.
func together(jobs ...func() error) error {
	errs := make([]error, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { errs[i] = job() })
	}
	running.Wait()
	return cmp.Or(errs...)
}
