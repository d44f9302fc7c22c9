package state

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// A watch of the second release stores what has changed as lines in a file of amendments, which
// stays behind if it is killed. A line is a state whose Files and Shards have only the changed keys.
// It counts only if it has the Generation of the stored state, so rewriting that drops them all.

// readAmendments brings a stored state up to date. The next save takes them in.
func (s *Store) readAmendments(stored *State) error {
	f, err := disk.Open(s.root, paths.Amendments)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	err = stored.amend(io.LimitReader(f, maxSize))
	stored.changed = true
	return err
}

// amend stops at the first line that is not sound, such as one that a kill cut short.
func (s *State) amend(lines io.Reader) error {
	for decoder := json.NewDecoder(lines); ; {
		line := State{Files: &Bases{}}
		err := decoder.Decode(&line)
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			return err
		}
		if err != nil || line.Files == nil || s.Generation == "" || line.Generation != s.Generation {
			return s.check()
		}
		for path, base := range line.Files.recent {
			s.SetBase(path, base)
		}
		for shard, version := range line.Shards {
			s.SetCaughtUp(shard, version)
		}
		line.Files = s.Files
		line.Shards = s.Shards
		*s = line
	}
}
