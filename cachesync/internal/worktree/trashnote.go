package worktree

import (
	"encoding/json"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// A week of a watch can leave a hundred thousand runs in the trash, which no pull can afford to look
// through. So a trash with many runs is held to its limits only from time to time, and a note says
// when that is due. Without the note, it is due at once.

const (
	// manyRuns is how many are worth a note.
	manyRuns = 100
	// A note lasts for so long, and until so many bytes have been added.
	noteLasts     = time.Hour
	mostUnchecked = 64 << 20
)

type trashNote struct {
	CheckedAt  time.Time `json:"checkedAt"`
	AddedBytes int64     `json:"addedBytes"`
	LatestRun  time.Time `json:"latestRun"`
}

// holds is false for the zero value, and if the clock has gone back.
func (n trashNote) holds() bool {
	age := time.Since(n.CheckedAt)
	return age >= 0 && age < noteLasts && n.AddedBytes < mostUnchecked
}

// readNote returns the zero value unless there is a sound one.
func (t *Trash) readNote() (note trashNote) {
	data, err := disk.ReadFile(t.root, paths.TrashNote)
	if err != nil || json.Unmarshal(data, &note) != nil {
		return trashNote{}
	}
	return note
}

// takeNote removes the note before a run is added, so that a pull which is killed leaves none.
func (t *Trash) takeNote() trashNote {
	note := t.readNote()
	if t.root.Remove(paths.TrashNote) != nil {
		return trashNote{}
	}
	return note
}

// writeNote flushes nothing, and ignores a failure. A note that is lost only costs a check.
func (t *Trash) writeNote(note trashNote) {
	if f, err := disk.Create(t.root, paths.TrashNote, 0o666); err == nil {
		_ = json.NewEncoder(f).Encode(note)
		_ = f.Close()
	}
}
