// Package worktree is the synced directory: it scans it, reads its files, and replaces or
// deletes them safely. It knows nothing of the bucket or of the last sync.
package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// Tree is the directory for the length of one run. It is safe for concurrent use.
type Tree struct {
	// Trash takes the files that [Tree.Replace] is told to keep.
	Trash *Trash
	// Spares keeps files that are about to go, and that were only moved.
	Spares *Spares
	// Batches is nil unless [Tree.FlushInBatches] has been called.
	Batches *disk.Batches

	root     disk.FS
	spelling spelling
	mounts   mounts
	clock    diskClock

	keepsExecutableBit func() bool

	mu          sync.Mutex // held from the last look at a file to its replacement
	unflushed   paths.Set  // folders whose names are not yet durable
	emptied     paths.Set  // folders that a file was deleted from
	lastRenamed time.Time  // when a download was last put in place, by the disk's clock
}

// New returns the tree in a confined folder. With readOnly, only its methods that read may be called.
func New(root disk.FS, readOnly bool) *Tree {
	t := &Tree{
		Trash: newTrash(root), Spares: &Spares{root: root, names: map[string]string{}}, root: root, clock: diskClock{root: root},
		spelling:  spelling{root: root, listed: map[string]paths.Set{}},
		mounts:    mounts{root: root, folders: map[string]folder{}, swept: paths.Set{}},
		unflushed: paths.Set{}, emptied: paths.Set{},
	}
	t.keepsExecutableBit = sync.OnceValue(func() bool { return t.tryExecutableBit(readOnly) })
	return t
}

// Afresh returns the same tree without what this one has learnt of its folders, for a push of what
// has changed since. It must not replace files.
func (t *Tree) Afresh() *Tree {
	fresh := New(t.root, false)
	fresh.keepsExecutableBit = t.keepsExecutableBit
	return fresh
}

// Local is what the directory holds at a path. With no hash, that is no file.
type Local struct {
	content.Content
	// Stamp is empty unless it can be trusted.
	Stamp      string
	Executable bool
	// IsDatabase says that the file starts as an SQLite database does.
	IsDatabase bool
	// InTheWay is what keeps a file from being put at the path: a file where one of its
	// folders must be, or the files in a folder that has its name.
	InTheWay []string
}

// location is what the disk has on the way to a path, and at it.
type location struct {
	info      fs.FileInfo // of the file, or of a folder that has its name
	folder    fs.FileInfo // the innermost of the path's folders that exists, unless that is the top
	inFolder  bool        // all of its folders exist
	fileAbove string      // a file that has the name of one of the path's folders
}

func (l location) isFolder() bool { return l.info != nil && l.info.IsDir() }
func (l location) isFile() bool   { return l.info != nil && !l.info.IsDir() }

// Examine looks at a path without following links. It hashes the file whatever its stamp
// says, since a write through a memory map may leave the times alone.
func (t *Tree) Examine(ctx context.Context, path string) (found Local, err error) {
	at, err := t.locate(path)
	switch {
	case at.isFile():
		return t.Read(ctx, path)
	case at.isFolder():
		err = disk.Walk(t.root, path, func(inner string, entry fs.DirEntry) error {
			if !entry.IsDir() {
				found.InTheWay = append(found.InTheWay, inner)
			}
			return nil
		})
	case at.fileAbove != "":
		found.InTheWay = []string{at.fileAbove}
	}
	return found, err
}

// locate is Examine without the reading.
func (t *Tree) locate(path string) (location, error) {
	var info fs.FileInfo
	var found location
	for step := range paths.Steps(path) {
		var err error
		found.folder, found.inFolder = info, step == path
		switch info, err = t.root.Lstat(step); {
		case errors.Is(err, fs.ErrNotExist):
			return found, nil
		case err != nil:
			return location{}, err
		case !info.IsDir() && !info.Mode().IsRegular():
			return location{}, fmt.Errorf("%q is %s, which is neither followed nor replaced", step, disk.DescribeMode(info.Mode()))
		case !t.spelling.isExact(step):
			return location{}, ErrFolded
		case !info.IsDir() && step != path:
			return location{fileAbove: step}, nil
		}
	}
	found.info = info
	return found, nil
}

// HasFile reports whether a scan would find a regular file at a path.
func (t *Tree) HasFile(path string) bool {
	found, err := t.locate(path)
	return err == nil && found.isFile()
}

// StampOf returns the stamp of the file that a path leads to, or "" if there is none.
func (t *Tree) StampOf(path string) string {
	info, err := t.root.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return stamp(info)
}

// IsLocked reports whether another process has locked some of a file, as SQLite does.
func (t *Tree) IsLocked(path string) bool { return t.root.HasRangeLock(path) }
