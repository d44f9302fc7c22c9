// Package memfile is scratch files in memory, on a disk that can fill up.
package memfile

import (
	"bytes"
	"io/fs"
	"sync"
	"syscall"
)

// Space is the disk. The zero value has no limit.
type Space struct {
	mu          sync.Mutex
	used, limit int64
}

// Used returns the size of the files that are open.
func (s *Space) Used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// Limit sets the size of the disk, or with 0 lifts it.
func (s *Space) Limit(size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = size
}

// New returns an empty file.
func (s *Space) New() *File { return &File{space: s} }

// File is safe for concurrent use.
type File struct {
	space  *Space
	data   []byte
	closed bool
}

// ReadAt is [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	f.space.mu.Lock()
	defer f.space.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	return bytes.NewReader(f.data).ReadAt(p, offset)
}

// WriteAt is [io.WriterAt].
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	f.space.mu.Lock()
	defer f.space.mu.Unlock()
	if err := f.resize(max(offset+int64(len(p)), int64(len(f.data)))); err != nil {
		return 0, err
	}
	return copy(f.data[offset:], p), nil
}

// Truncate sets the size.
func (f *File) Truncate(size int64) error {
	f.space.mu.Lock()
	defer f.space.mu.Unlock()
	return f.resize(size)
}

// Close frees the file's space.
func (f *File) Close() error {
	f.space.mu.Lock()
	defer f.space.mu.Unlock()
	err := f.resize(0)
	f.closed = true
	return err
}

func (f *File) resize(size int64) error {
	growth := size - int64(len(f.data))
	switch {
	case f.closed:
		return fs.ErrClosed
	case growth > 0 && f.space.limit > 0 && f.space.used+growth > f.space.limit:
		return syscall.ENOSPC
	}
	f.space.used += growth
	f.data = append(f.data, make([]byte, max(growth, 0))...)[:size]
	return nil
}
