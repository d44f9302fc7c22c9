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

// findLocalSources spares a pull the download of bytes that a synced file has, as after a move. Empty
// files are all alike, so one is no copy of another.
//
// A pull may also fall between the two commits of a move, and so get the new end alone. That is noted
// as a copy, so that the limit will not count the old end when a later pull deletes it.
func findLocalSources(d *draft) {
	arriving := map[string][]*Step{}
	for s := range d.free() {
		if s.Action == Download && s.Entry.Size > 0 {
			arriving[s.Entry.SHA256] = append(arriving[s.Entry.SHA256], s)
		}
	}
	if len(arriving) == 0 {
		return
	}
	originals := map[string][]string{}
	for path, base := range d.Bases.All() {
		if arriving[base.SHA256] != nil {
			originals[base.SHA256] = append(originals[base.SHA256], path)
		}
	}
	stays := func(path string) bool {
		s := d.step(path)
		return s == nil || !s.hasEffect()
	}
	for hash, candidates := range originals {
		source := d.pickSource(hash, candidates)
		for _, s := range arriving[hash] {
			s.Source = source
		}
		if !stays(source) {
			d.step(source).IsSource = true
		}
		if slices.ContainsFunc(candidates, stays) {
			d.noteCopies(arriving[hash])
		}
	}
}

// pickSource prefers a file that has just been read, and still has the bytes.
func (d *draft) pickSource(hash string, candidates []string) string {
	slices.Sort(candidates)
	for _, path := range candidates {
		if s := d.step(path); s != nil && s.Local.SHA256 == hash {
			return path
		}
	}
	return candidates[0]
}

func (d *draft) noteCopies(steps []*Step) {
	for _, s := range steps {
		s.CopiedAt = d.Now
	}
}
