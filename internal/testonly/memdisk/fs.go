package memdisk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/bucketplane/bucketplane/internal/disk"
)

// view is the disk from one folder down.
type view struct {
	disk *Disk
	top  *node
}

// place is a name in a folder, which may hold nothing.
type place struct {
	folder    *node
	key, name string // key is empty for the folder itself
}

func (p place) entry() entry {
	if p.key == "" {
		return entry{".", p.folder}
	}
	return p.folder.entries[p.key]
}

func (v view) find(name string) (place, error) {
	p := place{folder: v.top}
	for segment := range strings.SplitSeq(path.Clean(filepath.ToSlash(name)), "/") {
		if segment == "" || segment == "." {
			continue
		}
		folder := p.entry().node
		if folder == nil {
			return p, syscall.ENOENT
		}
		if !folder.mode.IsDir() {
			return p, syscall.ENOTDIR
		}
		p = place{folder.visible(), segment, segment}
		if v.disk.Fold != nil {
			p.key = v.disk.Fold(segment)
		}
		if v.disk.Respell != nil {
			p.name = v.disk.Respell(segment)
		}
	}
	return p, nil
}

// call runs one operation under the disk's lock. One that changes something counts for HaltAt.
func (d *Disk) call(op, name string, changes bool, work func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if changes && d.countdown > 0 {
		d.countdown--
		d.halted = d.halted || d.countdown == 0
	}
	err := ErrHalted
	if !d.halted {
		err = work()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return err
}

func (v view) atPlace(op, name string, changes bool, work func(place) error) error {
	return v.disk.call(op, name, changes, func() error {
		p, err := v.find(name)
		if err != nil {
			return err
		}
		return work(p)
	})
}

func (v view) atNode(op, name string, changes bool, work func(place, *node) error) error {
	return v.atPlace(op, name, changes, func(p place) error {
		n := p.entry().node
		if n == nil {
			return syscall.ENOENT
		}
		if changes {
			n.Changed = v.disk.tick()
		}
		return work(p, n.visible())
	})
}

func (v view) create(p place, mode fs.FileMode) error {
	if p.entry().node != nil {
		return syscall.EEXIST
	}
	n := v.disk.newNode(mode&^0o022, p.folder.Device)
	if p.folder.mode&fs.ModeSetgid != 0 {
		n.GID = p.folder.GID
	}
	p.folder.entries[p.key] = entry{p.name, n}
	return nil
}

func (v view) OpenFile(name string, flag int, perm fs.FileMode) (opened disk.File, err error) {
	v.disk.callHook("open", name)
	err = v.atPlace("open", name, flag&(os.O_CREATE|os.O_TRUNC) != 0, func(p place) error {
		if flag&os.O_CREATE != 0 {
			if err := v.create(p, perm); err != nil && flag&os.O_EXCL != 0 {
				return err
			}
		}
		n := p.entry().node
		if n == nil {
			return syscall.ENOENT
		}
		if flag&os.O_TRUNC != 0 {
			v.disk.resize(n, 0)
		}
		opened = &file{disk: v.disk, node: n.visible(), name: name}
		return nil
	})
	return opened, err
}

func (v view) Lstat(name string) (found fs.FileInfo, err error) {
	err = v.atNode("lstat", name, false, func(p place, n *node) error { found = n.info(p.name); return nil })
	return found, err
}

func (v view) Mkdir(name string, perm fs.FileMode) error {
	return v.atPlace("mkdir", name, true, func(p place) error { return v.create(p, fs.ModeDir|perm) })
}

func (v view) Remove(name string) error {
	return v.atNode("remove", name, true, func(p place, n *node) error {
		switch {
		case n != p.entry().node:
			return syscall.EBUSY
		case len(n.entries) > 0:
			return syscall.ENOTEMPTY
		}
		delete(p.folder.entries, p.key)
		return nil
	})
}

func (v view) Rename(from, to string) error {
	return v.atNode("rename", from, true, func(source place, n *node) error {
		target, err := v.find(to)
		switch old := target.entry(); {
		case err != nil:
			return err
		case target.folder.Device != n.Device:
			return syscall.EXDEV
		case old.node != nil && old.node != n && old.mode.IsDir():
			return syscall.EISDIR
		case old.node != nil && old.node != n:
			target.name = old.name
		}
		delete(source.folder.entries, source.key)
		target.folder.entries[target.key] = entry{target.name, n}
		return nil
	})
}

func (v view) Link(from, to string) error {
	return v.atNode("link", from, true, func(_ place, n *node) error {
		target, err := v.find(to)
		switch {
		case err != nil:
			return err
		case v.disk.NoLinks:
			return syscall.EPERM
		case target.folder.Device != n.Device:
			return syscall.EXDEV
		case target.entry().node != nil:
			return syscall.EEXIST
		}
		target.folder.entries[target.key] = entry{target.name, n}
		return nil
	})
}

func (v view) Chmod(name string, mode fs.FileMode) error {
	return v.atNode("chmod", name, true, func(_ place, n *node) error { n.mode = n.mode.Type() | mode; return nil })
}

func (v view) Lchown(name string, uid, gid int) error {
	return v.atNode("lchown", name, true, func(_ place, n *node) error {
		if n.GID = gid; uid >= 0 {
			n.UID = uid
		}
		return nil
	})
}

func (v view) Chtimes(name string, _, modified time.Time) error {
	return v.atNode("chtimes", name, true, func(_ place, n *node) error { n.modified, n.Changed = modified, v.disk.tick(); return nil })
}

func (v view) Confine(folder string) (confined disk.FS, err error) {
	err = v.atNode("open", folder, false, func(_ place, n *node) error { confined = view{v.disk, n}; return nil })
	return confined, err
}

func (v view) DescribeFolder(name string) (folder disk.Folder, err error) {
	err = v.atNode("describe", name, false, func(_ place, n *node) error {
		if !n.mode.IsDir() {
			return syscall.ENOTDIR
		}
		folder = disk.Folder{Device: n.Device, Inode: n.Inode, Created: n.created}
		return nil
	})
	return folder, err
}

type unlocker func()

func (u unlocker) Close() error { u(); return nil }

func (v view) TryLock(name string) (lock io.Closer, err error) {
	err = v.atPlace("lock", name, false, func(p place) error {
		_ = v.create(p, 0o666) // it may exist
		n := p.entry().node
		if n.locked {
			return disk.ErrLocked
		}
		n.locked, lock = true, unlocker(func() { v.disk.with(func() { n.locked = false }) })
		return nil
	})
	return lock, err
}

func (v view) HasRangeLock(name string) (locked bool) {
	_ = v.atNode("fcntl", name, false, func(_ place, n *node) error { locked = n.rangeLocked; return nil }) // a missing file has none
	return locked
}

func (v view) FreeBytes(string) (bytes int64, known bool) {
	v.disk.with(func() {
		if known = v.disk.Capacity > 0; known {
			bytes = int64(max(v.disk.Capacity-v.disk.used(), 0))
		}
	})
	return bytes, known
}

func (view) Close() error { return nil }

// OpenVolume returns the file system of the view's top folder, without what is mounted in it.
func (v view) OpenVolume() (disk.Volume, error) { return wholeVolume{v}, nil }

type wholeVolume struct{ view }

func (v wholeVolume) Sync() error {
	return v.disk.call("syncfs", ".", true, func() error {
		v.disk.each(v.disk.root, map[*node]bool{}, func(n *node) {
			if n.Device == v.top.Device {
				n.flush()
			}
		})
		return nil
	})
}
