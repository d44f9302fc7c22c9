// Package disk is the seam between the product and a file system. The sync and the
// directory store reach the disk only through [FS], so that a test can put one in its
// place that loses power, fills up or folds names.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"time"
)

// FS is a file system, or one folder of it. The methods without a comment do what the
// functions of package os do.
type FS interface {
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	Lstat(name string) (fs.FileInfo, error)
	Mkdir(name string, perm fs.FileMode) error
	Remove(name string) error
	Rename(from, to string) error
	Link(from, to string) error
	Chmod(name string, mode fs.FileMode) error
	Lchown(name string, uid, gid int) error
	Chtimes(name string, accessed, modified time.Time) error

	// Confine returns a folder as an FS that no name or symlink leads out of.
	Confine(folder string) (FS, error)
	// DescribeFolder tells what identifies a folder. It fails for anything else, a symlink included.
	DescribeFolder(name string) (Folder, error)
	// TryLock takes an exclusive lock on a file, which it creates if need be, or gives [ErrLocked].
	TryLock(name string) (io.Closer, error)
	// HasRangeLock reports whether another process holds a lock on some of a file's bytes.
	HasRangeLock(name string) bool
	// FreeBytes tells how much more this user may write in a folder, if the system does.
	FreeBytes(folder string) (bytes int64, known bool)
	// OpenVolume opens the file system that the top folder is on, if that can be flushed as a whole.
	OpenVolume() (Volume, error)
	// Close gives up a confined folder.
	Close() error
}

// File is an open file or folder, as an os.File is.
type File interface {
	io.ReadWriteSeeker
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
	Sync() error
	ReadDir(n int) ([]fs.DirEntry, error)
	Readdirnames(n int) ([]string, error)
}

// ErrLocked means that someone else holds the lock.
var ErrLocked = errors.New("it is locked")

// Folder is what a system tells of a folder's identity. What it does not tell is zero.
type Folder struct {
	Device, Inode uint64
	Created       time.Time
	// MountPoint is set where the system says so outright, which it also does for a bind
	// mount. Elsewhere a mount shows only by a Device that differs from its parent's.
	MountPoint bool
}

// Details is what [fs.FileInfo] leaves to the system.
type Details struct {
	// Changed is the time of the last change of any kind, or failing that of the last write.
	Changed       time.Time
	Device, Inode uint64
	// UID and GID are -1 if the system has none.
	UID, GID int
}

// DetailsOf returns the details behind a FileInfo of any [FS].
func DetailsOf(info fs.FileInfo) Details {
	if details, ok := info.Sys().(Details); ok {
		return details
	}
	return systemDetails(info)
}
