package watch

import (
	"maps"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/observe"
)

// TakeEdits implements [session.Watch]. The watch itself is waiting for that sync meanwhile.
func (w *watch) TakeEdits(isBusy func(path string) bool) observe.Edits {
	now := time.Now()
	w.hear(now)
	edits := observe.Edits{Paths: maps.Clone(w.notOffered)}
	clear(w.notOffered)
	if due, isDue := w.pending.due(time.Time{}); isDue && !due.After(now) {
		taken := w.pending.take(false, now)
		maps.Copy(w.takenEarly, taken)
		maps.Copy(edits.Paths, taken)
	}

	edits.MayBeMoves = w.takenEarly["."] || edits.Paths["."] || w.deletions.areHeld
	for removed := range w.deletions.heard {
		edits.MayBeMoves = edits.MayBeMoves || !isBusy(removed)
	}
	maps.DeleteFunc(edits.Paths, func(path string, _ bool) bool { return path == "." || isBusy(path) })
	return edits
}
