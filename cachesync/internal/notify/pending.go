package notify

import (
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

// How long changes wait, so that those that belong together are sent together.
const (
	// The directory must be quiet for the shortest time after one event, and for longer the more there were.
	shortestQuiet = 10 * time.Millisecond
	longestQuiet  = 250 * time.Millisecond
	// mostWait is how long a change waits in a directory that is never quiet.
	mostWait = time.Second
)

// Pending gathers events, and decides when they are worth a sync. It does no I/O and reads no
// clock. The zero value is empty.
type Pending struct {
	changes     map[string]activity
	events      int
	first, last time.Time
	// removals counts the synced paths that are gone, and have not come back as after an editor's save.
	removals    int
	lastRemoval time.Time
}

type activity struct {
	first, lastWrite time.Time
	removed          bool
}

// Add notes an event. wasSynced says that the path is a synced file or folder.
func (p *Pending) Add(e Event, wasSynced bool, now time.Time) {
	if p.changes == nil {
		p.changes = map[string]activity{}
	}
	a, seen := p.changes[e.Path]
	if !seen {
		a.first = now
	}
	if e.Written {
		a.lastWrite = now
	}
	if e.Removed && wasSynced && !seen {
		a.removed, p.removals, p.lastRemoval = true, p.removals+1, now
	} else if a.removed && !e.Removed {
		a.removed, p.removals = false, p.removals-1
	}
	if p.events == 0 {
		p.first = now
	}
	p.changes[e.Path], p.last = a, now
	p.events++
}

// NotBefore returns the earliest time for any sync. A deletion that is still under way is waited
// for however long it takes, so that the limit on deletions sees all of it at once.
func (p *Pending) NotBefore() time.Time {
	if p.removals == 0 {
		return time.Time{}
	}
	return p.lastRemoval.Add(2 * longestQuiet)
}

// Due returns when to sync the changes, if there are any.
func (p *Pending) Due() (at time.Time, ok bool) {
	at = p.last.Add(min(shortestQuiet+time.Duration(p.events)*2*time.Millisecond, longestQuiet))
	if latest := p.first.Add(mostWait); at.After(latest) {
		at = latest
	}
	return at, p.events > 0
}

// Take returns the changed paths, and forgets them. Unless all is set, it leaves out a file
// that has been written for a while and still is: that would be sent half done, again and again.
func (p *Pending) Take(all bool, now time.Time) paths.Set {
	taken := paths.Set{}
	for path, a := range p.changes {
		if all || now.Sub(a.first) < mostWait/2 || now.Sub(a.lastWrite) >= longestQuiet {
			taken[path] = true
			delete(p.changes, path)
			if a.removed {
				p.removals--
			}
		}
	}
	if p.events, p.first = 0, now; len(p.changes) > 0 {
		p.events = int(longestQuiet / time.Millisecond) // so that they are looked at again once it is quiet
		p.last = now
	}
	return taken
}
