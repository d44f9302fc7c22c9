package cachesync

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/migrate"
)

// Result says what a pull or push did, or on a dry run would do. Paths are
// relative to the directory, separated by slashes, and sorted.
//
// It is filled in even when the call returns an error. Conflicts and Failures each
// give one, after the rest is done. A datastore in format 3 gives
// [controlplane.ErrUnsupported]. A garbled marker, a damaged index, or a failing
// bucket stops the call; run it again once that is mended.
type Result struct {
	// Copied were downloaded by a pull, or uploaded by a push.
	Copied []string
	// Deleted were removed from the directory by a pull, or from the bucket by a push.
	Deleted []string
	// Conflicts changed on both sides, and were left alone. The call's error
	// matches [controlplane.ErrConflict].
	Conflicts []string
	// Warnings were passed over, and give no error: a symlink, a socket, an index
	// entry without an object.
	Warnings []Problem
	// Failures should have been synced and could not be: an unreadable file, a name
	// that cannot be a key, a key that the bucket refuses, a download that does not
	// match its entry.
	Failures []Problem
	// Bytes is the size of the files in Copied.
	Bytes int64
	// Migration is the report of the move that a push ran, if it ran one.
	Migration migrate.Report
}

// Problem is what stood in the way of one path.
type Problem struct {
	// Path names the file or folder. It may hold any bytes.
	Path string
	// Err says what is wrong.
	Err error
}

// tally gathers a Result from many goroutines.
type tally struct {
	mu     sync.Mutex
	result Result
}

func (t *tally) update(change func(*Result)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.result)
}

func (t *tally) copied(path string, size int64) {
	t.update(func(r *Result) { r.Copied, r.Bytes = append(r.Copied, path), r.Bytes+size })
}

func (t *tally) deleted(path string) {
	t.update(func(r *Result) { r.Deleted = append(r.Deleted, path) })
}

func (t *tally) conflict(path string) {
	t.update(func(r *Result) { r.Conflicts = append(r.Conflicts, path) })
}

func (t *tally) warn(path string, err error) {
	t.update(func(r *Result) { r.Warnings = append(r.Warnings, Problem{path, err}) })
}

func (t *tally) fail(path string, err error) {
	t.update(func(r *Result) { r.Failures = append(r.Failures, Problem{path, err}) })
}

// clash reports a file that is a folder on the other side, or the reverse. Force
// does not settle that, since it would delete files that the loser never saw.
func (t *tally) clash(path, other string) {
	t.conflict(path)
	t.warn(path, fmt.Errorf("%q is in the way, and one name cannot be both a file and a folder: rename or remove one", other))
}

// finish returns the result, and the error that its conflicts and failures make.
func (t *tally) finish() (Result, error) {
	r := t.result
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
