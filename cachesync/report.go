package cachesync

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/text"
)

// report gathers a Result from many goroutines.
type report struct {
	mu     sync.Mutex
	result Result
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

func (rep *report) conflict(path string) {
	rep.update(func(r *Result) { r.Conflicts = append(r.Conflicts, path) })
}

func (rep *report) warn(path string, err error) {
	rep.update(func(r *Result) { r.Warnings = append(r.Warnings, Problem{path, err}) })
}

func (rep *report) fail(path string, err error) {
	rep.update(func(r *Result) { r.Failures = append(r.Failures, Problem{path, err}) })
}

// conflictBecause reports a conflict of a kind that needs explaining.
func (rep *report) conflictBecause(path string, why error) {
	rep.conflict(path)
	rep.warn(path, why)
}

// finish returns the result, and the error that its conflicts and failures make.
func (rep *report) finish() (Result, error) {
	r := rep.result
	slices.Sort(r.Copied)
	slices.Sort(r.Deleted)
	slices.Sort(r.Conflicts)
	byPath := func(a, b Problem) int { return strings.Compare(a.Path, b.Path) }
	slices.SortFunc(r.Warnings, byPath)
	slices.SortFunc(r.Failures, byPath)

	var errs []error
	if len(r.Failures) > 0 {
		errs = append(errs, failures(r.Failures))
	}
	if len(r.Conflicts) > 0 {
		errs = append(errs, fmt.Errorf("%w: changed both here and in the bucket, and left alone: %s; force a pull or a push to choose a side, or rename a file that has a folder's name",
			controlplane.ErrConflict, text.Some(r.Conflicts)))
	}
	return r, errors.Join(errs...)
}

// failures is an error that names some of its paths, and matches all their causes.
type failures []Problem

func (f failures) Error() string {
	var paths []string
	for _, problem := range f {
		paths = append(paths, problem.Path)
	}
	first := ""
	if len(f) > 1 {
		first = "the first: "
	}
	return fmt.Sprintf("could not sync %s (%s%s)", text.Some(paths), first, text.Printable(f[0].Err.Error()))
}

func (f failures) Unwrap() (errs []error) {
	for _, problem := range f {
		errs = append(errs, problem.Err)
	}
	return errs
}
