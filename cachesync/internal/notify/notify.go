// Package notify tells which paths of a directory may have changed. It is only a hint: the
// system drops notifications, and may refuse to watch at all.
package notify

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fsnotify/fsnotify"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

// Event says that something has happened to a path.
type Event struct {
	// Path is "." if anything may have changed.
	Path string
	// Removed says that the path was deleted or renamed, and Written that a file's bytes were changed in place.
	Removed, Written bool
}

// Source is the system's side of a watch.
type Source interface {
	// Watch adds a folder, without the folders in it. An error means that no more can be watched.
	Watch(folder string) error
	// Close returns once no more events are delivered.
	Close()
}

// system is a Source of the operating system's notifications.
type system struct {
	dir     string
	watcher *fsnotify.Watcher
	running sync.WaitGroup

	mu      sync.Mutex
	folders paths.Set
}

// Open starts a source that watches nothing yet. deliver is called for each event, and must not wait.
func Open(dir string, deliver func(Event)) (Source, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	s := &system{dir: dir, watcher: watcher, folders: paths.Set{}}
	s.running.Go(func() {
		for event := range watcher.Events {
			deliver(s.translate(event))
		}
	})
	s.running.Go(func() {
		for range watcher.Errors { // such as an overflow of the system's queue
			deliver(Event{Path: "."})
		}
	})
	return s, nil
}

func (s *system) Watch(folder string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.watcher.Add(filepath.Join(s.dir, filepath.FromSlash(folder)))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // the scan finds that too
		return nil
	}
	s.folders[folder] = true
	return err
}

func (s *system) translate(event fsnotify.Event) Event {
	name, err := filepath.Rel(s.dir, event.Name)
	if err != nil || !filepath.IsLocal(name) {
		return Event{Path: "."}
	}
	name = filepath.ToSlash(name)
	if event.Has(fsnotify.Rename | fsnotify.Remove) {
		s.forget(name, event.Has(fsnotify.Rename))
	}
	return Event{Path: name, Removed: event.Has(fsnotify.Remove | fsnotify.Rename), Written: event.Has(fsnotify.Write)}
}

// forget drops the watches of a folder that has gone. Those in a renamed one would otherwise
// go on reporting under the old name.
func (s *system) forget(gone string, renamed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.folders[gone] {
		return
	}
	delete(s.folders, gone)
	if !renamed {
		return
	}
	_ = s.watcher.Remove(filepath.Join(s.dir, filepath.FromSlash(gone))) // the system may have already
	for folder := range s.folders {
		if gone == "." || strings.HasPrefix(folder, gone+"/") {
			delete(s.folders, folder)
			_ = s.watcher.Remove(filepath.Join(s.dir, filepath.FromSlash(folder)))
		}
	}
}

func (s *system) Close() {
	_ = s.watcher.Close() // it only fails if it was closed already
	s.running.Wait()
}
