package state

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// A watch cannot read and write the state of a large tree for each edit. So it keeps the state
// in memory, and stores only what has changed, as a line in a file of amendments. A line is a
// state whose Files and Shards have only the changed keys. It counts only if it has the
// Generation of the stored state, so rewriting that drops them all in one step.

// Resident is a state that stays in memory between runs. The zero value is ready to use.
type Resident struct {
	state *State
	// stored describes the files as they were when they last held that state. It is empty
	// unless this process wrote them.
	stored string
	// room is how many more bytes of amendments are worth more than rewriting the state.
	room    int64
	amended bool
}

// HasAmended reports whether the last save left amendments behind.
func (r *Resident) HasAmended() bool { return r.amended }

// IsSynced reports whether a path was a synced file or folder at the last save.
func (r *Resident) IsSynced(path string) bool {
	return r.state != nil && (r.state.Files[path].Exists() || r.state.HasFolder(path))
}

// describeFiles changes whenever anyone writes the state or its amendments.
func (s *Store) describeFiles() (description string) {
	for _, name := range []string{paths.State, paths.Amendments} {
		if info, err := s.root.Lstat(name); err == nil {
			description += fmt.Sprintln(info.Size(), info.ModTime().UnixNano(), disk.DetailsOf(info).Inode)
		}
	}
	return description
}

// residentState returns the state in memory if it is exactly what the files hold.
func (s *Store) residentState() *State {
	if r := s.Resident; r != nil && r.stored != "" && !r.state.changed && r.stored == s.describeFiles() {
		return r.state
	}
	return nil
}

// readAmendments brings a stored state up to date. The next save rewrites it whole.
func (s *Store) readAmendments(stored *State) error {
	f, err := disk.Open(s.root, paths.Amendments)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	stored.changed = true
	return stored.amend(io.LimitReader(f, maxSize))
}

// amend stops at the first line that is not sound, such as one that a kill cut short.
func (s *State) amend(lines io.Reader) error {
	for decoder := json.NewDecoder(lines); ; {
		var line State
		err := decoder.Decode(&line)
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			return err
		}
		if err != nil || s.Generation == "" || line.Generation != s.Generation {
			return s.check()
		}
		for path, base := range line.Files {
			s.SetBase(path, base)
		}
		for shard, version := range line.Shards {
			s.SetCaughtUp(shard, version)
		}
		line.Files, line.Shards, line.bookkeeping = s.Files, s.Shards, s.bookkeeping
		*s = line
	}
}

// saveResident appends an amendment if it can, and otherwise rewrites the state.
func (s *Store) saveResident(current *State) (err error) {
	r := s.Resident
	canAmend := r.state == current && r.stored != "" && r.room > 0
	r.state, r.stored = current, "" // after a failure, nothing is known of the files
	var size int64
	if canAmend {
		size, err = s.appendAmendment(current)
		r.room -= size
	} else {
		current.Generation = rand.Text()
		r.room, err = s.rewrite(current)
	}
	if err == nil {
		r.stored, r.amended = s.describeFiles(), canAmend
	}
	return err
}

func (s *Store) appendAmendment(current *State) (size int64, err error) {
	line := *current
	line.Files, line.Shards = map[string]Base{}, map[string]driver.Version{}
	for path := range current.changedFiles {
		line.Files[path] = current.Files[path]
	}
	for shard := range current.changedShards {
		line.Shards[shard] = current.Shards[shard]
	}
	f, err := s.root.OpenFile(paths.Amendments, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return 0, err
	}
	if size, err = appendAndFlush(f, &line); err != nil || s.Resident.amended {
		return size, err
	}
	return size, disk.Flush(s.root, paths.StateFolder)
}

// appendAndFlush ends the writing of a file with a state, and returns how many bytes that took.
func appendAndFlush(f disk.File, s *State) (size int64, err error) {
	start, err := f.Seek(0, io.SeekEnd)
	if err == nil {
		err = json.NewEncoder(f).Encode(s)
	}
	end, seekErr := f.Seek(0, io.SeekEnd)
	return end - start, errors.Join(err, seekErr, disk.FlushAndClose(f))
}
