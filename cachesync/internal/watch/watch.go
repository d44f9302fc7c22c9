// Package watch says when a directory is synced, and what a sync is to wait for. What is carried
// over is up to the plan, as in any other call.
package watch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/cachesync/internal/observe"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/cachesync/internal/session"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Options are those of one watch, checked.
type Options struct {
	Limit             plan.Limit
	Poll              time.Duration
	OnSync            func(session.Outcomes, error)
	OpenNotifications func(dir string, deliver func(notify.Event)) (notify.Source, error)
}

// watch is what is kept between the syncs. It is their [session.Watch].
type watch struct {
	runner   *session.Runner
	options  Options
	resident state.Resident
	memory   observe.Memory
	// top is the directory as the last sync found it.
	top *disk.Folder

	*notifications
	pending   pending
	deletions deletions
	steadyRules
	told told

	// changed are the paths that may differ from their bases. "." stands for all.
	changed paths.Set
	// takenEarly are the paths that have changed since the latest sync began, and that it was offered.
	takenEarly paths.Set
	// notOffered are those that it began with, until they are offered too: its pull may come first.
	notOffered paths.Set
	// unpulled are the paths that the latest pull could not carry over.
	unpulled paths.Set
	// nextFullScan is when a poll scans everything again, in case a notification was lost.
	nextFullScan time.Time
	// scannedWith identifies the ignore rules of the last full scan.
	scannedWith string
	// scannedAll and finished describe the latest sync.
	scannedAll, finished bool
}

// Run syncs until ctx ends, or until its first sync fails in a way that only other settings can mend.
func Run(ctx context.Context, runner *session.Runner, o Options) error {
	w := &watch{runner: runner, options: o, changed: paths.Set{}, steadyRules: steadyRules{}, deletions: newDeletions()}
	w.notifications = listen(runner.Dir, o.OpenNotifications)
	defer w.close()

	nextPoll := time.Now()
	for first := true; ; first = false {
		isPoll, err := w.wait(ctx, nextPoll)
		if err != nil {
			return err
		}
		done, err := w.sync(ctx, isPoll)
		switch {
		case ctx.Err() != nil:
			return pace.Ended(ctx)
		case first && isPermanent(err):
			return err
		case !done.Idle || err != nil:
			w.addWarnings(&done.Pushed)
			o.OnSync(w.told.onlyNew(done, w.finished, w.scannedAll, time.Now()), err)
		}
		if isPoll {
			nextPoll = time.Now().Add(o.Poll)
		}
	}
}

// isPermanent reports an error that is neither about single paths, nor goes away by itself or
// by what an operator can do beside the watch.
func isPermanent(err error) bool {
	passing := []error{report.ErrConflicts, sentinel.ErrFinishedInPart, sentinel.ErrBusy, sentinel.ErrBucketUnavailable, sentinel.ErrTooManyDeletions, sentinel.ErrNeedsRepair}
	return err != nil && !disk.IsFull(err) && !slices.ContainsFunc(passing, func(kind error) bool { return errors.Is(err, kind) })
}

// wait returns when a sync is due, and tells whether that is the poll's.
func (w *watch) wait(ctx context.Context, poll time.Time) (isPoll bool, err error) {
	for {
		now := time.Now()
		w.hear(now)
		at := poll
		due, isDue := w.pending.due(w.deletions.settleAt())
		if !isDue && w.deletions.areHeld {
			due, isDue = w.deletions.settleAt(), true
		}
		if isDue && due.Before(poll) {
			at = due
		}
		if !at.After(now) {
			return !now.Before(poll), pace.Ended(ctx)
		}
		select {
		case <-ctx.Done():
			return false, pace.Ended(ctx)
		case <-w.arrived:
		case <-time.After(at.Sub(now)):
		}
	}
}

// hear takes in the notifications that have arrived.
func (w *watch) hear(now time.Time) {
	for _, e := range w.drain() {
		if !w.isIgnored(e.Path) {
			w.pending.add(e, now)
			w.deletions.hear(e, w.resident.IsSynced(e.Path), now)
		}
	}
}

