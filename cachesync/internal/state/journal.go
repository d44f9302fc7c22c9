package state

import (
	"crypto/rand"
	"maps"
	"slices"
)

// Intent is what an unfinished push meant to do with a path.
type Intent struct {
	// Delete says that the push may have deleted its object, which leaves no mark.
	Delete bool `json:"delete,omitempty"`
	// Failed says that its upload failed in a way that may have stored other bytes than were sent.
	Failed bool `json:"failed,omitempty"`
}

// mostEarlierPushes bounds the marks that are remembered. An upload whose mark is
// forgotten passes for a peer's, which gives a needless conflict at worst.
const mostEarlierPushes = 100

// BeginPush notes what a push is about to write, and gives it a mark of its own. No two
// pushes share one, so two copies of a state never take each other's uploads for theirs.
func (s *State) BeginPush(journal map[string]Intent) {
	if s.PushID != "" {
		s.EarlierPushIDs = append(s.EarlierPushIDs[max(len(s.EarlierPushIDs)+1-mostEarlierPushes, 0):], s.PushID)
	}
	s.Journal, s.PushID, s.changed = journal, rand.Text(), true
	s.madeHere = s.PushID
}

// JoinPush adds to the journal what a push beside a transfer is about to write. That shares the latest
// mark if this process made it. It is never ended: the next push that is ends it too.
func (s *State) JoinPush(journal map[string]Intent) {
	if s.PushID == "" || s.PushID != s.madeHere {
		s.BeginPush(s.Journal)
	}
	if s.Journal == nil {
		s.Journal = map[string]Intent{}
	}
	maps.Copy(s.Journal, journal)
	s.changed = true
}

// EndPush leaves in the journal only the paths that are still unfinished.
func (s *State) EndPush(unfinished map[string]Intent) {
	s.changed = s.changed || len(s.Journal) > 0
	if s.Journal = unfinished; len(unfinished) == 0 {
		s.DisownPushes()
	}
}

// Finish takes a path out of the journal, while the push goes on with others.
func (s *State) Finish(path string) {
	delete(s.Journal, path)
	s.changed = true
}

// LeaveUnfinished keeps a path in the journal, with what is now known of it.
func (s *State) LeaveUnfinished(path string, intent Intent) {
	s.Journal[path] = intent
	s.changed = true
}

// PushIDs returns the marks of all unfinished pushes, the latest last.
func (s *State) PushIDs() []string { return append(slices.Clone(s.EarlierPushIDs), s.PushID) }

// IsOurPush reports whether a mark is that of an unfinished push of this directory.
func (s *State) IsOurPush(id string) bool {
	return id != "" && (id == s.PushID || slices.Contains(s.EarlierPushIDs, id))
}

// DisownPushes makes all that the unfinished pushes did pass for a peer's work. Their
// paths stay in the journal, so that the next push mends their entries.
func (s *State) DisownPushes() {
	s.changed = s.changed || s.PushID != ""
	s.PushID, s.EarlierPushIDs = "", nil
	for path := range s.Journal {
		s.dropDeletion(path)
	}
}

// SetPulled notes that a pull replaced or deleted a file. Whatever an unfinished push did
// there is history, but the path stays in the journal, to force a commit.
func (s *State) SetPulled(path string, base Base) {
	s.SetBase(path, base)
	s.dropDeletion(path)
}

func (s *State) dropDeletion(path string) {
	if s.Journal[path].Delete {
		s.Journal[path], s.changed = Intent{}, true
	}
}
