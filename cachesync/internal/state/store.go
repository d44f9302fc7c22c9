package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/disk"
)

const (
	maxSize   = 1 << 30
	nextState = paths.Temp + "/state.json"
)

// Store is a directory's state folder, locked.
type Store struct {
	root disk.FS
	lock io.Closer // nil if a read-only run found no lock to take

	log       disk.File // see Announce
	logSize   int64
	logExists bool
}

// Open takes a directory for one run. With readOnly it creates nothing, and the store must
// not be written to.
func Open(root disk.FS, readOnly bool) (*Store, error) {
	if !readOnly {
		if err := disk.MakeFolders(root, paths.StateFolder, 0o777); err != nil {
			return nil, err
		}
	}
	s := &Store{root: root}
	for _, name := range []string{paths.StateFolder, paths.State, paths.PullLog, paths.Lock} {
		info, err := root.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if readOnly && name == paths.Lock {
				return s, nil
			}
		case err != nil:
			return nil, err
		case name == paths.StateFolder && !info.IsDir(), name != paths.StateFolder && !info.Mode().IsRegular():
			return nil, fmt.Errorf("%s is %s, where the sync's state belongs: remove it", name, disk.DescribeMode(info.Mode()))
		}
	}
	var err error
	if s.lock, err = root.TryLock(paths.Lock); errors.Is(err, disk.ErrLocked) {
		return nil, errors.New("the directory is in use by another pull or push: try again when that has ended")
	} else if err != nil || readOnly {
		return s, err
	}
	s.hideFromGit()
	return s, nil
}

// hideFromGit makes the state folder ignore itself. A sync is safe without that, so a
// failure is left for the next run to mend.
func (s *Store) hideFromGit() {
	if info, err := s.root.Lstat(paths.GitIgnore); err == nil && info.Size() > 0 {
		return
	}
	_ = s.root.Remove(paths.GitIgnore)
	if f, err := disk.Create(s.root, paths.GitIgnore, 0o666); err == nil {
		_, _ = io.WriteString(f, "*\n")
		_ = f.Close()
	}
}

// Close gives the directory up.
func (s *Store) Close() {
	s.closeLog()
	if s.lock != nil {
		_ = s.lock.Close() // the lock goes with the descriptor, whatever this says
	}
}

// Load returns the stored state, or a new one. It refuses that of another namespace.
func (s *Store) Load(datastore, namespace string) (*State, error) {
	info, err := s.root.Lstat(paths.State)
	if errors.Is(err, fs.ErrNotExist) {
		return New(datastore, namespace), nil
	}
	if err == nil && info.Size() > maxSize {
		return nil, fmt.Errorf("%s: %w: it is over %d GiB", paths.State, driver.ErrTooLarge, maxSize>>30)
	}
	data, err := disk.ReadFile(s.root, paths.State)
	if err != nil {
		return nil, err
	}
	stored, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", paths.State, err)
	}
	if stored.Datastore != datastore || stored.Namespace != namespace {
		return nil, fmt.Errorf("the directory mirrors %s, not %s: use another directory, or remove %s to start afresh",
			describeMirror(stored.Datastore, stored.Namespace), describeMirror(datastore, namespace), paths.State)
	}
	return stored, nil
}

func describeMirror(datastore, namespace string) string {
	if namespace == "" {
		return fmt.Sprintf("%q with no namespace", datastore)
	}
	return fmt.Sprintf("the namespace %q of %q", namespace, datastore)
}

// Save stores the state durably if it has changed, and then drops the pull log, so the
// state must hold all that the log says. The files that it describes must be flushed
// first: a state that outlived them would make the next push delete or empty them.
// The caller provides [paths.Temp], cleared of an earlier run's files.
func (s *Store) Save(current *State) error {
	if current.changed {
		if err := s.write(current); err != nil {
			_ = s.root.Remove(nextState) // or the next run does
			return err
		}
		current.changed = false
	}
	return s.dropLog()
}

func (s *Store) write(current *State) error {
	f, err := disk.Create(s.root, nextState, 0o666)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(current), disk.FlushAndClose(f)); err != nil {
		return err
	}
	if err := s.root.Rename(nextState, paths.State); err != nil {
		return err
	}
	return disk.Flush(s.root, paths.StateFolder)
}
