package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/disk"
)

const (
	maxSize   = 1 << 30
	nextState = paths.Temp + "/state.json"
)

// Store is a directory's state folder, locked.
type Store struct {
	// Resident, if set before Load, keeps the state in memory for the next run.
	Resident *Resident
	// MostRecent is how many bases are stored in the state's own file. With more, all go to a new table.
	MostRecent int

	root     disk.FS
	readOnly bool
	lock     io.Closer // nil if a read-only run found no lock to take

	logging   sync.Mutex
	log       disk.File // see Announce
	logSize   int64
	logExists bool
}

// Access says what a run does with the directory.
type Access int

// The kinds of access. All but the first create nothing, and the store must not be written to.
const (
	ReadWrite Access = iota
	ReadOnly
	Unlocked // it only reads, beside whatever else is running
)

// Open takes a directory for one run.
func Open(root disk.FS, access Access) (*Store, error) {
	readOnly := access != ReadWrite
	if !readOnly {
		if err := disk.MakeFolders(root, paths.StateFolder, 0o777); err != nil {
			return nil, err
		}
	}
	s := &Store{root: root, readOnly: readOnly}
	for _, name := range []string{paths.StateFolder, paths.State, paths.Amendments, paths.PullLog, paths.Lock} {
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
	if access == Unlocked {
		return s, nil
	}
	var err error
	if s.lock, err = root.TryLock(paths.Lock); errors.Is(err, disk.ErrLocked) {
		return nil, sentinel.Mark(sentinel.ErrBusy, errors.New("the directory is in use by another pull or push: try again when that has ended"))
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
	if resident := s.residentState(); resident != nil {
		return resident, nil
	}
	info, err := s.root.Lstat(paths.State)
	if errors.Is(err, fs.ErrNotExist) {
		s.removeOtherTables(TableFile{})
		return New(datastore, namespace), nil
	}
	if err == nil && info.Size() > maxSize {
		return nil, fmt.Errorf("%s: %w: it is over %d GiB", paths.State, driver.ErrTooLarge, maxSize>>30)
	}
	stored, err := s.read()
	if err != nil {
		return nil, err
	}
	if stored.Datastore != datastore || stored.Namespace != namespace {
		return nil, sentinel.Mark(sentinel.ErrStateMismatch, fmt.Errorf("the directory mirrors %s, not %s: correct the datastore or the namespace, use another directory, or remove %s to start afresh",
			describeMirror(stored.Datastore, stored.Namespace), describeMirror(datastore, namespace), paths.State))
	}
	s.removeOtherTables(stored.Table)
	s.keepResident(stored)
	return stored, nil
}

// read starts over if the table is missing. A run that has no lock may have been overtaken by one
// that wrote a new table.
func (s *Store) read() (*State, error) {
	const mostAttempts = 3
	for attempt := 1; ; attempt++ {
		data, err := disk.ReadFile(s.root, paths.State)
		if err != nil {
			return nil, err
		}
		stored, err := parse(data, s.readTable)
		if errors.Is(err, errNoTable) && attempt < mostAttempts {
			continue
		}
		if err == nil {
			err = s.readAmendments(stored)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", paths.State, err)
		}
		return stored, nil
	}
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
	if err := s.SaveKeepingLog(current); err != nil {
		return err
	}
	return s.dropLog()
}

// SaveKeepingLog is Save while a pull may be adding to its log.
func (s *Store) SaveKeepingLog(current *State) error {
	if !current.changed {
		return nil
	}
	if err := s.write(current); err != nil {
		return err
	}
	current.changed = false
	s.keepResident(current)
	return nil
}

func (s *Store) write(current *State) error {
	hasNewTable := len(current.Files.recent) > s.MostRecent
	if hasNewTable {
		if err := s.writeTable(current); err != nil {
			return err
		}
	}
	current.Generation = ""
	data, err := json.Marshal(current)
	if err != nil {
		return err
	}
	if err := s.createDurably(nextState, append(data, '\n')); err != nil {
		return err
	}
	if err := s.root.Rename(nextState, paths.State); err != nil {
		_ = s.root.Remove(nextState) // or the next run does
		return err
	}
	if err := disk.Flush(s.root, paths.StateFolder); err != nil { // until then, the old state needs its other files
		return err
	}
	if hasNewTable {
		s.removeOtherTables(current.Table)
	}
	return disk.RemoveAll(s.root, paths.Amendments)
}

// createDurably writes a new file, and flushes its bytes.
func (s *Store) createDurably(name string, data []byte) error {
	f, err := disk.Create(s.root, name, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, disk.FlushAndClose(f)); err != nil {
		_ = s.root.Remove(name) // or the next run does
	}
	return err
}

// NoteSync records that a sync has just succeeded. The time is that of an empty file, so that
// a sync with nothing to do need not rewrite the state. It only informs, and may get lost.
func (s *Store) NoteSync() {
	_ = s.root.Remove(paths.Synced)
	if f, err := disk.Create(s.root, paths.Synced, 0o666); err == nil {
		_ = f.Close()
	}
}

// LastSync returns when a sync last succeeded, or the zero time if that is not known.
func (s *Store) LastSync() time.Time {
	info, err := s.root.Lstat(paths.Synced)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
