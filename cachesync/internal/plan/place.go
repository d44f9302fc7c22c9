package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/text"
)

// A state vouches only for the place that it was made in: one directory, with certain file
// systems mounted in it. Anywhere else, a missing file was not deleted. It was never there.

var errUnmounted = errors.New("it was a mount point at the last sync and is none now, so its files are left alone: mount it again, or remove " +
	paths.State + " and pull to have them here")

// Place is where the directory is, and where its state says that it was.
type Place struct {
	// RecordedDirectory is empty if an older program wrote the state.
	Directory, RecordedDirectory string
	Mounts, RecordedMounts       map[string]string
	// Remounted are the folders that have something else mounted than before, outermost first.
	Remounted []string
	// Doubted are the synced or unfinished paths in those folders, with their files read. If the
	// directory may be another, they are all such paths, with only Found.
	Doubted []*Change
	// StateFolderSeemsCopied is evidence for a state that tells nothing else.
	StateFolderSeemsCopied bool
}

// Settle returns a plan with no steps, which drops the bases that the state cannot vouch for
// here. It also returns the folders whose files are out of reach.
func Settle(place Place) (p Plan, unmounted paths.Set) {
	p.Corrections.Directory = place.Directory
	p.Corrections.Mounts = map[string]string{}
	maps.Copy(p.Corrections.Mounts, place.Mounts)
	unmounted = paths.Set{}
	switch place.RecordedDirectory {
	case place.Directory:
		for _, folder := range place.Remounted {
			if p.settleMount(place, folder) {
				unmounted[folder] = true
			}
		}
	case "":
		if !place.stampsFit() {
			p.forgetMissing(place.Doubted)
		}
	default:
		p.forgetMissing(place.Doubted)
		p.Corrections.DisownPushes = true
	}
	return p, unmounted
}

// stampsFit reports whether the files suggest that the state was made here.
func (place Place) stampsFit() bool {
	var anyStamp, anyFile bool
	for _, c := range place.Doubted {
		if worktree.SameInode(c.Base.Stamp, c.Found) {
			return true
		}
		anyStamp = anyStamp || c.Base.Stamp != ""
		anyFile = anyFile || (c.Base.Exists() && c.Found != "")
	}
	return anyFile && !anyStamp && !place.StateFolderSeemsCopied
}

// forgetMissing makes a copy of a state true of the files that came with it.
func (p *Plan) forgetMissing(known []*Change) {
	var missing []string
	for _, c := range known {
		if c.Found != "" {
			continue
		}
		if c.Base.Exists() && !c.Intent.Delete {
			missing = append(missing, c.Path)
		}
		p.Corrections.Forget = append(p.Corrections.Forget, c.Path)
	}
	if len(missing) > 0 {
		p.Holds = append(p.Holds, Hold{paths.StateFolder, Warning,
			fmt.Errorf("it seems to have been copied from another directory, so what is missing here is not taken as deleted, and a pull fetches it: %s", text.Some(missing))})
	}
}

// settleMount deals with a folder that shows another file system than at the last sync. If
// it is a bare mount point, the sync waits for the files to come back. Otherwise, it keeps
// the bases only of the files that are unchanged, since the others may be older, not newer.
func (p *Plan) settleMount(place Place, folder string) (isBare bool) {
	inside := slices.DeleteFunc(slices.Clone(place.Doubted), func(c *Change) bool { return !paths.IsAtOrBelow(c.Path, folder) })
	if place.Mounts[folder] == "" && !slices.ContainsFunc(inside, func(c *Change) bool { return c.Found != "" }) {
		p.Corrections.Mounts[folder] = place.RecordedMounts[folder]
		p.Holds = append(p.Holds, Hold{folder, Failure, errUnmounted})
		return true
	}
	differing := slices.DeleteFunc(inside, func(c *Change) bool { return c.Local.Exists() && c.Local.SHA256 == c.Base.SHA256 })
	for _, c := range differing {
		p.Corrections.Forget = append(p.Corrections.Forget, c.Path)
	}
	if len(differing) > 0 {
		p.Corrections.DisownPushes = true
		p.Holds = append(p.Holds, Hold{folder, Warning,
			errors.New("it shows another file system than at the last sync, so what is missing there is not taken as deleted, and what differs is a conflict: pull")})
	}
	return false
}
