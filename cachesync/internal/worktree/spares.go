package worktree

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// Spares keeps the bytes of files that a pull deletes or replaces, for as long as it may want them
// under other names. Each is a second name in the temporary folder, and nothing depends on it.
type Spares struct {
	root disk.FS

	mu    sync.Mutex
	names map[string]string // by the path that the file had
}

// Keep is called just before a file goes. It does nothing where the disk has no links.
func (s *Spares) Keep(path string) {
	spare := paths.Temp + "/" + rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names[path] == "" && s.root.Link(path, spare) == nil {
		s.names[path] = spare
	}
}

// Drop removes them all, and reports whether there were any.
func (s *Spares) Drop() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	hadAny := len(s.names) > 0
	for _, spare := range s.names {
		_ = s.root.Remove(spare) // or the next run does
	}
	clear(s.names)
	return hadAny
}

func (s *Spares) nameOf(path string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names[path]
}

// FillFrom copies into an empty staged file the file that is at a path, or its spare. It reports
// whether that had the wanted hash, and otherwise leaves the staged file empty.
func (t *Tree) FillFrom(ctx context.Context, s *Staged, path, sha256 string, size int64) bool {
	source := t.Spares.nameOf(path)
	if source == "" {
		source = path
	}
	if info, err := t.root.Lstat(source); err != nil || info.Size() != size {
		return false
	}
	copied, _, err := s.fill(ctx, source)
	if err == nil && copied.SHA256 == sha256 {
		return true
	}
	if s.Err() == nil {
		_ = s.Reset() // Err tells of a failure
	}
	return false
}
