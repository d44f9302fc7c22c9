package cachesync

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/durable"
)

// The cache's own files.
const (
	stateFolder = ".bucketplane"
	stateFile   = stateFolder + "/state.json"
	stateLock   = stateFolder + "/lock"
	pullLog     = stateFolder + "/pulling.jsonl"
	tempFolder  = stateFolder + "/tmp"

	maxStateSize = 1 << 30
)

// lockState takes the directory for this run, and clears away the temporary files
// of one that died. A read-only run creates nothing.
func (t *tree) lockState(readOnly bool) error {
	if !readOnly {
		if err := t.root.Mkdir(stateFolder, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	for _, name := range []string{stateFolder, stateFile, pullLog, stateLock} {
		info, err := t.root.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if readOnly && name == stateLock {
				return nil
			}
		case err != nil:
			return err
		case name == stateFolder && !info.IsDir(), name != stateFolder && !info.Mode().IsRegular():
			return fmt.Errorf("%s is %s, where the sync's state belongs: remove it", name, describeMode(info.Mode()))
		}
	}
	t.lock = flock.New(filepath.Join(t.root.Name(), stateLock), flock.SetPermissions(0o666))
	if ours, err := t.lock.TryLock(); err != nil {
		return err
	} else if !ours {
		return errors.New("the directory is in use by another pull or push: try again when that has ended")
	}
	if readOnly {
		return nil
	}
	if err := t.root.RemoveAll(tempFolder); err != nil {
		return err
	}
	return t.root.Mkdir(tempFolder, 0o777)
}

func (t *tree) loadState(datastore, namespace string) (*state, error) {
	if t.root == nil {
		return newState(datastore, namespace), nil
	}
	info, err := t.root.Lstat(stateFile)
	if errors.Is(err, fs.ErrNotExist) {
		return newState(datastore, namespace), nil
	}
	if err == nil && info.Size() > maxStateSize {
		return nil, fmt.Errorf("%s: %w: it is over %d GiB", stateFile, controlplane.ErrTooLarge, maxStateSize>>30)
	}
	data, err := t.root.ReadFile(stateFile)
	if err != nil {
		return nil, err
	}
	s, err := parseState(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", stateFile, err)
	}
	if s.Datastore != datastore || s.Namespace != namespace {
		return nil, fmt.Errorf("the directory mirrors %s, not %s: use another directory, or remove %s to start afresh",
			describeMirror(s.Datastore, s.Namespace), describeMirror(datastore, namespace), stateFolder)
	}
	return s, nil
}

func describeMirror(datastore, namespace string) string {
	if namespace == "" {
		return fmt.Sprintf("%q with no namespace", datastore)
	}
	return fmt.Sprintf("the namespace %q of %q", namespace, datastore)
}

// saveState first makes the directory's changes durable. A state that outlived
// them would make the next push delete files, or upload empty ones.
func (t *tree) saveState(s *state) error {
	if err := t.flush(); err != nil {
		return err
	}
	f, name, err := t.createTemp()
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(s), durable.Close(f)); err != nil {
		return err
	}
	if err := t.root.Rename(name, stateFile); err != nil {
		return err
	}
	s.changed = false
	if err := durable.Folder(t.root.Open, stateFolder); err != nil {
		return err
	}
	return t.dropLog()
}

func (t *tree) createTemp() (f *os.File, name string, err error) {
	name = tempFolder + "/" + rand.Text()
	f, err = t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return f, name, err
}
