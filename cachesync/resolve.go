package cachesync

import (
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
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
	goal, work := plan.Pull, pull
	if o.Keep == KeepLocal {
		goal, work = plan.Push, push
	}
	named, err := selectPaths(o.Paths)
	switch {
	case o.Keep != KeepLocal && o.Keep != KeepRemote:
		return Result{}, fmt.Errorf("cachesync: ResolveOptions.Keep is %q, and must be KeepLocal or KeepRemote", o.Keep)
	case len(o.Paths) == 0:
		return Result{}, errors.New("cachesync: ResolveOptions.Paths is required")
	case err != nil:
		return Result{}, s.describeFailure(ctx, string(goal), err)
	}
	return s.oneWay(ctx, goal, task{options: Options{DryRun: o.DryRun, Force: true, MaxDelete: o.MaxDelete}, needsDir: true, selected: named}, work)
}

// failUnknownSelections names each selected path that is neither synced nor about to be, which
// is most likely mistyped, or that is ignored.
func failUnknownSelections(s *session, changes []*change) {
	for _, name := range s.selected {
		known := name == "." || s.state.Files[name].Exists() || s.state.HasFolder(name) || s.tree.StampOf(name) != ""
		for _, c := range changes {
			known = known || selection{name}.covers(c.Path)
		}
		if s.rules.Ignores(name, false) {
			s.report.fail(s.rules.Explain(name, false))
		} else if !known {
			s.report.fail(name, errNothingAt("the sync"))
		}
	}
}
