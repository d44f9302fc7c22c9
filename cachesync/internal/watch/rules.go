package watch

import (
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/observe"
)

// steadyTime is how long an ignore file must stay as it is before a watch stops ignoring
// anything. A file that is being saved is empty for a moment.
const steadyTime = 5 * time.Second

// steadyRules follows the ignore file of each folder that has had one.
type steadyRules map[string]*ignoreFile

type ignoreFile struct {
	// wasPresent says that latest came from the file.
	wasPresent bool
	// latest are the rules that were last read, and since is when they first were.
	latest ignore.Rules
	since  time.Time
	// earlier ignore all that any rules have since the file was last steady.
	earlier ignore.Rules
}

// RulesToGoBy implements [observe.Watch]. A file that vanishes, as in a git checkout, keeps its rules.
func (all steadyRules) RulesToGoBy(folder string, read ignore.Rules, state observe.FileState) (rules ignore.Rules, isKept bool) {
	f := all[folder]
	if f == nil && state != observe.FilePresent {
		return read, false
	}
	if f == nil {
		f = &ignoreFile{}
		all[folder] = f
	}
	isKept = state == observe.FileMissing && f.wasPresent
	if isKept {
		read = f.latest
	}
	f.wasPresent = isKept || state == observe.FilePresent
	if read.ID != f.latest.ID {
		f.earlier = f.earlier.And(f.latest)
		f.latest = read
		f.since = time.Now()
	}
	if time.Since(f.since) >= steadyTime {
		f.earlier = ignore.Rules{}
	}
	return read.And(f.earlier), isKept
}

// isIgnored spares the watch the notifications of paths that it would pass over.
func (all steadyRules) isIgnored(path string) bool {
	return all["."] != nil && path != "." && path != ignore.File && all["."].latest.Ignores(path, false)
}
