package worktree

import (
	"errors"
	"io/fs"
	"runtime"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// isExecutable goes by the owner's bit, as git does.
func isExecutable(mode fs.FileMode) bool { return mode&0o100 != 0 }

// withExecutable lets those who may read a file run it, or lets nobody.
func withExecutable(mode fs.FileMode, executable bool) fs.FileMode {
	if executable {
		return mode | 0o100 | (mode&0o044)>>2
	}
	return mode &^ 0o111
}

// SetExecutable changes a file's executable bit, durably.
func (t *Tree) SetExecutable(path string, executable bool) error {
	if err := setExecutable(t.root, path, executable); err != nil {
		return err
	}
	return t.FlushFile(path)
}

func setExecutable(root disk.FS, name string, executable bool) error {
	info, err := root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || isExecutable(info.Mode()) == executable {
		return err
	}
	return root.Chmod(name, withExecutable(info.Mode(), executable))
}

// KeepsExecutableBit reports whether the bit means anything on this disk. FAT and some network
// shares show every file as executable, or none. It finds out once, and only if it is asked.
func (t *Tree) KeepsExecutableBit() bool { return t.keepsExecutableBit() }

func (t *Tree) tryExecutableBit(readOnly bool) bool {
	if runtime.GOOS == "windows" {
		return false
	}
	if readOnly { // the lock is made without the bit
		lock, err := t.root.Lstat(paths.Lock)
		return err != nil || !isExecutable(lock.Mode())
	}
	trial, err := stageInTemp(t.root, 0o600)
	defer trial.Discard()
	if err != nil {
		return false
	}
	before, err := t.root.Lstat(trial.name)
	err = errors.Join(err, t.root.Chmod(trial.name, 0o700))
	after, afterErr := t.root.Lstat(trial.name)
	return errors.Join(err, afterErr) == nil && !isExecutable(before.Mode()) && isExecutable(after.Mode())
}
