package state

import (
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// Resident is a state that stays in memory between runs, so that a watch need not read it for each
// edit. The zero value is ready to use.
type Resident struct {
	state *State
	// stored describes the files as they were when they last held that state.
	stored string
}

// IsSynced reports whether a path was a synced file or folder at the end of the last run.
func (r *Resident) IsSynced(path string) bool {
	return r.state != nil && (r.state.Files.Of(path).Exists() || r.state.Files.HasFolder(path))
}

// describeFiles changes whenever anyone writes a file of the state.
func (s *Store) describeFiles(table TableFile) (description string) {
	for _, name := range []string{paths.State, paths.Amendments, table.path()} {
		if info, err := s.root.Lstat(name); err == nil && !info.IsDir() {
			description += fmt.Sprintln(info.Size(), info.ModTime().UnixNano(), disk.DetailsOf(info).Inode)
		}
	}
	return description
}

// keepResident is given a state that has just been read from the files, or written to them.
func (s *Store) keepResident(current *State) {
	if s.Resident != nil {
		*s.Resident = Resident{current, s.describeFiles(current.Table)}
	}
}

// residentState returns the state in memory if it is exactly what the files hold.
func (s *Store) residentState() *State {
	if r := s.Resident; r != nil && r.state != nil && !r.state.changed && r.stored == s.describeFiles(r.state.Table) {
		return r.state
	}
	return nil
}
