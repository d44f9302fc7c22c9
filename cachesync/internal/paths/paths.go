// Package paths holds the rules for the names in a synced directory. A path is relative
// to the directory, and separated by slashes.
package paths

import (
	"iter"
	"path/filepath"
	"strings"

	"github.com/bucketplane/bucketplane/internal/index"
)

// The sync's own files.
const (
	StateFolder = ".bucketplane"
	State       = StateFolder + "/state.json"
	PullLog     = StateFolder + "/pulling.jsonl"
	Amendments  = StateFolder + "/amendments.jsonl"
	Synced      = StateFolder + "/synced"
	Lock        = StateFolder + "/lock"
	GitIgnore   = StateFolder + "/.gitignore"
	Temp        = StateFolder + "/tmp"
	Trash       = StateFolder + "/trash"
	TrashNote   = StateFolder + "/trash.json"
)

// NeverSynced reports whether a file, or a folder if the path ends in a slash, stays out of
// the sync both ways. A state's folder does so at any depth, since one synced directory may lie
// inside another. Its name is matched in any case, as the file system may do.
func NeverSynced(path string) bool {
	for folder := range Parents(path) {
		if strings.EqualFold(Name(folder), StateFolder) {
			return true
		}
	}
	return strings.EqualFold(path, StateFolder) || index.NeverSynced(path)
}

// Name returns the last segment of a path.
func Name(path string) string { return path[strings.LastIndex(path, "/")+1:] }

// IsInside reports whether a path names something in the directory on this system.
func IsInside(path string) bool {
	_, err := filepath.Localize(path)
	return err == nil && path != "."
}

// IsAtOrBelow reports whether a path is another, or is in it. Everything is in ".".
func IsAtOrBelow(path, other string) bool {
	rest, ok := strings.CutPrefix(path, other)
	return other == "." || (ok && (rest == "" || rest[0] == '/'))
}

// Parents yields the folders that a path is in, outermost first.
func Parents(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i]) {
				return
			}
		}
	}
}

// Steps yields the [Parents] of a path, and then the path.
func Steps(path string) iter.Seq[string] { return Parents(path + "/") }

// TopFolder returns a path's outermost folder, or "" if it is in none.
func TopFolder(path string) string {
	if top, _, nested := strings.Cut(path, "/"); nested {
		return top
	}
	return ""
}

// Set is a set of paths.
type Set map[string]bool

// SetOf returns the set of some paths.
func SetOf(paths []string) Set {
	set := make(Set, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return set
}

// Covers reports whether the set holds a path, or a folder that it is in.
func (s Set) Covers(path string) bool {
	for step := range Steps(path) {
		if s[step] {
			return true
		}
	}
	return false
}

// FoldersOf returns every folder that any of the paths is in.
func FoldersOf(paths iter.Seq[string]) Set {
	all := Set{}
	for path := range paths {
		for folder := range Parents(path) {
			all[folder] = true
		}
	}
	return all
}

// sidecars are the endings of the files that SQLite keeps beside a database.
var sidecars = []string{"-wal", "-journal", "-shm"}

// DatabaseOf returns the database that a path would be a sidecar of, or else the path.
func DatabaseOf(path string) string {
	for _, ending := range sidecars {
		if database, ok := strings.CutSuffix(path, ending); ok && IsInside(database) {
			return database
		}
	}
	return path
}

// DatabaseFiles returns a database's path, and then those that its sidecars would have.
func DatabaseFiles(database string) []string {
	files := []string{database}
	for _, ending := range sidecars {
		files = append(files, database+ending)
	}
	return files
}
