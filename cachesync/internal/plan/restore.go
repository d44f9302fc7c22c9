package plan

import (
	"errors"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

// BringBack copies a file from the trash into the directory, where it is a local change.
const BringBack Action = "bring back"

// pickWhatToRestore keeps the selected paths, with the other files of their databases. With no
// selection, it keeps the missing ones that are not ignored.
func pickWhatToRestore(d *draft) {
	source := "the index"
	if d.Goal == RestoreFromTrash {
		source = "the trash"
	}
	for _, name := range d.Selected {
		if !slices.ContainsFunc(d.steps, func(s *Step) bool { return paths.IsAtOrBelow(s.Path, name) }) {
			d.tell(name, Failure, errNothingAt(source))
		}
	}
	d.drop(func(s *Step) bool {
		if len(d.Selected) == 0 {
			return s.Found != "" || d.isIgnored(s)
		}
		isNamed := slices.ContainsFunc(d.Selected, func(name string) bool { return paths.IsAtOrBelow(s.Path, name) })
		isSidecarOfNamed := d.isInDatabase(s) && slices.Contains(d.Selected, paths.DatabaseOf(s.Path))
		return paths.NeverSynced(s.Path) || (!isNamed && !isSidecarOfNamed)
	})
}

// holdWhatHasAppeared spares a file that has appeared since it was picked for being missing.
func holdWhatHasAppeared(d *draft) {
	for s := range d.free() {
		if len(d.Selected) == 0 && s.Local.Exists() {
			s.HoldBack()
		}
	}
}

func takeLatestFromTrash(d *draft) {
	for s := range d.free() {
		s.Action = BringBack
		s.From = s.Kept[len(s.Kept)-1]
		if s.Base.Exists() && !s.Local.Exists() {
			d.tell(s.Path, Warning, errors.New("the trash's version is older than the one that was last synced: for that, restore this path from the bucket"))
		}
	}
}
