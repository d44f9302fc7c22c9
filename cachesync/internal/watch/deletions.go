package watch

import (
	"cmp"
	"errors"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

const (
	// deletionPause is how long no file must have gone missing for a deletion to count as ended.
	deletionPause = 500 * time.Millisecond
	// longDeletion is how long deletions wait before the user is told.
	longDeletion = time.Minute
)

// deletions knows since when each synced file has been missing. A scan can fall into the middle of
// a deletion whose notifications have not come yet, so a file that it is the first to miss counts as
// just deleted. It reads no clock.
type deletions struct {
	// heard has the files and folders whose removal was notified since the last full scan, and
	// missed has the files that this scan did not meet.
	heard, missed map[string]time.Time
	// latest is when a path last went.
	latest time.Time
	// areHeld says that the last sync has left deletions for later, and heldSince is when a
	// sync first did.
	areHeld   bool
	heldSince time.Time
}

func newDeletions() deletions {
	return deletions{heard: map[string]time.Time{}, missed: map[string]time.Time{}}
}

func (d *deletions) hear(e notify.Event, isSynced bool, now time.Time) {
	delete(d.missed, e.Path)
	delete(d.heard, e.Path) // it may have come back, as after an editor's save
	if e.Removed && isSynced {
		d.heard[e.Path] = now
		d.latest = now
	}
}

// settleAt returns when the deletions that are waiting will count as ended, if no more follow.
func (d *deletions) settleAt() time.Time {
	if len(d.heard) == 0 && !d.areHeld {
		return time.Time{}
	}
	return d.latest.Add(deletionPause)
}

// noteScan is given the files that a full scan has missed, and reports whether they must wait.
func (d *deletions) noteScan(missing []string, began, now time.Time) bool {
	missed := make(map[string]time.Time, len(missing))
	var latest time.Time
	for _, path := range missing {
		missed[path] = cmp.Or(d.missingSince(path), now)
		if missed[path].After(latest) {
			latest = missed[path]
		}
	}
	clear(d.heard)
	d.missed = missed
	d.latest = latest
	d.areHeld = began.Before(latest.Add(deletionPause))
	if d.areHeld {
		d.heldSince = cmp.Or(d.heldSince, now)
	} else {
		d.heldSince = time.Time{}
	}
	return d.areHeld
}

// missingSince returns the zero time if nothing has told of a path's removal.
func (d *deletions) missingSince(path string) time.Time {
	since := d.missed[path]
	for step := range paths.Steps(path) {
		if d.heard[step].After(since) {
			since = d.heard[step]
		}
	}
	return since
}

func (d *deletions) warning(now time.Time) error {
	if !d.areHeld || now.Sub(d.heldSince) < longDeletion {
		return nil
	}
	return errors.New("files have kept being deleted here for a minute, and no deletion is synced until that pauses for half a second: if they are a queue or a cache, list their folder in .bucketplaneignore")
}
