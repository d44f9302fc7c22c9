package cachesync

import (
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
)

// steadyTime is how long the ignore file must stay as it is before a watch stops ignoring
// anything. A file that is being saved is empty or missing for a moment.
const steadyTime = 5 * time.Second

// steadyRules follows the ignore file through a watch.
type steadyRules struct {
	// latest are the rules that were last read, and since is when they first were.
	latest ignore.Rules
	since  time.Time
	// earlier ignore all that any rules have since the file was last steady.
	earlier ignore.Rules
}

// steadied returns the rules that a sync goes by, given those that it has read. w may be nil.
func (w *watch) steadied(read ignore.Rules) ignore.Rules {
	if w == nil {
		return read
	}
	r := &w.rules
	if read.ID != r.latest.ID {
		r.earlier = r.earlier.And(r.latest)
		r.latest, r.since = read, time.Now()
	}
	if time.Since(r.since) >= steadyTime {
		r.earlier = ignore.Rules{}
	}
	return read.And(r.earlier)
}

// isIgnored spares the watch the notifications of paths that it would pass over.
func (w *watch) isIgnored(path string) bool {
	return path != "." && path != ignore.File && w.rules.latest.Ignores(path, false)
}
