package worktree

import (
	"io/fs"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// A disk dates files by a clock that moves in ticks, so an edit in the same tick as the
// write before it leaves a file's stamp alone. A pull therefore lets the clock move on
// before it puts a download in place. It can then trust the stamp, and the next push need
// not read the file.

// diskClock reads the clock of the disk that the state folder is on.
type diskClock struct {
	root disk.FS

	mu     sync.Mutex
	latest time.Time
	coarse bool // its ticks are too long to wait for
}

// waitPast reports whether the clock has passed a time that it gave. It waits a moment for that.
func (c *diskClock) waitPast(then time.Time) bool {
	const mostMilliseconds = 20
	for waited := 0; ; waited++ {
		if passed, coarse := c.hasPassed(then, waited == mostMilliseconds); passed || coarse {
			return passed
		}
		time.Sleep(time.Millisecond)
	}
}

func (c *diskClock) hasPassed(then time.Time, lastTry bool) (passed, coarse bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.latest.After(then) && !c.coarse {
		err := c.root.Chtimes(paths.Temp, time.Time{}, time.Now()) // the disk dates this change
		info, statErr := c.root.Lstat(paths.Temp)
		if err == nil && statErr == nil {
			c.latest = disk.DetailsOf(info).Changed
		}
		c.coarse = err != nil || statErr != nil || (lastTry && !c.latest.After(then))
	}
	return c.latest.After(then), c.coarse
}

// outwait returns a finished download's description once any further write would change that,
// or nil if it cannot be sure.
func (t *Tree) outwait(s *Staged) fs.FileInfo {
	info, err := t.root.Lstat(s.name)
	if err != nil || s.onMount || !t.clock.waitPast(info.ModTime()) {
		return nil
	}
	return info
}

// stampOfDownload returns the stamp of a file that has just been put in place, if it is still
// as outwait described it. The tree must be locked.
func (t *Tree) stampOfDownload(path string, downloaded fs.FileInfo) string {
	now, err := t.root.Lstat(path)
	if downloaded == nil || err != nil || wasWritten(downloaded, now) {
		return ""
	}
	t.lastRenamed = disk.DetailsOf(now).Changed
	return stamp(now)
}

// OutwaitDownloads makes sure that from now on, even an edit that puts a download's time of
// modification back changes its stamp.
func (t *Tree) OutwaitDownloads() {
	if !t.lastRenamed.IsZero() {
		t.clock.waitPast(t.lastRenamed)
	}
}
