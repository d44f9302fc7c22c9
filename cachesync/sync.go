package cachesync

import (
	"cmp"
	"context"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// SyncOptions tune a sync in both directions. The zero value is the safe choice.
type SyncOptions struct {
	// DryRun reports what would happen, and changes nothing here or in the bucket.
	DryRun bool
	// MaxDelete limits the deletions on each side. By default, a sync refuses to delete
	// more than half of 20 or more files.
	MaxDelete DeleteLimit
}

// SyncResult says what a sync did in each direction. A conflict is in only one of the two.
type SyncResult struct{ Pulled, Pushed Result }

// Sync pulls and then pushes, without unlocking the directory in between. It creates the
// directory if need be. Conflicts and failures of single paths do not keep it from pushing
// the rest.
//
// It gives [ErrTooManyDeletions] before it changes anything. [Result] describes the other errors.
func (s *Service) Sync(ctx context.Context, o SyncOptions) (SyncResult, error) {
	return s.bothWays(ctx, o.task(), pullThenPush)
}

func (o SyncOptions) task() task {
	return task{options: Options{DryRun: o.DryRun, MaxDelete: cmp.Or(o.MaxDelete, massDeletion)}}
}

// reports has a report for each direction of a sync.
type reports struct {
	pulled, pushed report
	// idle says that a watch was notified of what proved to be no change, so that there was no sync.
	idle bool
}

// bothWays runs a call that has a report for each direction.
func (s *Service) bothWays(ctx context.Context, t task, work func(context.Context, *session, *reports) error) (SyncResult, error) {
	ctx, end := telemetry.Span(ctx, "sync")
	var r reports
	err := s.inSession(ctx, t, &r.pulled, func(ctx context.Context, s *session) error { return work(ctx, s, &r) })
	result := SyncResult{r.pulled.finish(), r.pushed.finish()}
	if !t.options.DryRun && !r.idle {
		count(ctx, plan.Pull, result.Pulled, cmp.Or(err, errLeftOver(result.Pulled)) == nil)
		count(ctx, plan.Push, result.Pushed, cmp.Or(err, errLeftOver(result.Pushed)) == nil)
	}
	err = s.describeFailure(ctx, "sync", cmp.Or(err, errLeftOver(result.Pulled, result.Pushed)))
	end(err)
	return result, err
}

func pullThenPush(ctx context.Context, s *session, r *reports) error {
	in, err := findIncoming(ctx, s)
	if err != nil {
		return err
	}
	defer in.early.stop()
	if len(in.gone)+len(in.arrivals) > 0 && !s.onlyLooks {
		if err := checkBeforePulling(ctx, s, in); err != nil {
			return err
		}
	}
	if err := takeIncoming(ctx, s, in); err != nil {
		return err
	}
	if s.options.DryRun { // the pull may have brought new rules, or would have
		s.adoptRules(in.rules)
	} else if err := s.loadIgnoreRules(); err != nil {
		return err
	}
	s.turnTo(&r.pushed)
	err = push(ctx, s)
	s.noteOutcome(err, &r.pulled, &r.pushed)
	return err
}

// checkBeforePulling refuses what the push would, while nothing has been changed yet.
func checkBeforePulling(ctx context.Context, s *session, in *incoming) error {
	quiet := *s
	quiet.report = &report{} // the push finds the same problems
	o, err := scanOutgoing(ctx, &quiet)
	if err != nil || !s.options.MaxDelete.limit.IsExceeded(len(o.missing(&quiet)), s.state.CountSynced()) {
		return err
	}
	if err := o.complete(ctx, &quiet); err != nil { // only hashes tell a deletion from a move
		return err
	}
	return checkOutgoingDeletions(s, o, in.gone)
}

// turnTo ends one direction of a sync, and begins the other.
func (s *session) turnTo(next *report) {
	s.conflicted = paths.Set{}
	for _, path := range s.report.finish().Conflicts {
		s.conflicted[path] = true
	}
	s.report = next
}

// isLeftOut reports a path that the call must not carry over, although it is synced.
func (s *session) isLeftOut(path string) bool {
	return s.conflicted[path] || (len(s.selected) > 0 && !s.selected.covers(path))
}
