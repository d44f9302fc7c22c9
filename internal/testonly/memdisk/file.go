package memdisk

import (
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/bucketplane/bucketplane/internal/disk"
)

// file is an open file or folder.
type file struct {
	disk   *Disk
	node   *node
	name   string
	offset int64
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	f.disk.callHook("read", f.name)
	err = f.disk.call("read", f.name, false, func() error {
		if n = copy(p, f.node.data[min(offset, int64(len(f.node.data))):]); n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.disk.call("write", f.name, true, func() (err error) {
		size := max(int(offset)+len(p), len(f.node.data))
		if f.disk.Capacity > 0 {
			if most := len(f.node.data) + max(f.disk.Capacity-f.disk.used(), 0); size > most {
				size, err = most, syscall.ENOSPC
			}
		}
		f.disk.resize(f.node, size)
		n = copy(f.node.data[min(int(offset), size):], p)
		return err
	})
	return n, err
}

func (d *Disk) resize(n *node, size int) {
	n.data = append(n.data[:min(size, len(n.data))], make([]byte, max(size-len(n.data), 0))...)
	n.modified = d.tick()
	n.Changed = n.modified
}

func (f *file) Truncate(size int64) error {
	return f.disk.call("truncate", f.name, true, func() error { f.disk.resize(f.node, int(size)); return nil })
}

func (f *file) Seek(offset int64, whence int) (int64, error) {
	err := f.disk.call("seek", f.name, false, func() error {
		f.offset = offset + [...]int64{io.SeekStart: 0, io.SeekCurrent: f.offset, io.SeekEnd: int64(len(f.node.data))}[whence]
		return nil
	})
	return f.offset, err
}

func (f *file) Sync() error {
	return f.disk.call("sync", f.name, true, func() error { f.node.flush(); return nil })
}

func (f *file) Stat() (found fs.FileInfo, err error) {
	err = f.disk.call("stat", f.name, false, func() error { found = f.node.info(f.name); return nil })
	return found, err
}

// ReadDir returns all entries, whatever it is asked for.
func (f *file) ReadDir(int) (entries []fs.DirEntry, err error) {
	err = f.disk.call("readdir", f.name, false, func() error {
		if !f.node.mode.IsDir() {
			return syscall.ENOTDIR
		}
		for _, e := range f.node.entries {
			entries = append(entries, fs.FileInfoToDirEntry(e.visible().info(e.name)))
		}
		return nil
	})
	return entries, err
}

func (f *file) Readdirnames(n int) (names []string, err error) {
	entries, err := f.ReadDir(n)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

func (f *file) Close() error { return nil }

// info is a node at one moment.
type info struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
	details  disk.Details
}

func (n *node) info(name string) info {
	return info{name, int64(len(n.data)), n.mode, n.modified, n.Details}
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) Mode() fs.FileMode  { return i.mode }
func (i info) ModTime() time.Time { return i.modified }
func (i info) IsDir() bool        { return i.mode.IsDir() }
func (i info) Sys() any           { return i.details } // any: as fs.FileInfo demands
