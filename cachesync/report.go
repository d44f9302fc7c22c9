package cachesync

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/text"
)

// report gathers a Result from many goroutines.
type report struct {
	mu      sync.Mutex
	result  Result
	skipped []Problem // for a status
}

func (rep *report) update(change func(*Result)) {
	rep.mu.Lock()
	defer rep.mu.Unlock()
	change(&rep.result)
}

func (rep *report) copied(path string, size int64) {
	rep.update(func(r *Result) { r.Copied, r.Bytes = append(r.Copied, path), r.Bytes+size })
}

func (rep *report) deleted(path string) {
	rep.update(func(r *Result) { r.Deleted = append(r.Deleted, path) })
}

func (rep *report) conflict(path string, kind ConflictKind) {
	rep.update(func(r *Result) {
		if r.ConflictKinds == nil {
			r.ConflictKinds = map[string]ConflictKind{}
		}
		r.ConflictKinds[path] = kind
	})
}

func (rep *report) skip(path string, why error) {
	rep.update(func(*Result) { rep.skipped = append(rep.skipped, Problem{path, why}) })
}

func (rep *report) warn(path string, err error) {
	rep.update(func(r *Result) { r.Warnings = append(r.Warnings, Problem{path, err}) })
}

func (rep *report) fail(path string, err error) {
	rep.update(func(r *Result) { r.Failures = append(r.Failures, Problem{path, err}) })
}

// conflictBecause reports a conflict of a kind that needs explaining.
func (rep *report) conflictBecause(path string, why error) {
	rep.conflict(path, ConflictBlocked)
	rep.warn(path, why)
}

// finish returns the result so far. No other goroutine may be reporting.
func (rep *report) finish() Result {
	r := rep.result
	slices.Sort(r.Copied)
	slices.Sort(r.Deleted)
	r.Conflicts = slices.Sorted(maps.Keys(r.ConflictKinds))
	byPath := func(a, b Problem) int { return strings.Compare(a.Path, b.Path) }
	slices.SortFunc(r.Warnings, byPath)
	slices.SortFunc(r.Failures, byPath)
	return r
}

// errConflicts tells the conflicts of paths from a request's [controlplane.ErrConflict].
var errConflicts = fmt.Errorf("%w: changed both here and in the bucket, and left alone", controlplane.ErrConflict)

// errLeftOver returns the error that the results' failures and conflicts make.
func errLeftOver(results ...Result) error {
	var failed []Problem
	var conflicts []string
	advice := "force a pull or a push to choose a side"
	for _, r := range results {
		failed, conflicts = distinctProblems(failed, r.Failures), append(conflicts, r.Conflicts...)
	}
	if slices.ContainsFunc(results, Result.hasBlockedPath) {
		advice += ", or clear what is in the way of a path, which its warning names"
	}
	var errs []error
	if len(failed) > 0 {
		errs = append(errs, failures(failed))
	}
	if len(conflicts) > 0 {
		slices.Sort(conflicts)
		errs = append(errs, fmt.Errorf("%w: %s; %s", errConflicts, text.Some(conflicts), advice))
	}
	return errors.Join(errs...)
}

func (r Result) hasBlockedPath() bool {
	return slices.ContainsFunc(r.Conflicts, func(path string) bool { return r.ConflictKinds[path] == ConflictBlocked })
}

// distinctProblems returns the problems of both lists, sorted, and each once.
func distinctProblems(a, b []Problem) []Problem {
	compare := func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Err.Error(), b.Err.Error()))
	}
	all := slices.Concat(a, b)
	slices.SortFunc(all, compare)
	return slices.CompactFunc(all, func(a, b Problem) bool { return compare(a, b) == 0 })
}

func pathsOfProblems(problems []Problem) (paths []string) {
	for _, problem := range problems {
		paths = append(paths, problem.Path)
	}
	return paths
}

// failures is an error that names some of its paths, and matches all their causes. Its text
// follows the name of the call, which may be a repair or a restore as well as a sync.
type failures []Problem

func (f failures) Error() string {
	first := ""
	if len(f) > 1 {
		first = "the first: "
	}
	return fmt.Sprintf("failed for %s (%s%s)", text.Some(pathsOfProblems(f)), first, text.Printable(f[0].Err.Error()))
}

func (f failures) Is(target error) bool { return target == ErrFinishedInPart }

func (f failures) Unwrap() (errs []error) {
	for _, problem := range f {
		errs = append(errs, problem.Err)
	}
	return errs
}
