package cachesync

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
)

// StatusOptions tune [Service.Status].
type StatusOptions struct {
	// Verify also compares the index with the objects. That lists the whole namespace, and
	// asks about each object that has changed since this directory synced it, or has the wrong
	// size. With [Config].Checksum it downloads each object, and checks its bytes.
	Verify bool
}

// Status says how a directory and its namespace differ. Paths are sorted, as in [Result].
type Status struct {
	// Local changed only in the directory, and Remote only in the bucket.
	Local, Remote Changes
	// Conflicts changed on both sides.
	Conflicts []string
	// ConflictKinds has the kind of each conflict.
	ConflictKinds map[string]ConflictKind
	// Skipped is what the sync leaves out on purpose: ignored paths, reserved names, symlinks.
	// A folder stands for all that is in it.
	Skipped []Problem
	// Warnings and Failures are those that a sync would have. If a sync would refuse to delete
	// so much, there is a warning for "." that matches [ErrTooManyDeletions].
	Warnings, Failures []Problem
	// Damage is what Verify has found wrong with objects, and with the index's own keys.
	Damage []Problem
	// LastSyncAt is when a pull, a push or a sync last ended with no error, or else zero.
	LastSyncAt time.Time
}

// Changes are what one side has done since the last sync.
type Changes struct{ Added, Edited, Deleted []string }

// Status compares the directory with the bucket, and changes neither. It takes no lock, so it
// works beside a running sync, whose work in progress may show as changes, or as damage.
//
// Conflicts give no error. If it finds damage, it returns the status together with an error
// that matches [ErrNeedsRepair].
func (s *Service) Status(ctx context.Context, o StatusOptions) (Status, error) {
	found, err := s.runner.Status(ctx, SyncOptions{}.task().Limit, o.Verify)
	holds := report.Distinct(slices.Concat(found.Pulled.Holds, found.Pushed.Holds))
	status := Status{
		Local: changesIn(found.Pushed), Remote: changesIn(found.Pulled), ConflictKinds: conflictKindsOf(holds),
		Skipped: problemsOf(holds, plan.Skipped), Failures: problemsOf(holds, plan.Failure), Damage: problemsOf(holds, plan.Damaged),
		LastSyncAt: found.LastSyncAt,
	}
	status.Conflicts = slices.Sorted(maps.Keys(status.ConflictKinds))
	skipped := paths.SetOf(report.PathsOf(holds, plan.Skipped))
	status.Warnings = slices.DeleteFunc(problemsOf(holds, plan.Warning, plan.Blocked), func(p Problem) bool { return skipped[p.Path] })
	return status, err
}

func changesIn(planned report.Outcome) Changes {
	c := Changes{Deleted: planned.Deleted}
	for _, path := range planned.Copied {
		if planned.Added[path] {
			c.Added = append(c.Added, path)
		} else {
			c.Edited = append(c.Edited, path)
		}
	}
	return c
}
