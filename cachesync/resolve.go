package cachesync

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/session"
	"github.com/bucketplane/bucketplane/controlplane"
)

// Resolution says which side of a conflict wins in [Service.Resolve].
type Resolution string

// The resolutions.
const (
	KeepLocal  Resolution = "local"  // the directory's version
	KeepRemote Resolution = "remote" // the bucket's version
)

// ResolveOptions say which conflicts to settle, and how.
type ResolveOptions struct {
	// Paths are the files or folders to settle, relative to the directory. At least one is
	// required.
	Paths []string
	// Keep is the side that wins. It is required.
	Keep Resolution
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
	// MaxDelete limits the deletions. By default there is no limit.
	MaxDelete DeleteLimit
}

// Resolve settles the conflicts of some paths, and leaves all other paths alone. It is a forced
// push of those paths, or a forced pull, so a local file that loses goes to the trash. The files
// of an SQLite database are settled together.
//
// A path that neither side knows is a failure that matches [controlplane.ErrNotFound]. One that
// leads out of the directory gives [controlplane.ErrInvalidKey], before anything is done.
func (s *Service) Resolve(ctx context.Context, o ResolveOptions) (Result, error) {
	goal := plan.Pull
	if o.Keep == KeepLocal {
		goal = plan.Push
	}
	named, err := selectPaths(o.Paths)
	switch {
	case o.Keep != KeepLocal && o.Keep != KeepRemote:
		return Result{}, fmt.Errorf("cachesync: ResolveOptions.Keep is %q, and must be KeepLocal or KeepRemote", o.Keep)
	case len(o.Paths) == 0:
		return Result{}, errors.New("cachesync: ResolveOptions.Paths is required")
	case err != nil:
		return Result{}, fmt.Errorf("%s %s: %w", goal, s.runner.Dir, err)
	}
	return s.oneWay(ctx, goal, session.Task{DryRun: o.DryRun, Force: true, Limit: o.MaxDelete.limit, NeedsDir: true, Selected: named})
}

// selectPaths checks the paths that a user has named, and spells them as the sync does.
func selectPaths(given []string) (named plan.Selection, err error) {
	for _, spelt := range given {
		name := path.Clean(filepath.ToSlash(spelt))
		if spelt == "" || (name != "." && !paths.IsInside(name)) {
			return nil, fmt.Errorf("%w: %.300q is not a path in the directory, relative to it", controlplane.ErrInvalidKey, spelt)
		}
		named = append(named, name)
	}
	return named, nil
}
