// Package notify tells which paths of a directory may have changed. It is only a hint: the
// system drops notifications, and may refuse to watch at all.
package notify

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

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

// watcher is the part of fsnotify's that a source calls.
type watcher interface {
	Add(name string) error
	Remove(name string) error
	Close() error
}

// system is a Source of the operating system's notifications.
type system struct {
	dir     string
	watcher watcher
	running sync.WaitGroup

	mu          sync.Mutex
	folders     paths.Set
	descriptors *descriptors
	// gaveUp says why the watcher has been closed before its time, if it has.
	gaveUp error
}

// mostQueued bounds the events that wait to be translated. With more, anything may have changed.
const mostQueued = 16_384

// Open starts a source that watches nothing yet. deliver is called for each event, and must not wait.
func Open(dir string, deliver func(Event)) (Source, error) {
	w, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, withAdvice(err)
	}
	return start(dir, w, w.Events, w.Errors, descriptorLimit(), deliver), nil
}

// withAdvice names the setting behind a limit of Linux's.
func withAdvice(err error) error {
	switch {
	case runtime.GOOS == "linux" && errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("%w: raise fs.inotify.max_user_watches", err)
	case runtime.GOOS == "linux" && errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("%w: raise fs.inotify.max_user_instances", err)
	}
	return err
}

// start drains the events in a goroutine that neither locks nor calls the watcher. On Windows, a
// call waits for the goroutine that sends the events, so it would wait for ever otherwise.
func start(dir string, w watcher, events <-chan fsnotify.Event, failures <-chan error, descriptorLimit int, deliver func(Event)) Source {
	s := &system{dir: dir, watcher: w, folders: paths.Set{}, descriptors: newDescriptors(descriptorLimit)}
	queue := make(chan fsnotify.Event, mostQueued)
	var overflowed atomic.Bool
	s.running.Go(func() {
		defer close(queue)
		for event := range events {
			select {
			case queue <- event:
			default:
				overflowed.Store(true)
			}
		}
	})
	s.running.Go(func() {
		for event := range queue {
			deliver(s.translate(event))
			if len(queue) == 0 && overflowed.Swap(false) {
				deliver(Event{Path: "."})
			}
		}
	})
	s.running.Go(func() {
		for range failures { // such as an overflow of the system's queue
			deliver(Event{Path: "."})
		}
	})
	return s
}

func (s *system) Watch(folder string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := filepath.Join(s.dir, filepath.FromSlash(folder))
	if err := cmp.Or(s.gaveUp, s.descriptors.countFolder(folder, name)); err != nil {
		return err
	}
	err := s.watcher.Add(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // the scan finds that too
		return nil
	}
	s.folders[folder] = true
	return withAdvice(err)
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
	if !s.countName(name, event) {
		return Event{Path: "."} // the scan that follows learns why from Watch
	}
	return Event{Path: name, Removed: event.Has(fsnotify.Remove | fsnotify.Rename), Written: event.Has(fsnotify.Write)}
}

// countName follows the files that the watcher opens and closes by itself. If they are too many, it
// closes the watcher, and reports false.
func (s *system) countName(name string, event fsnotify.Event) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.gaveUp != nil:
	case event.Has(fsnotify.Create):
		if s.gaveUp = s.descriptors.add(path.Dir(name), 1); s.gaveUp != nil {
			_ = s.watcher.Close() // it only fails if it was closed already
		}
	case event.Has(fsnotify.Rename | fsnotify.Remove):
		_ = s.descriptors.add(path.Dir(name), -1) // fewer are never too many
	}
	return s.gaveUp == nil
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
	s.unwatch(gone)
	for folder := range s.folders {
		if gone == "." || strings.HasPrefix(folder, gone+"/") {
			delete(s.folders, folder)
			s.unwatch(folder)
		}
	}
}

func (s *system) unwatch(folder string) {
	_ = s.watcher.Remove(filepath.Join(s.dir, filepath.FromSlash(folder))) // the system may have already
	s.descriptors.forget(folder)
}

func (s *system) Close() {
	_ = s.watcher.Close() // it only fails if it was closed already
	s.running.Wait()
}
