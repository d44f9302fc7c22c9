package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
)

type oneWayResult struct {
	DryRun        bool                              `json:"dryRun"`
	Copied        []string                          `json:"copied"`
	Deleted       []string                          `json:"deleted"`
	Conflicts     []string                          `json:"conflicts"`
	ConflictKinds map[string]cachesync.ConflictKind `json:"conflictKinds"`
	Warnings      []problem                         `json:"warnings"`
	Failures      []problem                         `json:"failures"`
	Bytes         int64                             `json:"bytes"`
	Migration     migration                         `json:"migration"`
}

type problem struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// line leaves out the path of a problem that is about the whole directory.
func (p problem) line() string {
	if p.Path == "." {
		return p.Error
	}
	return text.Printable(p.Path) + ": " + p.Error
}

// direction is what tells a pull, a push and a restore apart in messages.
type direction struct {
	copy, copied string // its verb
	winner       string // under --force, if it has that flag
	keeps        cachesync.Resolution
}

var (
	pulling   = direction{"download", "Downloaded", "the bucket's", cachesync.KeepRemote}
	pushing   = direction{"upload", "Uploaded", "the directory's", cachesync.KeepLocal}
	restoring = direction{copy: "restore", copied: "Restored"}
)

var conflictKinds = map[cachesync.ConflictKind]string{
	cachesync.ConflictBothEdited:               "edited both here and in the bucket",
	cachesync.ConflictLocalEditedRemoteDeleted: "edited here, and deleted in the bucket",
	cachesync.ConflictLocalDeletedRemoteEdited: "deleted here, and edited in the bucket",
	cachesync.ConflictBlocked:                  "something is in the way",
}

// describeResult names every path that needs care on stderr, and returns the result for --json.
func describeResult(r cachesync.Result, dryRun bool) oneWayResult {
	result := oneWayResult{
		DryRun: dryRun, Copied: array(r.Copied), Deleted: array(r.Deleted), Conflicts: array(r.Conflicts), ConflictKinds: map[string]cachesync.ConflictKind{},
		Warnings: sayProblems("warning", r.Warnings), Failures: sayProblems("failed", r.Failures),
		Bytes: r.Bytes, Migration: migrationOf(r.Migration),
	}
	maps.Copy(result.ConflictKinds, r.ConflictKinds)
	for _, path := range r.Conflicts {
		say("conflict: " + text.Printable(path) + "\n" + conflictKinds[r.ConflictKinds[path]])
	}
	if len(r.Migration.Conflicts) > 0 {
		say("warning: " + migrationConflicts(r.Migration))
	}
	return result
}

func sayProblems(label string, found []cachesync.Problem) []problem {
	problems := problemsOf(found)
	for _, p := range problems {
		say(label + ": " + p.line())
	}
	return problems
}

func problemsOf(found []cachesync.Problem) []problem {
	problems := []problem{}
	for _, p := range found {
		problems = append(problems, problem{p.Path, p.Err.Error()})
	}
	return problems
}

// listing returns the lines of a dry run.
func (way direction) listing(r cachesync.Result, deleted string) []string {
	return slices.Concat(labelled("move", r.Migration.Moved), labelled(way.copy, r.Copied), labelled(deleted, r.Deleted), labelled("conflict", r.Conflicts))
}

func (way direction) summary(r cachesync.Result, dryRun bool) string {
	copied, deleted, moved := way.copied, "deleted", "moved"
	if dryRun {
		copied, deleted, moved = "Would "+way.copy, "delete", "move"
	}
	if !hasChanges(r) {
		return "Nothing to " + way.copy + "."
	}
	parts := []string{fmt.Sprintf("%s %s (%s)", copied, count(len(r.Copied), "file"), size(r.Bytes))}
	if len(r.Deleted) > 0 {
		parts = append(parts, deleted+" "+count(len(r.Deleted), "file"))
	}
	if len(r.Migration.Moved) > 0 {
		parts = append(parts, moved+" "+count(len(r.Migration.Moved), "root record")+" into the namespace")
	}
	return strings.Join(parts, ", ") + "."
}

func hasChanges(r cachesync.Result) bool {
	return len(r.Copied)+len(r.Deleted)+len(r.Migration.Moved) > 0
}

// forceCanSettle reports whether --force would help with any of the conflicts.
func forceCanSettle(results ...cachesync.Result) bool {
	return slices.ContainsFunc(results, func(r cachesync.Result) bool {
		return slices.ContainsFunc(r.Conflicts, func(path string) bool { return r.ConflictKinds[path] != cachesync.ConflictBlocked })
	})
}

// syncExit gives the error of a sync its status. hint, if any, says how to settle conflicts.
func (a *app) syncExit(ctx context.Context, err error, hasConflicts bool, hint string) error {
	switch {
	case ctx.Err() != nil || errors.Is(err, cachesync.ErrFinishedInPart):
	case errors.Is(err, cachesync.ErrTooManyDeletions):
		return exit{status: exitRefused, cause: err}
	case hasConflicts && errors.Is(err, controlplane.ErrConflict):
		if hint != "" {
			err = fmt.Errorf("%w\n%s", err, hint)
		}
		return exit{status: exitRefused, cause: err}
	case layout.IsReserved(a.namespace) && errors.Is(err, controlplane.ErrInvalidKey):
		return mistake(err)
	}
	return err
}

// refuseBadPaths makes a PATH that leads out of DIR a mistake.
func refuseBadPaths(result cachesync.Result, err error) (cachesync.Result, error) {
	if len(result.Failures) == 0 && errors.Is(err, controlplane.ErrInvalidKey) {
		err = mistake(err)
	}
	return result, err
}
