package worktree

import (
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// Open opens a regular file for reading.
func (t *Tree) Open(name string) (disk.File, error) {
	f, _, err := openRegular(t.root, name)
	return f, err
}

func openRegular(root disk.FS, name string) (disk.File, fs.FileInfo, error) {
	f, err := disk.Open(root, name)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = content.ErrChanged
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// Read hashes a file. One that only grows meanwhile, as a log does, is taken at the length
// that it had at first. Any other change gives [content.ErrChanged], beside IsDatabase.
func (t *Tree) Read(ctx context.Context, name string) (Local, error) {
	found, _, err := t.read(ctx, name)
	return found, err
}

// read also describes the file as it was before it was hashed.
func (t *Tree) read(ctx context.Context, name string) (Local, fs.FileInfo, error) {
	started := time.Now()
	f, before, err := openRegular(t.root, name)
	if err != nil {
		return Local{}, nil, err
	}
	defer f.Close()
	var start fileStart
	hash := func() (content.Content, error) {
		return content.Copy(ctx, &start, io.NewSectionReader(f, 0, before.Size()), before.Size())
	}
	first, err := hash()
	if err != nil {
		return Local{}, nil, err
	}
	after, err := f.Stat()
	if err != nil {
		return Local{}, nil, err
	}
	found := Local{Content: first, Executable: isExecutable(before.Mode()), IsDatabase: string(start) == sqliteHeader}
	if stamp(before) == stamp(after) && first.Size == before.Size() {
		found.Stamp = trustedStamp(before, started)
		return found, before, nil
	}
	if after.Size() > before.Size() {
		if again, err := hash(); err == nil && again.SHA256 == first.SHA256 {
			return found, before, nil
		}
	}
	return Local{IsDatabase: found.IsDatabase}, nil, content.ErrChanged
}

// MayBeDatabase reports whether a file that has the sidecars of a database is likely to be
// one. An encrypted database lacks the header, so an extension counts too.
func (t *Tree) MayBeDatabase(name string) bool {
	if path.Ext(name) != "" {
		return true
	}
	f, err := t.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	start := make([]byte, len(sqliteHeader))
	_, err = f.ReadAt(start, 0)
	return err == nil && string(start) == sqliteHeader
}

const sqliteHeader = "SQLite format 3\x00"

// fileStart keeps as many of the first bytes written to it as SQLite's header has.
type fileStart []byte

func (s *fileStart) Write(p []byte) (int, error) {
	*s = append(*s, p[:min(len(p), len(sqliteHeader)-len(*s))]...)
	return len(p), nil
}

// stamp changes whenever a file does, as far as its times can tell. The change
// time and the inode catch an edit that puts the modification time back.
func stamp(info fs.FileInfo) string {
	details := disk.DetailsOf(info)
	b := strconv.AppendInt(make([]byte, 0, 64), info.Size(), 10)
	b = strconv.AppendInt(append(b, ':'), info.ModTime().UnixNano(), 10)
	b = strconv.AppendInt(append(b, ':'), details.Changed.UnixNano(), 10)
	return string(strconv.AppendUint(append(b, ':'), details.Inode, 10))
}

// trustedStamp returns the stamp of a file that was read at the given time, or ""
// if the file was so new then that another edit could share its clock tick.
func trustedStamp(info fs.FileInfo, read time.Time) string {
	changed := disk.DetailsOf(info).Changed
	tick := 50 * time.Millisecond
	if changed.Nanosecond() == 0 { // a file system that keeps whole, or even, seconds
		tick = 3 * time.Second
	}
	if read.Sub(changed) < tick {
		return ""
	}
	return stamp(info)
}

// SameInode reports whether two stamps are of one file, which may have been edited in between.
func SameInode(a, b string) bool {
	inode := func(stamp string) string { return stamp[strings.LastIndex(stamp, ":")+1:] }
	return a != "" && inode(a) == inode(b)
}

// IsUnwritten reports whether two stamps differ at most in the change time, or are both empty. That
// time also moves when a pull links a file into the trash, and then cannot replace it.
func IsUnwritten(before, after string) bool {
	withoutChangeTime := func(stamp string) []string {
		parts := strings.Split(stamp, ":")
		if len(parts) > 2 {
			parts[2] = ""
		}
		return parts
	}
	return slices.Equal(withoutChangeTime(before), withoutChangeTime(after))
}

// SizeIn returns the size of the file that a stamp was taken of, unless the stamp is empty.
func SizeIn(stamp string) (size int64, ok bool) {
	digits, _, _ := strings.Cut(stamp, ":")
	size, err := strconv.ParseInt(digits, 10, 64)
	return size, err == nil
}
