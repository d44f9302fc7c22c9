package connection

import (
	"bytes"
	"errors"
	"io"

	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

// mostInMemory is the size at which a temporary file moves to the disk. A small journal on the
// disk would double the cost of a commit, and a large one in memory has no bound.
const mostInMemory = 1 << 20

// temporaryFile is a journal, a temporary table, or the work of a sort or of VACUUM.
type temporaryFile struct {
	privateFile
	newDisk pages.NewDisk

	size   int64
	memory []byte // its bytes, while disk is nil
	disk   pages.Disk
}

func (f *temporaryFile) Size() (int64, error)       { return f.size, nil }
func (f *temporaryFile) Lock(vfs.LockLevel) error   { return nil }
func (f *temporaryFile) Unlock(vfs.LockLevel) error { return nil }

func (f *temporaryFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.disk == nil {
		return bytes.NewReader(f.memory).ReadAt(p, offset)
	}
	n, err := f.disk.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return n, err
	}
	return n, f.ofScratch(err)
}

func (f *temporaryFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.makeRoom(offset + int64(len(p))); err != nil {
		return 0, err
	}
	if f.disk == nil {
		return copy(f.memory[offset:], p), nil
	}
	n, err := f.disk.WriteAt(p, offset)
	if n > 0 {
		f.size = max(f.size, offset+int64(n))
	}
	return n, f.ofScratch(err)
}

func (f *temporaryFile) Truncate(size int64) error {
	if err := f.makeRoom(size); err != nil {
		return err
	}
	if f.disk == nil {
		f.memory = f.memory[:size]
	} else if err := f.disk.Truncate(size); err != nil {
		return f.ofScratch(err)
	}
	f.size = size
	return nil
}

// makeRoom grows the memory to a size, or moves the file to the disk.
func (f *temporaryFile) makeRoom(size int64) error {
	if f.disk != nil || size <= f.size {
		return nil
	}
	if size <= mostInMemory {
		f.memory = append(f.memory, make([]byte, size-f.size)...)
		f.size = size
		return nil
	}
	disk, err := f.newDisk()
	if err != nil {
		return f.ofScratch(err)
	}
	if _, err := disk.WriteAt(f.memory, 0); err != nil {
		return f.ofScratch(errors.Join(err, disk.Close()))
	}
	f.disk = disk
	f.memory = nil
	return nil
}

func (f *temporaryFile) Close() error {
	if f.disk == nil {
		return nil
	}
	return f.ofScratch(f.disk.Close())
}

func (f *temporaryFile) ofScratch(err error) error {
	if err == nil {
		return nil
	}
	return f.noted(pages.ScratchError(err))
}
