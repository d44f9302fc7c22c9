package cachesync

import (
	"cmp"
	"context"
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// session is what one call works with: the two sides, its settings, and where it reports.
type session struct {
	*directory
	bucket    *remote.Bucket
	datastore *controlplane.Datastore
	transfers *transfers
	config    Config
	options   Options
	report    *report
	meter     *meter
}

// observed runs a pull or a push in a span and, unless it is a dry run, counts what it did.
func (s *Service) observed(ctx context.Context, goal plan.Goal, o Options, work func(context.Context, *session) error) (Result, error) {
	ctx, end := telemetry.Span(ctx, "sync."+string(goal))
	r, err := s.inSession(ctx, goal, o, work)
	if !o.DryRun {
		telemetry.Sync{
			Direction: string(goal), Copied: len(r.Copied), Deleted: len(r.Deleted), Conflicts: len(r.Conflicts), Bytes: r.Bytes, Succeeded: err == nil,
		}.Record(ctx)
	}
	end(err)
	return r, err
}

// inSession waits for the service's turn, and runs work with the directory locked.
func (s *Service) inSession(ctx context.Context, goal plan.Goal, o Options, work func(context.Context, *session) error) (Result, error) {
	var rep report
	err := s.inTurn(ctx, func() error {
		dir, err := openDirectory(ctx, s.disk, mirror{s.config.Dir, s.datastore.Location(), s.config.Namespace}, goal, o.DryRun, &rep)
		if err != nil {
			return err
		}
		defer dir.close()
		return work(s.transfers.attach(ctx), &session{
			directory: dir, transfers: s.transfers, datastore: s.datastore, config: s.config, options: o, report: &rep, meter: &meter{report: s.config.Progress},
			bucket: remote.New(remote.Config{
				Datastore: s.datastore, Namespace: s.config.Namespace, Concurrency: s.config.Concurrency, LockTTL: s.lockTTL, Warn: rep.warn,
			}),
		})
	})
	result, unfinished := rep.finish()
	if err = cmp.Or(err, unfinished); err != nil {
		return result, fmt.Errorf("%s %s: %w", goal, s.config.Dir, err)
	}
	return result, nil
}

func (s *Service) inTurn(ctx context.Context, work func() error) error {
	if err := pace.Ended(ctx); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return work()
	case <-ctx.Done():
		return pace.Ended(ctx)
	}
}
