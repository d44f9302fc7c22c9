package worktree

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// Staged is a temporary file. End it with [Staged.Discard], even after it has been put in place.
type Staged struct {
	root      disk.FS
	name      string // empty once it has been renamed
	file      disk.File
	onMount   bool
	finished  bool
	finishErr error

	writing sync.Mutex // guards written and err
	written int64
	err     error
	// earlyFlushes runs one flush at a time, and keeps the first failure. The system reports
	// a lost write only once, so the last flush would not.
	earlyFlushes errgroup.Group
}

// Stage returns a file that can later be renamed to a path, which now holds was.
func (t *Tree) Stage(path string, was Local) (*Staged, error) {
	perm := fs.FileMode(0o666)
	if was.Exists() {
		perm = 0o600 // until it takes that file's mode
	}
	mount := t.mounts.above(path)
	if mount == "" {
		return stageInTemp(t.root, perm)
	}
	s, err := stage(t.root, t.mounts.stagingName(mount), perm)
	s.onMount = true
	return s, err
}

func stageInTemp(root disk.FS, perm fs.FileMode) (*Staged, error) {
	return stage(root, paths.Temp+"/"+rand.Text(), perm)
}

func stage(root disk.FS, name string, perm fs.FileMode) (*Staged, error) {
	f, err := disk.Create(root, name, perm)
	s := &Staged{root: root, name: name, file: f}
	s.earlyFlushes.SetLimit(1)
	return s, err
}

// stagedOnMount starts the name of a staged file on another file system, which a rename
// cannot reach from the state folder. The whole name has the form that is never synced.
const stagedOnMount = ".b0c4e791-a9e0"

// stagingName returns a new name at the top of a mount. The first call for a mount clears
// away what a run that died left there.
func (m *mounts) stagingName(mount string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.swept[mount] {
		m.swept[mount] = true
		entries, _ := disk.ReadDir(m.root, mount) // leftovers only take room
		for _, entry := range entries {
			if name := path.Join(mount, entry.Name()); strings.HasPrefix(entry.Name(), stagedOnMount) && paths.NeverSynced(name) {
				_ = m.root.Remove(name)
			}
		}
	}
	return path.Join(mount, stagedOnMount+uuid.NewString()[len(stagedOnMount)-1:]+".tmp")
}

// Write appends to a file that has been filled in order so far.
func (s *Staged) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.write(p, s.written)
}

// flushEvery is how many bytes of a download are worth a flush before its end.
const flushEvery = 16 << 20

// WriteAt is for a download, and may be called concurrently. It keeps a flush going in the
// background, so that the disk works while the rest arrives.
func (s *Staged) WriteAt(p []byte, offset int64) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	n, err := s.write(p, offset)
	if s.written%flushEvery < int64(n) {
		s.earlyFlushes.TryGo(func() error { return s.fail(s.file.Sync()) })
	}
	return n, err
}

// write does nothing more after a failure.
func (s *Staged) write(p []byte, offset int64) (n int, err error) {
	if s.err == nil {
		n, s.err = s.file.WriteAt(p, offset)
		s.written += int64(n)
	}
	return n, s.err
}

// fail keeps the disk's first error for Err, which also stops further writes. It returns err.
func (s *Staged) fail(err error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.err = cmp.Or(s.err, err)
	return err
}

// ReadAt reads back what was written.
func (s *Staged) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return n, err
	}
	return n, s.fail(err)
}

// Reset empties the file.
func (s *Staged) Reset() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.written > 0 {
		s.written, s.err = 0, s.file.Truncate(0)
	}
	return s.err
}

// Err returns the disk's error, if writing, flushing or reading back has failed.
func (s *Staged) Err() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.err
}

// Shortfall returns how much the trash would have to free for the file to reach that size.
// Nothing is enough if the file is on another file system.
func (s *Staged) Shortfall(size int64) int64 {
	if s.onMount {
		return math.MaxInt64
	}
	return size - s.written
}

// CheckRoom gives an error that [disk.IsFull] knows if the disk says that an empty file cannot
// grow to that size, and by how many bytes the trash would have to shrink.
func (s *Staged) CheckRoom(size int64) (shortfall int64, err error) {
	free, known := s.root.FreeBytes(path.Dir(s.name))
	if !known || free >= size {
		return 0, nil
	}
	return s.Shortfall(size - free), fmt.Errorf("it has %d bytes, which is more than is free: %w", size, syscall.ENOSPC)
}

// Discard removes the file, unless it has been put in place.
func (s *Staged) Discard() {
	if s.file == nil {
		return
	}
	_ = s.earlyFlushes.Wait()
	_ = s.file.Close()
	if s.name != "" {
		_ = s.root.Remove(s.name) // or the next run does
	}
}

// fill copies a file of the tree into s.
func (s *Staged) fill(ctx context.Context, from string) (content.Content, fs.FileInfo, error) {
	f, info, err := openRegular(s.root, from)
	if err != nil {
		return content.Content{}, nil, err
	}
	defer f.Close()
	copied, err := content.Copy(ctx, s, f, info.Size())
	return copied, info, err
}

// takeAccessOf gives s another file's mode, and its owner and group as far as this user may.
func (s *Staged) takeAccessOf(other fs.FileInfo) error {
	takeOwnerOf(s.root, s.name, other)
	return s.root.Chmod(s.name, other.Mode().Perm())
}

func takeOwnerOf(root disk.FS, name string, other fs.FileInfo) {
	if owner := disk.DetailsOf(other); owner.UID >= 0 && root.Lchown(name, owner.UID, owner.GID) != nil {
		_ = root.Lchown(name, -1, owner.GID) // only root may give a file away, but a member may give it to a group
	}
}

// finish makes the bytes durable. That must come before the rename, or a power cut could
// leave the name on an empty file.
func (s *Staged) finish(batches *disk.Batches) error {
	if !s.finished {
		s.finished = true
		s.finishErr = errors.Join(s.earlyFlushes.Wait(), batches.Flush(s.file.Sync), s.file.Close())
	}
	return s.finishErr
}

func (s *Staged) rename(to string) error {
	err := s.root.Rename(s.name, to)
	if failed, ok := errors.AsType[*os.LinkError](err); ok { // with the random name, a watch would report it anew each time
		return &fs.PathError{Op: "replace", Path: to, Err: failed.Err}
	}
	if err == nil {
		s.name = ""
	}
	return err
}

// Snapshot returns a private copy of a file, provided that it still holds want.
func (t *Tree) Snapshot(ctx context.Context, path string, want content.Content) (*Staged, error) {
	s, err := stageInTemp(t.root, 0o600)
	if err != nil {
		return nil, err
	}
	copied, _, err := s.fill(ctx, path)
	if err == nil && copied.SHA256 != want.SHA256 {
		err = content.ErrChanged
	}
	if err != nil {
		s.Discard()
		return nil, err
	}
	return s, nil
}