func (w *watch) sync(ctx context.Context, isPoll bool) (session.Outcomes, error) {
	w.notOffered = w.pending.take(isPoll, time.Now())
	maps.Copy(w.changed, w.notOffered)
	if w.deletions.areHeld || (isPoll && (time.Now().After(w.nextFullScan) || w.isBlind())) {
		w.changed["."] = true
	}
	w.deletions.areHeld = false
	w.scannedAll = false
	w.takenEarly = paths.Set{}
	done, err := w.runner.Sync(ctx, session.Task{
		Limit: w.options.Limit, Watch: w,
		NeedsDir:  w.top != nil,          // a directory that vanishes, as with its disk, is not made again
		PushFirst: !isPoll && w.finished, // so that an edit does not wait for the pull
	})

	w.finished = err == nil || errors.Is(err, report.ErrConflicts) || errors.Is(err, sentinel.ErrFinishedInPart)
	if w.finished {
		clear(w.changed)
		for _, hold := range slices.Concat(done.Pulled.Holds, done.Pushed.Holds) { // they get another try at each sync
			if (hold.Kind == plan.Failure || hold.Kind.IsConflict()) && paths.IsInside(hold.Path) {
				w.changed[hold.Path] = true
			}
		}
	}
	for path := range w.takenEarly { // the sync may have sent some, and the next one makes sure
		w.pending.add(notify.Event{Path: path}, time.Now())
	}
	if w.finished && !done.Idle {
		w.noteUnpulled(done.Pulled.Holds)
	}
	return done, err
}

// noteUnpulled has a push try its stuck paths again if something in the bucket no longer stops the pull.
// That may be what has stopped the push.
func (w *watch) noteUnpulled(holds []plan.Hold) {
	before := w.unpulled
	w.unpulled = paths.Set{}
	for _, hold := range holds {
		w.unpulled[hold.Path] = true
		delete(before, hold.Path)
	}
	if len(before) > 0 {
		w.memory.WakeForPush()
	}
}

// addWarnings adds those that are the watch's own.
func (w *watch) addWarnings(to *report.Outcome) {
	for _, why := range []error{w.takeFailure(), w.deletions.warning(time.Now())} {
		if why != nil {
			to.Holds = slices.Insert(to.Holds, 0, plan.Hold{Path: ".", Kind: plan.Warning, Why: why})
		}
	}
}

// Scope implements [observe.Watch].
func (w *watch) Scope(rules ignore.Rules) paths.Set {
	if w.changed["."] || w.scannedWith != rules.ID {
		return nil
	}
	return w.changed
}

// IsDeleting implements [observe.Watch].
func (w *watch) IsDeleting(missing []string, began time.Time) bool {
	return w.deletions.noteScan(missing, began, time.Now())
}

// NoteFullScan spaces the full scans so that they take a fiftieth of the time at most.
func (w *watch) NoteFullScan(rules ignore.Rules, began time.Time) {
	w.scannedAll = true
	w.scannedWith = rules.ID
	w.nextFullScan = time.Now().Add(50 * time.Since(began))
}

// Memory implements [session.Watch].
func (w *watch) Memory() *observe.Memory { return &w.memory }

// Resident implements [session.Watch].
func (w *watch) Resident() *state.Resident { return &w.resident }

var errUnmounted = errors.New("the directory is no longer the one that was being watched, as when its disk has been unmounted, so it is left alone: mount it again, or start a new watch to fill it")

// Admit refuses a bare mount point, onto which a sync would download everything. A disk that has
// been mounted again may look different, but it still has its state.
func (w *watch) Admit(root disk.FS) error {
	top, err := root.DescribeFolder(".")
	if err != nil {
		return err
	}
	if was := w.top; was != nil && (top.Device != was.Device || top.Inode != was.Inode) {
		_, noState := root.Lstat(paths.StateFolder)
		if (was.MountPoint && !top.MountPoint) || (top.Device != was.Device && noState != nil) {
			return errUnmounted
		}
		w.changed["."] = true // which also watches its folders again
	}
	w.top = &top
	return nil
}
