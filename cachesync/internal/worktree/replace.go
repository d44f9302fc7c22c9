package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/index"
)

// ErrNotKept means that a file was left alone, because the trash could not take it.
var ErrNotKept = errors.New("the trash could not take the old file")

// Replacement puts a staged file at a path, or deletes the file that is there.
type Replacement struct {
	Path string
	// Was is the hash of the file that was found there, or empty if there was none.
	Was string
	// With is nil for a deletion.
	With *Staged
	// Executable, unless it is [index.NoBit], is the new file's executable bit.
	Executable index.Bit
	// Keep sends the old file to the trash.
	Keep bool
	// Announce, if set, is called just before the change, and can stop it.
	Announce func() error
}

// Replace carries out a replacement, provided that the path still holds what it was
// examined to. Otherwise it gives [content.ErrChanged]. It returns the new file's stamp, if
// that can be trusted.
func (t *Tree) Replace(ctx context.Context, r Replacement) (stamp string, err error) {
	at, err := t.locate(r.Path)
	if err != nil {
		return "", err
	}
	if at.isFile() != (r.Was != "") {
		return "", content.ErrChanged
	}
	var downloaded fs.FileInfo
	if r.With != nil {
		if err := errors.Join(t.setAccess(r.With, at), t.setBit(r), r.With.finish(t.batchesFor(r.Path))); err != nil {
			return "", err
		}
		downloaded = t.outwait(r.With)
	}
	if at.isFile() && r.Keep {
		if err := t.Trash.keep(ctx, r.Path, at.info.Size(), t.Batches); err != nil {
			return "", fmt.Errorf("%w: %w", ErrNotKept, err)
		}
		defer func() {
			if err != nil {
				t.Trash.takeBack(r.Path)
			}
		}()
	}
	if at.isFile() {
		var last Local
		if last, at.info, err = t.read(ctx, r.Path); err != nil {
			return "", err
		}
		if last.SHA256 != r.Was {
			return "", content.ErrChanged
		}
	}
	if r.Announce != nil {
		if err := r.Announce(); err != nil {
			return "", err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.swap(r, at); err != nil || r.With == nil {
		return "", err
	}
	return t.stampOfDownload(r.Path, downloaded), nil
}

func (t *Tree) setBit(r Replacement) error {
	if r.Executable == index.NoBit || !t.KeepsExecutableBit() {
		return nil
	}
	return setExecutable(t.root, r.With.name, r.Executable == index.BitSet)
}

// setAccess gives the new file the owner, group and mode of the old. With no old one, it
// gives it the group that it would have got if it had been made in its folder.
func (t *Tree) setAccess(staged *Staged, old location) error {
	if old.isFile() {
		return staged.takeAccessOf(old.info)
	}
	folder := old.folder
	if folder == nil {
		folder, _ = t.root.Lstat(".") // without it there is no group to give
	}
	if folder != nil && folder.Mode()&fs.ModeSetgid != 0 {
		_ = t.root.Lchown(staged.name, -1, disk.DetailsOf(folder).GID) // only a member may
	}
	return nil
}

// swap takes a last, quick look at the path, and changes it. The tree must be locked.
func (t *Tree) swap(r Replacement, last location) error {
	now, err := t.locate(r.Path)
	if err != nil {
		return err
	}
	if now.isFile() != last.isFile() || (now.isFile() && wasWritten(last.info, now.info)) {
		return content.ErrChanged
	}
	t.markUnflushed(r.Path)
	if r.With == nil {
		maps.Copy(t.emptied, paths.FoldersOf(slices.Values([]string{r.Path})))
		return t.remove(r.Path)
	}
	if err := t.makeWay(r.Path, now); err != nil {
		return err
	}
	if err := r.With.rename(r.Path); err != nil {
		return err
	}
	t.spelling.note(r.Path, true)
	return nil
}

// wasWritten leaves out the change time, which moves when another name of the same file
// goes to the trash.
func wasWritten(before, after fs.FileInfo) bool {
	return before.Size() != after.Size() || !before.ModTime().Equal(after.ModTime()) ||
		disk.DetailsOf(before).Inode != disk.DetailsOf(after).Inode
}

// makeWay makes a new file's folders, or removes the empty ones that have its name.
func (t *Tree) makeWay(name string, now location) error {
	if now.isFolder() {
		err := disk.Walk(t.root, name, func(inner string, entry fs.DirEntry) error {
			if !entry.IsDir() {
				return content.ErrChanged
			}
			return t.remove(inner)
		})
		if err != nil {
			return err
		}
		return t.remove(name)
	}
	if now.inFolder {
		return nil
	}
	for folder := range paths.Parents(name) {
		if err := t.root.Mkdir(folder, 0o777); err == nil {
			t.spelling.note(folder, true)
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (t *Tree) remove(name string) error {
	t.spelling.note(name, false)
	return t.root.Remove(name)
}

// MakeFolder makes a folder in one that exists, unless something has its name.
func (t *Tree) MakeFolder(name string) error {
	if at, err := t.locate(name); err != nil || !at.inFolder || at.info != nil {
		return err
	}
	t.MarkUnflushed(name)
	return t.root.Mkdir(name, 0o777)
}

// RemoveEmptied removes the folders that deletions have left empty.
func (t *Tree) RemoveEmptied() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, folder := range slices.Backward(slices.Sorted(maps.Keys(t.emptied))) {
		if info, err := t.root.Lstat(folder); err == nil && info.IsDir() && !t.isNeededByGit(folder) {
			_ = t.remove(folder) // it fails for one that is not empty
		}
	}
	clear(t.emptied)
}

// isNeededByGit reports a folder without which git does not know its repository. The index
// records no folders, so a pull cannot tell in general that the pusher still has one.
func (t *Tree) isNeededByGit(folder string) bool {
	name := path.Base(folder)
	return (name == "refs" || name == "objects") && t.StampOf(path.Join(path.Dir(folder), "HEAD")) != ""
}
