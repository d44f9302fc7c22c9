package disk

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// System is the machine's own file system.
var System FS = system{host{}}

// calls is what package os and an os.Root have in common.
type calls interface {
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
	OpenRoot(name string) (*os.Root, error)
	Lstat(name string) (fs.FileInfo, error)
	Mkdir(name string, perm fs.FileMode) error
	Remove(name string) error
	Rename(from, to string) error
	Link(from, to string) error
	Chmod(name string, mode fs.FileMode) error
	Lchown(name string, uid, gid int) error
	Chtimes(name string, accessed, modified time.Time) error
	Name() string
	Close() error
}

type system struct{ calls }

func (s system) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	f, err := s.calls.OpenFile(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (s system) Confine(folder string) (FS, error) {
	root, err := s.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	return system{root}, nil
}

func (s system) TryLock(name string) (io.Closer, error) {
	lock := flock.New(s.fullName(name), flock.SetPermissions(0o666))
	switch taken, err := lock.TryLock(); {
	case err != nil:
		return nil, err
	case !taken:
		return nil, ErrLocked
	}
	return lock, nil
}

// fullName is for the calls that an os.Root lacks. It does not clean the name: if the
// confined folder was reached through a symlink, its "." must still be the folder.
func (s system) fullName(name string) string {
	if s.Name() == "" {
		return name
	}
	return s.Name() + string(filepath.Separator) + filepath.FromSlash(name)
}

// host is package os, unconfined.
type host struct{}

func (host) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}
func (host) OpenRoot(name string) (*os.Root, error)    { return os.OpenRoot(name) }
func (host) Lstat(name string) (fs.FileInfo, error)    { return os.Lstat(name) }
func (host) Mkdir(name string, perm fs.FileMode) error { return os.Mkdir(name, perm) }
func (host) Remove(name string) error                  { return os.Remove(name) }
func (host) Rename(from, to string) error              { return os.Rename(from, to) }
func (host) Link(from, to string) error                { return os.Link(from, to) }
func (host) Chmod(name string, mode fs.FileMode) error { return os.Chmod(name, mode) }
func (host) Lchown(name string, uid, gid int) error    { return os.Lchown(name, uid, gid) }
func (host) Chtimes(name string, a, m time.Time) error { return os.Chtimes(name, a, m) }
func (host) Name() string                              { return "" }
func (host) Close() error                              { return nil }

// describeByLstat describes a folder as far as every system can.
func (s system) describeByLstat(name string) (Folder, fs.FileInfo, error) {
	info, err := s.Lstat(name)
	if err != nil {
		return Folder{}, nil, err
	}
	if !info.IsDir() {
		return Folder{}, nil, &fs.PathError{Op: "describe", Path: name, Err: fs.ErrInvalid}
	}
	details := DetailsOf(info)
	return Folder{Device: details.Device, Inode: details.Inode}, info, nil
}
