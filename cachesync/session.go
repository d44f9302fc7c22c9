package cachesync

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// task is what one call asks for.
type task struct {
	options Options
	// needsDir says that a missing directory is an error. Otherwise it is made.
	needsDir bool
	// onlyLooks is for a dry run that takes no lock, refuses nothing, and notes what is skipped.
	onlyLooks bool
	// selected, unless it is empty, is all that the call may carry over.
	selected selection
	// watch is set in the syncs of a watch.
	watch *watch
}

// session is what one call works with: the two sides, its settings, and where it reports.
type session struct {
	task
	*directory
	bucket    *remote.Bucket
	datastore *controlplane.Datastore
	transfers *transfers
	config    Config
	tuning    tuning
	log       *slog.Logger
	report    *report // of the direction that is under way
	meter     *meter
	// conflicted are the conflicts that the first direction of a sync has found, which the
	// second passes over.
	conflicted paths.Set
}

// oneWay runs a call that has one report.
func (s *Service) oneWay(ctx context.Context, goal plan.Goal, t task, work func(context.Context, *session) error) (Result, error) {
	isSync := goal == plan.Pull || goal == plan.Push
	ctx, end := telemetry.Span(ctx, "sync."+string(goal))
	var rep report
	t.needsDir = t.needsDir || goal == plan.Push
	err := s.inSession(ctx, t, &rep, func(ctx context.Context, s *session) error {
		err := work(ctx, s)
		if isSync && len(t.selected) == 0 {
			s.noteOutcome(err, &rep)
		}
		return err
	})
	result := rep.finish()
	err = s.describeFailure(ctx, string(goal), cmp.Or(err, errLeftOver(result)))
	if isSync && !t.options.DryRun {
		count(ctx, goal, result, err == nil)
	}
	end(err)
	return result, err
}

// count adds a pull or a push to the metrics.
func count(ctx context.Context, goal plan.Goal, r Result, succeeded bool) {
	telemetry.Sync{
		Direction: string(goal), Copied: len(r.Copied), Deleted: len(r.Deleted), Conflicts: len(r.Conflicts), Bytes: r.Bytes, Succeeded: succeeded,
	}.Record(ctx)
}

// noteOutcome records the time of a sync that has left nothing over.
func (s *session) noteOutcome(err error, reports ...*report) {
	for _, rep := range reports {
		err = cmp.Or(err, errLeftOver(rep.finish()))
	}
	if err == nil && !s.options.DryRun {
		s.store.NoteSync()
	}
}

// inSession waits for the service's turn, and runs work with the directory locked.
func (s *Service) inSession(ctx context.Context, t task, rep *report, work func(context.Context, *session) error) error {
	if err := pace.Ended(ctx); err != nil {
		return err
	}
	if !t.onlyLooks {
		select {
		case s.turn <- struct{}{}:
			defer func() { <-s.turn }()
		case <-ctx.Done():
			return pace.Ended(ctx)
		}
	}
	run := &session{
		task: t, datastore: s.datastore, transfers: s.transfers, config: s.config, tuning: s.tuning,
		log: s.config.Logger, report: rep, meter: &meter{report: s.config.Progress},
	}
	if t.onlyLooks {
		run.meter.report = nil // it would overlap with the calls of a sync
	}
	warn := func(path string, err error) { run.report.warn(path, err) }
	var err error
	if run.directory, err = openDirectory(ctx, s.disk, s.config, s.datastore.Location(), t, rep, warn); err != nil {
		return err
	}
	defer run.close()
	if err := run.loadIgnoreRules(); err != nil {
		return err
	}
	run.bucket = remote.New(remote.Config{
		Datastore: s.datastore, Namespace: s.config.Namespace, Concurrency: s.config.Concurrency, LockTTL: s.tuning.lockTTL, Log: run.log, Warn: warn,
	})
	return work(s.transfers.attach(ctx), run)
}
