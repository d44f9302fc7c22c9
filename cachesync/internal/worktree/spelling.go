package worktree

import (
	"errors"
	"path"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// ErrFolded means that a path leads to a file or folder that is spelt otherwise.
var ErrFolded = errors.New("this disk takes it for another name, which differs in case, in Unicode form or by a final dot or space: rename one of them on a disk that tells them apart")

// spelling notices a disk that folds names, whatever its rules are: such a disk finds a
// name that its folder does not list.
type spelling struct {
	root   disk.FS
	mu     sync.Mutex
	listed map[string]paths.Set // the names in each folder that has been read
}

// isExact reports whether the last segment of a path that exists is listed as it is spelt.
func (s *spelling) isExact(name string) bool {
	folder, last := path.Dir(name), path.Base(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listed[folder][last] {
		return true
	}
	f, err := disk.Open(s.root, folder)
	if err != nil {
		return true // a folder may allow entering and not listing
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	s.listed[folder] = make(paths.Set, len(names))
	for _, name := range names {
		s.listed[folder][name] = true
	}
	if err != nil || s.listed[folder][last] {
		return true
	}
	_, err = s.root.Lstat(name)
	return err != nil // it was only removed meanwhile
}

// note keeps up with a name that this run has made or removed.
func (s *spelling) note(name string, exists bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if names := s.listed[path.Dir(name)]; names != nil {
		names[path.Base(name)] = exists
	}
	delete(s.listed, name)
}
