package plan

import (
	"errors"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

// The bucket knows no moves, only an upload and a deletion. These rules keep the two together.

// ErrMoveUnfinished is the warning for the old end of a move whose new end is not in the bucket.
var ErrMoveUnfinished = errors.New("it seems to have been moved to a path that could not be sent, so it stays in the bucket for now")

// trace is something by which a deleted file can be found again: its bytes under any name, or its
// name in another folder, in case it was edited too.
type trace struct{ sha256, name string }

func tracesOfDeleted(s *Step) []trace {
	return []trace{{sha256: s.Base.SHA256}, {name: paths.Name(s.Path)}}
}

// tracesIn returns those that a file here has. An empty one has nothing to lose. A stranded one
// would hold a deletion up for ever, so its name counts only if its bytes are unknown.
func tracesIn(s *Step) (traces []trace) {
	if s.Local.Size > 0 {
		traces = append(traces, trace{sha256: s.Local.SHA256})
	}
	nameCounts := s.Local.Exists()
	if s.isStranded {
		nameCounts = !s.Local.Exists()
	}
	if nameCounts && s.Found != "" && !s.Base.Exists() {
		traces = append(traces, trace{name: paths.Name(s.Path)})
	}
	return traces
}

// tieMoves has a file that was moved deleted only after a commit has its new name. So wherever
// the push stops, a pull finds it under one of the two.
func tieMoves(d *draft) {
	deletions := slices.DeleteFunc(slices.Clone(d.steps), func(s *Step) bool { return s.phase != Delete || d.isInDatabase(s) })
	if len(deletions) == 0 || d.ask(AboutFiles, func(s *Step) bool { return s.isStranded && !s.LocalKnown }) {
		return
	}
	sent := map[trace][]string{}
	stuck := map[trace]bool{}
	for _, s := range d.steps {
		for _, t := range tracesIn(s) {
			if !s.Held {
				sent[t] = append(sent[t], s.Path)
			} else if s.Local.SHA256 != s.Base.SHA256 || s.isStranded {
				stuck[t] = true
			}
		}
	}

	moves := map[trace]int{} // the place of each in the plan
	for _, s := range deletions {
		if slices.ContainsFunc(tracesOfDeleted(s), func(t trace) bool { return stuck[t] }) {
			d.hold(s, Warning, ErrMoveUnfinished)
			continue
		}
		for _, t := range tracesOfDeleted(s) {
			if sent[t] == nil {
				continue
			}
			if _, known := moves[t]; !known {
				moves[t] = len(d.plan.Moves)
				d.plan.Moves = append(d.plan.Moves, Move{To: sent[t]})
			}
			move := &d.plan.Moves[moves[t]]
			move.From = append(move.From, s.Path)
			s.phase = DeleteMoved
		}
	}
}

// notePulledCopies is for a pull that falls between the two commits of a move, and so gets the new
// end alone. The limit will then not count the old end when a later pull deletes that.
// Empty files are all alike, so one is no copy of another.
func notePulledCopies(d *draft) {
	arriving := map[string][]*Step{}
	for s := range d.free() {
		if s.Action == Download && s.Entry.Size > 0 {
			arriving[s.Entry.SHA256] = append(arriving[s.Entry.SHA256], s)
		}
	}
	if len(arriving) == 0 {
		return
	}
	for path, base := range d.Bases {
		if arriving[base.SHA256] == nil {
			continue
		}
		if original := d.step(path); original == nil || !original.hasEffect() {
			d.noteCopies(arriving[base.SHA256])
			delete(arriving, base.SHA256)
		}
	}
}

func (d *draft) noteCopies(steps []*Step) {
	for _, s := range steps {
		s.CopiedAt = d.Now
	}
}
