package cachesync

import (
	"context"
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/session"
)

// RestoreOptions say what to bring back. The zero value brings back the bucket's files
// that are missing here, and replaces none.
type RestoreOptions struct {
	// Paths, if any, are the files or folders to bring back, relative to the directory;
	// "." is all of it. They are replaced even if they have changed here.
	Paths []string
	// FromTrash takes the files from the trash and not from the bucket: for each path, it brings
	// back the version that a pull or a restore last deleted or replaced. It makes no request.
	// What comes back is a local change, which the next push sends.
	FromTrash bool
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
}

// Restore brings files back into the directory, and lists them in [Result].Copied. It
// deletes nothing, and never writes to the bucket. What it replaces goes to the trash.
// An SQLite database comes back together with its sidecars, and never beside those of another moment.
//
// A path that names nothing to bring back is a failure that matches
// [controlplane.ErrNotFound]. One that leads out of the directory gives
// [controlplane.ErrInvalidKey], before anything is done.
func (s *Service) Restore(ctx context.Context, o RestoreOptions) (Result, error) {
	named, err := selectPaths(o.Paths)
	if err != nil {
		return Result{}, fmt.Errorf("restore %s: %w", s.runner.Dir, err)
	}
	t := session.Task{DryRun: o.DryRun, Selected: named}
	if !o.FromTrash {
		return s.oneWay(ctx, plan.Restore, t)
	}
	if _, err := s.runner.Disk.Lstat(s.runner.Dir); err != nil { // a mistyped directory would be made, and its trash found empty
		return Result{}, fmt.Errorf("restore %s: there is no trash to restore from: %w", s.runner.Dir, err)
	}
	return s.oneWay(ctx, plan.RestoreFromTrash, t)
}
