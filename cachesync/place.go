package cachesync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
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

// checkPlace drops the bases that the state cannot vouch for here.
func (d *directory) checkPlace(ctx context.Context, rep *report) error {
	identity, err := d.tree.Identity()
	if errors.Is(err, fs.ErrNotExist) && d.readOnly {
		return nil // it was never synced
	}
	if err != nil {
		return err
	}
	folders := paths.FoldersOf(maps.Keys(d.state.Journal))
	for folder := range d.state.Folders() {
		folders[folder] = true
	}
	mounts := d.tree.MountsAmong(folders)

	switch d.state.Directory {
	case identity:
		for _, folder := range changedMounts(d.state.Mounts, mounts, folders) {
			d.checkMount(ctx, folder, mounts, rep)
		}
	case "": // an older program wrote the state
		if !d.stampsFit() {
			d.forgetMissing()
		}
	default:
		d.forgetMissing()
		d.state.DisownPushes()
	}
	d.state.SetPlace(identity, mounts)
	return nil
}

// knownPaths returns those that have a base, and those in the journal.
func (d *directory) knownPaths() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(d.state.Files)), maps.Keys(d.state.Journal))
}

// stampsFit reports whether the files suggest that the state was made here.
func (d *directory) stampsFit() bool {
	anyStamp, anyFile := false, false
	for path, base := range d.state.Files {
		now := d.tree.StampOf(path)
		if worktree.SameInode(base.Stamp, now) {
			return true
		}
		anyStamp, anyFile = anyStamp || base.Stamp != "", anyFile || now != ""
	}
	return anyFile && !anyStamp && !d.stateFolderSeemsCopied()
}

// stateFolderSeemsCopied is for a state with no stamps, such as a pull leaves. Every sync
// leaves an empty temporary folder, which git does not carry, and a copy that keeps times
// has a state that is older than its folder.
func (d *directory) stateFolderSeemsCopied() bool {
	_, noTemp := d.root.Lstat(paths.Temp)
	stored, noState := d.root.Lstat(paths.State)
	folder, noFolder := d.root.DescribeFolder(paths.StateFolder)
	return errors.Join(noTemp, noState, noFolder) != nil || stored.ModTime().Before(folder.Created)
}

// forgetMissing makes a copy of a state true of the files that came with it.
func (d *directory) forgetMissing() {
	var missing []string
	for _, path := range d.knownPaths() {
		if d.tree.StampOf(path) != "" {
			continue
		}
		if d.state.Files[path].Exists() && !d.state.Journal[path].Delete {
			missing = append(missing, path)
		}
		d.state.Forget(path)
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		d.warn(paths.StateFolder, fmt.Errorf("it seems to have been copied from another directory, so what is missing here is not taken as deleted, and a pull fetches it: %s", text.Some(missing)))
	}
}

// changedMounts returns those of the folders that have something else mounted than before, outermost first.
func changedMounts(before, now map[string]string, folders paths.Set) (changed []string) {
	for folder := range folders {
		if before[folder] != now[folder] {
			changed = append(changed, folder)
		}
	}
	slices.Sort(changed)
	return changed
}

// checkMount deals with a folder that shows another file system than at the last sync. If
// it is a bare mount point, the sync waits for the files to come back. Otherwise, it keeps
// the bases only of the files that are unchanged, since the others may be older, not newer.
func (d *directory) checkMount(ctx context.Context, folder string, mounts map[string]string, rep *report) {
	inside := slices.DeleteFunc(d.knownPaths(), func(path string) bool { return !paths.IsAtOrBelow(path, folder) })
	if mounts[folder] == "" && !slices.ContainsFunc(inside, func(path string) bool { return d.tree.StampOf(path) != "" }) {
		mounts[folder], d.unmounted[folder] = d.state.Mounts[folder], true
		rep.fail(folder, errUnmounted)
		return
	}
	forgotten := false
	for _, path := range inside {
		if local, err := d.tree.Examine(ctx, path); err != nil || !local.Exists() || local.SHA256 != d.state.Files[path].SHA256 {
			d.state.Forget(path)
			forgotten = true
		}
	}
	if forgotten {
		d.state.DisownPushes()
		d.warn(folder, errors.New("it shows another file system than at the last sync, so what is missing there is not taken as deleted, and what differs is a conflict: pull"))
	}
}

// rememberMounts notes the mounts that any of the paths are in.
func (d *directory) rememberMounts(among iter.Seq[string]) {
	mounts := d.tree.MountsAmong(paths.FoldersOf(among))
	maps.Copy(mounts, d.state.Mounts)
	d.state.SetPlace(d.state.Directory, mounts)
}

// confirmMounts fails if a folder has been unmounted since checkPlace.
func (d *directory) confirmMounts() error {
	for folder := range d.state.Mounts {
		if !d.unmounted[folder] && !d.tree.IsStillMounted(folder) {
			return fmt.Errorf("%q was unmounted while it was being read; nothing was sent", folder)
		}
	}
	return nil
}
