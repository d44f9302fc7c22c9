package cachesync

import (
	"maps"
	"slices"
)

// finding is a conflict, a warning or a failure that a watch has told of.
type finding struct {
	path, what string
	isConflict bool
}

// onlyNew drops from a result what the watch has told of already. A finding is told again if it
// comes back after a sync that would have met it did not.
func (w *watch) onlyNew(result SyncResult) SyncResult {
	met := map[finding]bool{}
	isOld := func(f finding) bool {
		old := w.told[f] || met[f]
		met[f] = true
		return old
	}
	isOldProblem := func(p Problem) bool { return isOld(finding{path: p.Path, what: p.Err.Error()}) }
	for _, r := range []*Result{&result.Pulled, &result.Pushed} {
		r.Warnings, r.Failures = slices.DeleteFunc(r.Warnings, isOldProblem), slices.DeleteFunc(r.Failures, isOldProblem)
		maps.DeleteFunc(r.ConflictKinds, func(path string, kind ConflictKind) bool { return isOld(finding{path, string(kind), true}) })
		r.Conflicts = slices.Sorted(maps.Keys(r.ConflictKinds))
	}
	maps.DeleteFunc(w.told, func(f finding, _ bool) bool { return w.finished && (w.scannedAll || f.isConflict) })
	maps.Copy(w.told, met)
	return result
}
