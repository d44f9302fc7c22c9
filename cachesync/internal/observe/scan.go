package observe

import (
	"context"
	"fmt"
	"maps"
	"path"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// scan finds how the directory may differ from the state. It makes no request, and reads no file
// but those with ignore rules.
func (o *Observation) scan(ctx context.Context) error {
	return o.scanOnly(ctx, o.scope())
}

// scanOnly takes nil for the whole directory.
func (o *Observation) scanOnly(ctx context.Context, only paths.Set) error {
	s := &o.Snapshot
	s.Changes = nil
	s.Hidden = map[string]error{}
	o.stamps = map[string]string{}
	if only == nil {
		o.Log.DebugContext(ctx, "scanning the directory")
		o.ScanBegan = time.Now()
	}
	if err := o.Tree.Scan(ctx, worktree.Scan{Only: only, Enter: o.Watch.Enter, Skip: o.skips, Visit: o.visit}); err != nil {
		return err
	}
	for path := range o.State.Journal {
		if o.stamps[path] == "" && only != nil { // only a full scan may take it for deleted
			return o.scanOnly(ctx, nil)
		}
		if o.stamps[path] == "" || o.Rules.InForce.Ignores(path, false) {
			o.add(path)
		}
	}
	if only == nil {
		s.DeletionUnderWay = o.Watch.IsDeleting(o.addMissing(), o.ScanBegan)
	}
	sortByPath(s.Changes)
	o.markResting()
	o.readFolderRules()
	return o.confirmMounts()
}

// scope returns the paths that a watch has heard of, or nil for a full scan. No file is taken for
// deleted on less than that, which must tell whether it was moved, and how many went.
func (o *Observation) scope() paths.Set {
	heard := o.Watch.Scope(o.Rules.InForce)
	if heard == nil {
		return nil
	}
	heard = maps.Clone(heard)
	for path := range o.State.Journal {
		heard[path] = true
	}
	only := paths.Set{}
	for changed := range heard {
		if o.State.Files.HasFolder(changed) { // anything in it may be gone
			return nil
		}
		for _, path := range paths.DatabaseFiles(paths.DatabaseOf(changed)) {
			if base := o.State.Files.Of(path); base.Exists() && !base.Ignored && !o.Snapshot.Conflicted[path] && !o.Tree.HasFile(path) {
				return nil
			}
			only[path] = true
		}
	}
	return only
}

func (o *Observation) skips(path string, isFolder bool) bool {
	skipped := o.Unmounted[path] || o.passesOver(path, isFolder)
	if skipped && paths.DatabaseOf(path) != path { // a database is guarded even if a sidecar is not sent
		o.stamps[path] = o.Tree.StampOf(path)
	}
	return skipped
}

// visit takes a file whose stamp is new for a change, until it has been hashed.
func (o *Observation) visit(f worktree.Found) error {
	if f.Err != nil {
		o.Snapshot.Hidden[f.Path] = f.Err
		return nil
	}
	o.stamps[f.Path] = f.Stamp
	base := o.State.Files.Of(f.Path)
	_, unfinished := o.State.Journal[f.Path]
	if !unfinished && base.Stamp == f.Stamp && !o.Checksum && (f.Executable == base.Executable || !o.Tree.KeepsExecutableBit()) {
		return nil
	}
	c := o.add(f.Path)
	c.Found = f.Stamp
	if !base.Exists() {
		c.Unusable = o.Bucket.CheckPath(f.Path)
	}
	if c.Unusable == nil && f.Size > layout.MaxObject {
		return fmt.Errorf("%w: %q has %d bytes, and a synced file at most %d GiB; nothing was sent",
			controlplane.ErrTooLarge, f.Path, f.Size, layout.MaxObject>>30)
	}
	return nil
}

// addMissing adds the synced files that the scan did not meet. It returns their paths, together with
// those of the journal that it did not meet.
func (o *Observation) addMissing() (missing []string) {
	var byStamp map[string][]string
	for path, base := range o.State.Files.All() {
		if _, unfinished := o.State.Journal[path]; o.stamps[path] == "" && !unfinished && !base.Ignored {
			o.add(path)
		}
	}
	for _, c := range o.Snapshot.Changes {
		if c.Found != "" {
			continue
		}
		missing = append(missing, c.Path)
		if paths.Name(c.Path) == ignore.File {
			_, err := o.Root.DescribeFolder(path.Dir(c.Path))
			c.FolderRemains = err == nil
		}
		stamp := o.Tree.StampOf(c.Path)
		if stamp == "" {
			continue
		}
		if byStamp == nil {
			byStamp = map[string][]string{}
			for path, stamp := range o.stamps {
				byStamp[stamp] = append(byStamp[stamp], path)
			}
		}
		c.StillLeadsToAFile = true
		c.Twins = byStamp[stamp]
	}
	return missing
}
