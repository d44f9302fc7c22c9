package cachesync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"github.com/bucketplane/bucketplane/internal/durable"
)

// tree is the synced directory. All access goes through an os.Root, so no name or
// symlink leads out of it. The zero value is an empty directory, for a dry run.
type tree struct {
	root *os.Root
	lock *flock.Flock

	mu      sync.Mutex      // held from the last look at a file to its replacement
	touched map[string]bool // folders whose entries are not yet durable
	log     *os.File        // see logAhead
}

func openTree(dir string, readOnly bool) (*tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &tree{root: root, touched: map[string]bool{}}
	if err := t.lockState(readOnly); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tree) close() {
	if t.log != nil {
		_ = t.log.Close() // the next run reads what there is
	}
	if t.lock != nil {
		_ = t.lock.Close() // the lock goes with the descriptor, whatever this says
	}
	if t.root != nil {
		_ = t.root.Close()
	}
}

// local is what the directory holds at a path. With no hash, that is no file.
type local struct {
	content
	stamp    string      // empty unless it can be trusted
	mode     fs.FileMode // of the file, or of a folder that has its name
	fileOver string      // a file that has the name of one of the path's folders
}

// examine looks at a path without following links. It reads the file only if its
// stamp is not that of known.
func (t *tree) examine(ctx context.Context, name string, known synced) (local, error) {
	if t.root == nil {
		return local{}, nil
	}
	var info fs.FileInfo
	for _, step := range append(slices.Collect(parents(name)), name) {
		var err error
		switch info, err = t.root.Lstat(step); {
		case errors.Is(err, fs.ErrNotExist):
			return local{}, nil
		case err != nil:
			return local{}, err
		case !info.IsDir() && !info.Mode().IsRegular():
			return local{}, fmt.Errorf("%q is %s, which is neither followed nor replaced", step, describeMode(info.Mode()))
		case !info.IsDir() && step != name:
			return local{fileOver: step}, nil
		}
	}
	if info.IsDir() {
		return local{mode: info.Mode()}, nil
	}
	if known.Stamp == stamp(info) {
		return local{content: content{sha256: known.SHA256, size: info.Size()}, stamp: known.Stamp, mode: info.Mode()}, nil
	}
	return t.read(ctx, name)
}

func describeMode(mode fs.FileMode) string {
	switch {
	case mode&fs.ModeSymlink != 0:
		return "a symlink"
	case mode&fs.ModeSocket != 0:
		return "a socket"
	case mode&fs.ModeNamedPipe != 0:
		return "a named pipe"
	case mode.IsDir():
		return "a folder"
	case mode.IsRegular():
		return "a file"
	}
	return "a special file"
}

// obstacle returns what keeps a file from being put at name: a file where a folder
// must be, or one inside a folder that has the name. Those in gone do not count.
func (t *tree) obstacle(name string, here local, gone map[string]bool) (found string, err error) {
	if here.fileOver != "" && !gone[here.fileOver] {
		return here.fileOver, nil
	}
	if !here.mode.IsDir() {
		return "", nil
	}
	err = fs.WalkDir(t.root.FS(), name, func(inner string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !gone[inner] {
			found = inner
			return fs.SkipAll
		}
		return err
	})
	return found, err
}

// replace renames temp to name, or with no temp deletes name, provided that name
// is still as it was examined. Otherwise it gives errChanged.
func (t *tree) replace(ctx context.Context, name string, was local, temp string, with synced) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, err := t.examine(ctx, name, synced{SHA256: was.sha256, Stamp: was.stamp})
	if err != nil {
		return err
	}
	if now.sha256 != was.sha256 {
		return errChanged
	}
	if err := t.logAhead(logLine{name, with}); err != nil {
		return err
	}
	t.touch(name)
	if temp == "" {
		return t.remove(name)
	}

	switch {
	case now.mode.IsDir():
		err = t.removeEmpty(name)
	case now.sha256 != "":
		err = t.root.Chmod(temp, now.mode.Perm())
	default:
		err = t.root.MkdirAll(path.Dir(name), 0o777)
	}
	if err != nil {
		return err
	}
	return t.root.Rename(temp, name)
}

// remove deletes a file, and the folders that this leaves empty.
func (t *tree) remove(name string) error {
	if err := t.root.Remove(name); err != nil {
		return err
	}
	for _, folder := range slices.Backward(slices.Collect(parents(name))) {
		if t.root.Remove(folder) != nil {
			break
		}
	}
	return nil
}

// removeEmpty deletes a folder that holds nothing but folders.
func (t *tree) removeEmpty(folder string) error {
	entries, err := fs.ReadDir(t.root.FS(), folder)
	for _, entry := range entries {
		if err == nil && entry.IsDir() {
			err = t.removeEmpty(folder + "/" + entry.Name())
		}
	}
	if err != nil {
		return err
	}
	return t.root.Remove(folder)
}

// touch notes that the folders above a path need flushing.
func (t *tree) touch(name string) {
	t.touched["."] = true
	for folder := range parents(name) {
		t.touched[folder] = true
	}
}

// flush makes the replacements so far durable.
func (t *tree) flush() error {
	for folder := range t.touched {
		if info, err := t.root.Lstat(folder); err != nil || !info.IsDir() {
			continue // it was emptied and removed, which its parent records
		}
		if err := durable.Folder(t.root.Open, folder); err != nil {
			return err
		}
	}
	clear(t.touched)
	return nil
}
