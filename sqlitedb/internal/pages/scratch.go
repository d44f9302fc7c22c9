// Package pages keeps many versions of one file in scratch space. They share the blocks that they
// have in common, so a version costs only what it has changed.
package pages

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// BlockSize is the unit in which versions share space, whatever size SQLite's pages have.
const BlockSize = 4096

// Disk is a file that nobody else uses, and that need not outlive the process.
type Disk interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
}

// NewDisk returns an empty [Disk].
type NewDisk func() (Disk, error)

// In returns the way to make temporary files in a folder, which is the system's if it is empty.
func In(dir string) NewDisk {
	return func() (Disk, error) {
		file, err := os.CreateTemp(dir, "bucketplane-scratch-*")
		if err != nil {
			return nil, err
		}
		// Where an open file can be removed, not even a crash leaves it behind.
		if os.Remove(file.Name()) == nil {
			return file, nil
		}
		return removedAtClose{file}, nil
	}
}

type removedAtClose struct{ *os.File }

func (f removedAtClose) Close() error { return errors.Join(f.File.Close(), os.Remove(f.Name())) }

// ScratchError says that a failure is of this host's scratch space, and not of the database.
func ScratchError(cause error) error {
	return fmt.Errorf("this host's scratch space has failed: %w", cause)
}

// place is where a block is on the disk, counted from 1. The place 0 stands for a block of zeros.
type place uint32

func (p place) offset() int64 { return int64(p-1) * BlockSize }

// Scratch is the space for a file's versions. It is safe for concurrent use.
type Scratch struct {
	disk Disk

	// mu guards these, and the counts in every version's tree.
	mu    sync.Mutex
	users []int32 // how many leaves point to each place
	free  []place
}

// NewScratch returns the space on a disk, which it owns.
func NewScratch(disk Disk) *Scratch { return &Scratch{disk: disk, users: make([]int32, 1)} }

// Close gives the space up. Its versions then fail to read and to write.
func (s *Scratch) Close() error { return s.disk.Close() }

// allocate returns places that have one user each, and prefers those that have been used before.
func (s *Scratch) allocate(count int) []place {
	s.mu.Lock()
	defer s.mu.Unlock()
	reused := len(s.free) - min(count, len(s.free))
	places := append(make([]place, 0, count), s.free[reused:]...)
	s.free = s.free[:reused]
	for len(places) < count {
		places = append(places, place(len(s.users)))
		s.users = append(s.users, 0)
	}
	for _, p := range places {
		s.users[p] = 1
	}
	return places
}

// leave takes a user from a place. The caller holds the lock.
func (s *Scratch) leave(p place) {
	if p == 0 {
		return
	}
	s.users[p]--
	if s.users[p] == 0 {
		s.free = append(s.free, p)
	}
}

// store writes whole blocks to new places.
func (s *Scratch) store(blocks []byte) ([]place, error) {
	places := s.allocate(len(blocks) / BlockSize)
	err := eachRun(places, blocks, func(first place, run []byte) error {
		_, err := s.disk.WriteAt(run, first.offset())
		return err
	})
	if err == nil {
		return places, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// These may lie beyond the end of a full disk, so the places that were free before go first.
	for _, p := range places {
		s.users[p] = 0
	}
	s.free = append(places, s.free...)
	return nil, ScratchError(err)
}

// load reads whole blocks.
func (s *Scratch) load(places []place, blocks []byte) error {
	return eachRun(places, blocks, func(first place, run []byte) error {
		if first == 0 {
			clear(run)
			return nil
		}
		switch n, err := s.disk.ReadAt(run, first.offset()); {
		case n == len(run):
			return nil
		case errors.Is(err, io.EOF): // which must not pass for the end of the version
			return ScratchError(io.ErrUnexpectedEOF)
		default:
			return ScratchError(err)
		}
	})
}

// eachRun calls do for each stretch of blocks whose places are in a row, which saves system calls.
func eachRun(places []place, blocks []byte, do func(first place, run []byte) error) error {
	for start := 0; start < len(places); {
		end := start + 1
		for end < len(places) && places[start] != 0 && places[end] == places[end-1]+1 {
			end++
		}
		if err := do(places[start], blocks[start*BlockSize:end*BlockSize]); err != nil {
			return err
		}
		start = end
	}
	return nil
}
