package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
)

// These rules leave out what a call cannot reach, or was not asked to.

// Selection is the files and folders that the user named.
type Selection []string

// Covers reports whether a path is named, is in a folder that is, or would belong to the same
// database as a file that is.
func (named Selection) Covers(path string) bool {
	return slices.ContainsFunc(named, func(name string) bool {
		return paths.IsAtOrBelow(path, name) || paths.DatabaseOf(path) == paths.DatabaseOf(name)
	})
}

// holdLeftOut needs to tell nothing. An unmounted folder has failed by name, and a conflict is
// in the result of the sync's other direction.
func holdLeftOut(d *draft) {
	for s := range d.free() {
		if d.Conflicted[s.Path] {
			s.heldAs = Blocked
		}
		if d.Conflicted[s.Path] || d.Unmounted.Covers(s.Path) || (len(d.Selected) > 0 && !d.Selected.Covers(s.Path)) {
			s.HoldBack()
		}
	}
}

// failUnknownSelections names each selected path that is neither synced nor about to be, which
// is most likely mistyped, or that is ignored.
func failUnknownSelections(d *draft) {
	for _, name := range d.Selected {
		isCovered := func(s *Step) bool { return Selection{name}.Covers(s.Path) }
		if d.Rules.InForce.Ignores(name, false) {
			outermost, why := d.Rules.InForce.Explain(name, false)
			d.tell(outermost, Failure, why)
		} else if slices.Contains(d.Unknown, name) && !slices.ContainsFunc(d.steps, isCovered) {
			d.tell(name, Failure, errNothingAt("the sync"))
		}
	}
}

func errNothingAt(source string) error {
	return fmt.Errorf("%w: %s has nothing at that path, which is relative to the synced directory", driver.ErrNotFound, source)
}

// IsReserved reports whether a name is one of those that are never synced.
func IsReserved(path string, isFolder bool) bool {
	if isFolder {
		path += "/"
	}
	return paths.NeverSynced(path)
}

func notePassedOver(d *draft) {
	for _, path := range slices.Sorted(maps.Keys(d.PassedOver)) {
		isFolder := d.PassedOver[path]
		if !IsReserved(path, isFolder) {
			outermost, why := d.Rules.InForce.Explain(path, isFolder)
			d.tell(outermost, Skipped, why)
		} else if path != paths.StateFolder {
			d.tell(path, Skipped, errors.New("its name is reserved by the bucket's format, and is never synced"))
		}
	}
}

// noteScanProblems also holds back the journal's paths that the scan could not see.
func noteScanProblems(d *draft) {
	hidden := paths.Set{}
	for _, path := range slices.Sorted(maps.Keys(d.Hidden)) {
		hidden[path] = true
		switch cause := d.Hidden[path]; {
		case errors.Is(cause, fs.ErrNotExist): // it has vanished since it was listed, which the next push sees
		case errors.Is(cause, worktree.ErrNotRegular):
			d.warnOfSkipping(path, cause)
		default:
			d.tell(path, Failure, cause)
		}
	}
	for s := range d.free() {
		if hidden.Covers(s.Path) {
			s.HoldBack()
		}
	}
}

// finderIcon is the file in which macOS keeps a folder's icon. Its name cannot be a key, and
// its user can neither see nor rename it.
const finderIcon = "Icon\r"

func holdUnusableNames(d *draft) {
	for s := range d.free() {
		switch {
		case s.Unusable == nil:
			continue
		case paths.Name(s.Path) == finderIcon:
			s.HoldBack()
			d.warnOfSkipping(s.Path, s.Unusable)
		default:
			d.hold(s, Failure, s.Unusable)
		}
		s.isStranded = true
	}
}

func holdUnusableEntries(d *draft) {
	for s := range d.free() {
		switch {
		case s.Unusable == nil:
		case len(s.Path) > 4*layout.MaxKey: // it may be megabytes long
			s.HoldBack()
			d.tell(text.Excerpt(s.Path), Failure, s.Unusable)
		default:
			d.hold(s, Failure, s.Unusable)
		}
	}
}

// dropOtherNamespaces keeps a push's path as a held one, since a file may have been moved there.
func dropOtherNamespaces(d *draft) {
	d.drop(func(s *Step) bool {
		if !d.Index.Foreign[paths.TopFolder(s.Path)] || (s.Held && !s.Unfinished) {
			return false
		}
		d.warnOfSkipping(s.Path, remote.ErrInNamespace)
		s.HoldBack()
		s.isStranded = true
		s.Amend().Unfinished = false // not even its entry may be mended
		return d.Goal != Push
	})
}
