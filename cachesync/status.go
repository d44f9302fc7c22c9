package cachesync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/internal/text"
)

// StatusOptions tune [Service.Status].
type StatusOptions struct {
	// Verify also compares the index with the objects. That lists the whole namespace, and
	// asks about each object that has changed since this directory synced it.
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
	var status Status
	var r reports
	t := SyncOptions{DryRun: true}.task()
	t.onlyLooks, t.needsDir = true, true
	err := s.inSession(ctx, t, &r.pulled, func(ctx context.Context, s *session) error {
		status.LastSyncAt = s.store.LastSync()
		if o.Verify {
			found, err := survey(ctx, s)
			if err != nil {
				return err
			}
			status.Damage = found.damage()
		}
		if s.rules.ID != "" {
			s.state.ForgetCaughtUp() // so that the bucket's ignored files are seen too
		}
		err := pullThenPush(ctx, s, &r)
		status.describe(s, &r)
		return err
	})
	if len(status.Damage) > 0 && (err == nil || errors.Is(err, ErrNeedsRepair)) {
		err = sentinel.Mark(ErrNeedsRepair, fmt.Errorf("the bucket is damaged at %s: run repair in a directory that has the files", text.Some(pathsOfProblems(status.Damage))))
	}
	return status, s.describeFailure(ctx, "status", err)
}

func (status *Status) describe(s *session, r *reports) {
	pulled, pushed := r.pulled.finish(), r.pushed.finish()
	status.Remote, status.Local = changesIn(pulled, s), changesIn(pushed, s)
	status.ConflictKinds = map[string]ConflictKind{}
	maps.Copy(status.ConflictKinds, pulled.ConflictKinds)
	maps.Copy(status.ConflictKinds, pushed.ConflictKinds)
	status.Conflicts = slices.Sorted(maps.Keys(status.ConflictKinds))

	status.Skipped = distinctProblems(r.pulled.skipped, r.pushed.skipped)
	skipped := paths.Set{}
	for _, problem := range status.Skipped {
		skipped[problem.Path] = true
	}
	status.Warnings = slices.DeleteFunc(distinctProblems(pulled.Warnings, pushed.Warnings), func(p Problem) bool { return skipped[p.Path] })
	status.Failures = distinctProblems(pulled.Failures, pushed.Failures)
}

func changesIn(dryRun Result, s *session) Changes {
	c := Changes{Deleted: dryRun.Deleted}
	for _, path := range dryRun.Copied {
		if s.state.Files[path].Exists() {
			c.Edited = append(c.Edited, path)
		} else {
			c.Added = append(c.Added, path)
		}
	}
	return c
}
