package observe

import (
	"context"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
)

// While a watch waits for a long transfer, it pushes small edits beside it. Those are changes that
// need no look at the rest of the directory: no deletion, no database and no rules.

const largestSmallEdit = 1 << 20

// Edits are what a watch has heard of since its sync began.
type Edits struct {
	Paths paths.Set
	// MayBeMoves says that synced files may have gone, so that a new one may be the other end of a move.
	MayBeMoves bool
}

// ObserveSmallEdits is Observe for a push of those edits that can go beside a transfer.
// isBusy reports the paths that the transfer may still touch.
func (o *Observer) ObserveSmallEdits(ctx context.Context, r plan.Request, edits Edits, isBusy func(path string) bool) (*Observation, error) {
	seen := o.newObservation(r)
	seen.stamps = map[string]string{}
	if !o.areRulesAsRead() {
		return seen, nil
	}
	visit := func(f worktree.Found) error {
		isSmall := f.Err == nil && f.Size <= largestSmallEdit
		mayBeMoved := edits.MayBeMoves && !o.State.Files.Of(f.Path).Exists()
		if !isSmall || mayBeMoved || isBusy(f.Path) || !o.standsAlone(f.Path, isBusy) {
			return nil
		}
		return seen.visit(f)
	}
	if err := o.Tree.Scan(ctx, worktree.Scan{Only: edits.Paths, Enter: o.Watch.Enter, Skip: seen.skips, Visit: visit}); err != nil {
		return nil, err
	}
	sortByPath(seen.Snapshot.Changes)
	seen.readFolderRules()
	return seen, o.confirmMounts()
}

// standsAlone reports whether a file is neither an ignore file, nor may be one of several of a database.
func (o *Observer) standsAlone(path string, isBusy func(string) bool) bool {
	isKnown := func(sidecar string) bool {
		return o.State.Files.Of(sidecar).Exists() || isBusy(sidecar) || o.Tree.StampOf(sidecar) != ""
	}
	return paths.Name(path) != ignore.File && paths.DatabaseOf(path) == path && !slices.ContainsFunc(paths.DatabaseFiles(path)[1:], isKnown)
}
