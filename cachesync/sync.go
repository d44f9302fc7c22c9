package cachesync

import (
	"cmp"
	"context"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/session"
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
	done, err := s.runner.Sync(ctx, o.task())
	return syncResultOf(done), err
}

func (o SyncOptions) task() session.Task {
	return session.Task{DryRun: o.DryRun, Limit: cmp.Or(o.MaxDelete.limit, plan.Limit{Measure: plan.MassDeletion})}
}

func syncResultOf(done session.Outcomes) SyncResult {
	return SyncResult{resultOf(done.Pulled), resultOf(done.Pushed)}
}
