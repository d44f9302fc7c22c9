package disk

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// Open opens a file or folder for reading. It does not block if that is a pipe.
func Open(d FS, name string) (File, error) {
	return d.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Create makes a file that must not exist yet, and opens it.
func Create(d FS, name string, perm fs.FileMode) (File, error) {
	return d.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
}

// ReadFile returns a file's bytes.
func ReadFile(d FS, name string) ([]byte, error) {
	f, err := Open(d, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data bytes.Buffer
	if info, err := f.Stat(); err == nil {
		data.Grow(int(info.Size()) + bytes.MinRead)
	}
	_, err = data.ReadFrom(f)
	return data.Bytes(), err
}

// ReadDir returns a folder's entries, sorted by name.
func ReadDir(d FS, name string) ([]fs.DirEntry, error) {
	f, err := Open(d, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// Walk visits everything in a folder, each inner folder after its contents. It follows
// no symlink.
func Walk(d FS, folder string, visit func(name string, entry fs.DirEntry) error) error {
	entries, err := ReadDir(d, folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		if entry.IsDir() {
			if err := Walk(d, name, visit); err != nil {
				return err
			}
		}
		if err := visit(name, entry); err != nil {
			return err
		}
	}
	return nil
}

// RemoveAll removes a file, or a folder with all in it. A missing one is no error.
func RemoveAll(d FS, name string) error {
	info, err := d.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && info.IsDir() {
		err = Walk(d, name, func(inner string, _ fs.DirEntry) error { return d.Remove(inner) })
	}
	if err != nil {
		return err
	}
	return d.Remove(name)
}

// DescribeMode names a kind of file, for a message.
func DescribeMode(mode fs.FileMode) string {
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
