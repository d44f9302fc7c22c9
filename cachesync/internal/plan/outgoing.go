package plan

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
)

// These rules are for what goes into the bucket.

// IsMissing reports whether a push finds no file at the path, and may act on that.
func (s *Step) IsMissing() bool { return !s.Held && !s.Local.Exists() }

// dropUntouched gives a file whose bytes have proved unchanged its new stamp.
func dropUntouched(d *draft) {
	d.drop(func(s *Step) bool {
		if s.Held || !s.Local.Exists() || s.Local.SHA256 != s.Base.SHA256 {
			return false
		}
		s.Amend().Base.Stamp = s.Local.Stamp
		d.plan.Corrections.setBase(s.Path, s.Base)
		return !s.Unfinished && !d.plan.userChangedBit(s)
	})
}

// holdFoldedNames keeps a disk's own way of spelling out of the bucket. On a disk that folds
// names, a synced path can be missing from the scan and still lead to a file, which the
// scan met under another spelling. That is no deletion, and the other is no new file.
func holdFoldedNames(d *draft) {
	for s := range d.free() {
		if !s.StillLeadsToAFile {
			continue
		}
		if slices.ContainsFunc(s.Twins, func(twin string) bool { return d.wasRenamedByUser(s.Path, twin) }) {
			continue
		}
		s.HoldBack()
		if len(s.Twins) > 0 { // otherwise it was only made again since the scan
			d.tell(s.Path, Warning, worktree.ErrFolded)
		}
		for _, twin := range s.Twins {
			if other := d.step(twin); other != nil && !other.Base.Exists() {
				other.HoldBack()
			}
		}
	}
}

// wasRenamedByUser reports whether only the user can have turned one spelling into the other.
// A disk keeps the case that it is given, unless it has the name in another case already.
func (d *draft) wasRenamedByUser(from, to string) bool {
	for step := range paths.Steps(to) {
		if !paths.IsAtOrBelow(from, step) && (d.Bases.HasFolder(step) || d.Bases.Of(step).Exists()) {
			return false
		}
	}
	return strings.EqualFold(from, to)
}

// askForEntries leaves a push with nothing to send without a request. The move of root records
// needs a sound index too.
func askForEntries(d *draft) {
	d.plan.Migrate = d.Unmigrated && !d.ForStatus
	if d.Index.Known {
		return
	}
	if !d.ask(AboutEntries, func(s *Step) bool { return !s.Held || (s.Unfinished && !s.IsResting()) }) && d.plan.Migrate {
		d.plan.Question.Topic = AboutEntries
	}
}

func warnOfRootCopies(d *draft) {
	for s := range d.free() {
		if s.HasRootCopy {
			d.tell(s.Path, Warning, errors.New("the root has a copy of it from before the upgrade, and swamp's next push into this namespace would put that back: delete the root's copy, unless something else reads it"))
		}
	}
}

// holdWhatEntriesBlock holds back each new file that an indexed path is in the way of. A bucket can
// hold both "f" and "f/y", and a directory cannot. Two pushes at the same moment can still
// both succeed; a pull then reports the pair.
func holdWhatEntriesBlock(d *draft) {
	added := paths.Set{}
	for s := range d.free() {
		if s.Local.Exists() && !s.Entry.Exists() {
			added[s.Path] = true
		}
	}
	folders := paths.FoldersOf(maps.Keys(added))
	above := paths.Set{}
	inside := map[string][]string{}
	for _, indexed := range d.Index.Paths {
		if folders[indexed] {
			above[indexed] = true
		}
		for folder := range paths.Parents(indexed) {
			if added[folder] {
				inside[folder] = append(inside[folder], indexed)
			}
		}
	}
	for s := range d.free() {
		if !added[s.Path] {
			continue
		}
		inTheWay := slices.Sorted(slices.Values(inside[s.Path]))
		for folder := range paths.Parents(s.Path) {
			if above[folder] {
				inTheWay = append(inTheWay, folder)
			}
		}
		d.clearOrHold(s, inTheWay, func(other *Step) bool { return other.Deletes() || other.IsGoneFromBucket() })
	}
}

// IsGoneFromBucket reports whether the object is known not to exist.
func (c *Change) IsGoneFromBucket() bool { return c.ObjectKnown && !c.Object.Exists() }

// orderOutgoing uploads first and deletes last, except where a file becomes a folder or the reverse.
func orderOutgoing(d *draft) {
	inTheWay := paths.Set{}
	for s := range d.free() {
		maps.Copy(inTheWay, paths.SetOf(s.After))
	}
	for _, s := range d.steps {
		if inTheWay[s.Path] {
			s.phase = ClearTheWay
		} else if s.Deletes() {
			s.phase = Delete
		}
	}
}
