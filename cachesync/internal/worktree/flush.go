package worktree

import (
	"errors"
	"io/fs"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// FlushInBatches has the flushes that overlap from now on share one, where the disk can. Call
// it before work on many files begins, and close Batches at the end of the run.
func (t *Tree) FlushInBatches() {
	if t.Batches == nil {
		t.Batches = disk.OpenBatches(t.root)
	}
}

// batchesFor returns nil for a path on another file system, which a batch does not reach.
func (t *Tree) batchesFor(path string) *disk.Batches {
	if t.Batches == nil || t.mounts.above(path) != "" {
		return nil
	}
	return t.Batches
}

// FlushFile makes durable a file that the user wrote. A base that outlived its file in a
// power cut would make the next push send the file's older bytes.
func (t *Tree) FlushFile(path string) error {
	return t.batchesFor(path).Flush(func() error { return disk.Flush(t.root, path) })
}

// MarkUnflushed notes that the folders above a path have changed.
func (t *Tree) MarkUnflushed(path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.markUnflushed(path)
}

func (t *Tree) markUnflushed(path string) {
	t.unflushed["."] = true
	for folder := range paths.Parents(path) {
		t.unflushed[folder] = true
	}
}

// FlushFolders makes durable the names that have changed so far.
func (t *Tree) FlushFolders() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	byBatches := map[*disk.Batches][]string{}
	for folder := range t.unflushed {
		batches := t.batchesFor(folder + "/")
		byBatches[batches] = append(byBatches[batches], folder)
	}
	for batches, folders := range byBatches {
		if err := batches.Flush(func() error { return t.flushEach(folders) }); err != nil {
			return err
		}
	}
	clear(t.unflushed)
	return nil
}

func (t *Tree) flushEach(folders []string) error {
	for _, folder := range folders {
		if info, err := t.root.Lstat(folder); err != nil || !info.IsDir() {
			continue // it was removed, which its parent records
		}
		if err := disk.Flush(t.root, folder); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}
