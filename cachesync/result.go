package cachesync

import (
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
	"github.com/bucketplane/bucketplane/migrate"
)

// Result says what a pull, a push or a restore did, or on a dry run would do. Paths are
// relative to the directory, separated by slashes, and sorted.
//
// It is filled in even when the call returns an error. Conflicts give
// [controlplane.ErrConflict] and Failures give [ErrFinishedInPart], after the rest is done.
// A damaged index, a failing bucket, or an unreadable record of the datastore's format
// stops the call; run it again once that is mended.
//
// A datastore that [migrate.EnableV3] or swamp has switched to swamp's newer layout,
// format 3, holds no files that this package can sync, and gives [controlplane.ErrUnsupported].
type Result struct {
	// Copied were downloaded by a pull, or uploaded by a push. A file is also listed
	// if only its executable bit was carried over.
	Copied []string
	// Deleted were removed from the directory by a pull, or from the bucket by a push.
	Deleted []string
	// Conflicts changed on both sides, and were left alone. The call's error
	// matches [controlplane.ErrConflict].
	Conflicts []string
	// ConflictKinds has the kind of each conflict.
	ConflictKinds map[string]ConflictKind
	// Warnings were passed over, and give no error: a symlink, a socket, an index
	// entry without an object. A warning whose path is "." is about the whole directory,
	// such as the deletion of most of its files.
	Warnings []Problem
	// Failures should have been synced and could not be: an unreadable file, a name
	// that cannot be a key, a key that the bucket refuses, a download that does not
	// match its entry.
	Failures []Problem
	// Bytes is the size of the files in Copied.
	Bytes int64
	// Migration is the report of [migrate.RootToNamespace], if a push ran it.
	Migration migrate.Report
}

// ConflictKind says what each side has done with a path. More kinds may be added.
type ConflictKind string

// The kinds of conflict. Local is the directory, and remote is the bucket. Creating a file
// counts as editing it.
const (
	ConflictBothEdited               ConflictKind = "both-edited"
	ConflictLocalEditedRemoteDeleted ConflictKind = "local-edited-remote-deleted"
	ConflictLocalDeletedRemoteEdited ConflictKind = "local-deleted-remote-edited"
	// ConflictBlocked means that something is in the way, such as a folder of the same name or an open
	// database. A warning for the path says what.
	ConflictBlocked ConflictKind = "blocked"
)

// Problem is what stood in the way of one path.
type Problem struct {
	// Path names the file or folder. It may hold any bytes.
	Path string
	// Err says what is wrong.
	Err error
}

func resultOf(done report.Outcome) Result {
	r := Result{Copied: done.Copied, Deleted: done.Deleted, Conflicts: done.Conflicts(), Bytes: done.Bytes, Migration: done.Migration}
	r.Warnings = problemsOf(done.Holds, plan.Warning, plan.Blocked)
	r.Failures = problemsOf(done.Holds, plan.Failure)
	if len(r.Conflicts) > 0 {
		r.ConflictKinds = conflictKindsOf(done.Holds)
	}
	return r
}

func problemsOf(holds []plan.Hold, kinds ...plan.HoldKind) (problems []Problem) {
	for _, hold := range holds {
		if slices.Contains(kinds, hold.Kind) {
			problems = append(problems, Problem{hold.Path, hold.Why})
		}
	}
	return problems
}

func conflictKindsOf(holds []plan.Hold) map[string]ConflictKind {
	kinds := map[string]ConflictKind{}
	for _, hold := range holds {
		if hold.Kind.IsConflict() {
			kinds[hold.Path] = ConflictKind(hold.Kind)
		}
	}
	return kinds
}
