package watch

import (
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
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

// pending gathers events, and decides when they are worth a sync. It does no I/O and reads no
// clock. The zero value is empty.
type pending struct {
	changes     map[string]activity
	events      int
	first, last time.Time
}

type activity struct{ first, lastWrite time.Time }

func (p *pending) add(e notify.Event, now time.Time) {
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
	if p.events == 0 {
		p.first = now
	}
	p.changes[e.Path] = a
	p.last = now
	p.events++
}

// due returns when to sync the changes, if there are any. That is no earlier than notBefore,
// unless they would wait too long.
func (p *pending) due(notBefore time.Time) (at time.Time, ok bool) {
	at = p.last.Add(min(shortestQuiet+time.Duration(p.events)*2*time.Millisecond, longestQuiet))
	if at.Before(notBefore) {
		at = notBefore
	}
	if latest := p.first.Add(mostWait); at.After(latest) {
		at = latest
	}
	return at, p.events > 0
}

// take returns the changed paths, and forgets them. Unless all is set, it leaves out a file
// that has been written for a while and still is: that would be sent half done, again and again.
func (p *pending) take(all bool, now time.Time) paths.Set {
	taken := paths.Set{}
	for path, a := range p.changes {
		if all || now.Sub(a.first) < mostWait/2 || now.Sub(a.lastWrite) >= longestQuiet {
			taken[path] = true
			delete(p.changes, path)
		}
	}
	p.events = 0
	p.first = now
	if len(p.changes) > 0 {
		p.events = int(longestQuiet / time.Millisecond) // so that they are looked at again once it is quiet
		p.last = now
	}
	return taken
}
