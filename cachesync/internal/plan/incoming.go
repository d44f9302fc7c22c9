package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
)

// These rules are for what comes into the directory.

var errNewNamespace = errors.New("the namespace is new: nothing has been synced to it yet. If it should have files, check its name and the datastore's URL")

func noteNewNamespace(d *draft) {
	if d.Index.Kind == index.KindNone {
		d.tell(".", Warning, errNewNamespace)
	}
}

// distrustRebuiltShards drops the bases that a rebuilt shard no longer agrees with. The repairing
// directory may have been behind this one, so a missing entry is then no deletion, and another
// one is a conflict.
func distrustRebuiltShards(d *draft) {
	d.plan.Corrections.Rebuilds = d.Index.Rebuilt
	for _, s := range d.steps {
		if s.Base.Exists() && !s.Base.AgreesWith(s.Entry) && d.Index.Rebuilt[s.Base.ShardOf(s.Path)] != "" {
			d.forget(s)
		}
	}
}

// distrustMovedRootCopies knows swamp's move of root data, which puts the root's old copy over ours
// and writes an entry with no hash. That is no edit of our file, so the two have no base in common.
func distrustMovedRootCopies(d *draft) {
	for _, s := range d.steps {
		if s.Base.AtRoot && s.Base.Version != "" && s.Entry.Exists() && s.Entry.SHA256 == "" && s.Base.HasNewsIn(s.Entry) {
			d.forget(s)
		}
	}
}

// dropWhatHasNoNews notes where an entry is now, if only that has changed.
func dropWhatHasNoNews(d *draft) {
	d.drop(func(s *Step) bool {
		if s.Base.HasNewsIn(s.Entry) {
			return false
		}
		if base := s.Base; base.Exists() {
			base.Shard = UnusualShard(s.Path, s.Shard)
			d.plan.Corrections.setBase(s.Path, base)
		}
		return true
	})
}

// distrustStamps has the next push read each file that has changed behind its stamp.
func distrustStamps(d *draft) {
	for _, s := range d.steps {
		if s.LocalKnown && s.Base.Stamp != "" && s.Local.SHA256 != s.Base.SHA256 {
			s.Amend().Base.Stamp = ""
		}
	}
}

// holdFoldedArrivals fails a path that the disk takes for another name. If any file is deleted
// first, as in a rename that changes only case, the name may be free by then, so it gets a try.
func holdFoldedArrivals(d *draft) {
	if slices.ContainsFunc(d.steps, (*Step).Deletes) {
		return
	}
	for s := range d.free() {
		if s.Copies() && errors.Is(s.LocalErr, worktree.ErrFolded) {
			d.hold(s, Failure, s.LocalErr)
		}
	}
}

// holdWhatFilesBlock lets a file become a folder, or the reverse, only if all that is in the way is deleted.
func holdWhatFilesBlock(d *draft) {
	for s := range d.free() {
		if s.Copies() {
			d.clearOrHold(s, s.Local.InTheWay, func(other *Step) bool { return other.Action == DeleteFile })
		}
	}
}

// clearOrHold has a step wait for the deletion of what is in its way, or holds it back if some of that stays.
func (d *draft) clearOrHold(s *Step, inTheWay []string, goes func(*Step) bool) {
	for _, path := range inTheWay {
		other := d.step(path)
		if other != nil && other.isPutOff {
			s.HoldBack() // it goes with that deletion
			return
		}
		if other == nil || !goes(other) {
			d.hold(s, Blocked, ErrInTheWay(path))
			return
		}
	}
	s.After = inTheWay
}

// ErrInTheWay explains a file that is a folder on the other side, or the reverse. Force
// does not settle that, since it would delete files that the loser never saw.
func ErrInTheWay(other string) error {
	return fmt.Errorf("%q is in the way, and one name cannot be both a file and a folder: rename or remove one", other)
}

// addGitFolders makes the two folders without which git does not know a repository. They may be
// empty, as refs is once it has been packed, and the index records no folders.
func addGitFolders(d *draft) {
	has := func(folder, name string) bool {
		file := path.Join(folder, name)
		s := d.step(file)
		return d.Bases.Of(file).Exists() || (s != nil && s.Copies())
	}
	for s := range d.free() {
		if name := paths.Name(s.Path); !s.Copies() || (name != "HEAD" && name != "config" && name != "packed-refs") {
			continue
		}
		if folder := path.Dir(s.Path); has(folder, "HEAD") && (has(folder, "config") || has(folder, "packed-refs")) {
			d.plan.Folders = append(d.plan.Folders, path.Join(folder, "objects"), path.Join(folder, "refs"))
		}
	}
	slices.Sort(d.plan.Folders)
	d.plan.Folders = slices.Compact(d.plan.Folders)
}

// orderIncoming deletes first, which also makes room on the disk.
func orderIncoming(d *draft) {
	for s := range d.free() {
		if s.Deletes() {
			s.phase = ClearTheWay
		}
	}
}
