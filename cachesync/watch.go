package cachesync

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// WatchOptions tune [Service.Watch]. The zero value is a good default.
type WatchOptions struct {
	// SyncOptions apply to each sync. DryRun must not be set.
	SyncOptions
	// Poll is how often the bucket is asked for changes; 5 s by default.
	Poll time.Duration
	// OnSync, if set, is called after each sync, and the watch waits for it. It may call the
	// service's other methods. The error is that of [Service.Sync], so it tells whether all is well
	// now. The result lists a conflict, a warning or a failure only when that first appears.
	OnSync func(SyncResult, error)
}

// Watch syncs at once, then soon after each local change and at every poll, until ctx ends. The
// directory is locked only during a sync, so other processes can settle conflicts or restore files.
//
// If the first sync fails in a way that only other settings can mend, such as a missing bucket or
// denied access, Watch returns that error. Every other error goes to OnSync, and the next
// sync tries again. When ctx ends, it returns an error that matches ctx's.
func (s *Service) Watch(ctx context.Context, o WatchOptions) error {
	if o.Poll < 0 || o.DryRun {
		return errors.New("cachesync: WatchOptions.Poll must not be negative, and a watch cannot be a dry run")
	}
	o.Poll = cmp.Or(o.Poll, 5*time.Second)
	w := &watch{service: s, options: o, changed: paths.Set{}, told: map[finding]bool{}}
	w.local = watchLocalChanges(s.config.Dir, s.tuning.openNotifications)
	defer w.local.close()
	defer w.foldAmendments(ctx)

	for nextPoll, first := time.Now(), true; ; first = false {
		isPoll, err := w.local.wait(ctx, nextPoll, w.isIgnored, w.resident.IsSynced)
		if err != nil {
			return err
		}
		result, idle, err := w.sync(ctx, isPoll, first)
		switch {
		case idle && err == nil:
			continue
		case ctx.Err() != nil:
			return pace.Ended(ctx)
		case first && isPermanent(err):
			return err
		case o.OnSync != nil:
			o.OnSync(w.onlyNew(result), err)
		}
		if isPoll {
			nextPoll = time.Now().Add(o.Poll)
		}
	}
}

// isPermanent reports an error that is neither about single paths, nor goes away by itself or
// by what an operator can do beside the watch.
func isPermanent(err error) bool {
	for _, passing := range []error{errConflicts, ErrFinishedInPart, ErrBusy, ErrBucketUnavailable, ErrTooManyDeletions, ErrNeedsRepair} {
		if errors.Is(err, passing) {
			return false
		}
	}
	return err != nil
}

// watch is what one call of Watch keeps between its syncs.
type watch struct {
	service  *Service
	options  WatchOptions
	local    *localChanges
	resident state.Resident

	// changed are the paths that may differ from their bases. "." stands for all.
	changed paths.Set
	// nextFullScan is when a poll scans everything again, in case a notification was lost.
	nextFullScan time.Time
	// scannedWith identifies the ignore rules of the last full scan.
	scannedWith string
	rules       steadyRules
	// scannedAll and finished describe the latest sync.
	scannedAll, finished bool

	told map[finding]bool
}

func (w *watch) sync(ctx context.Context, isPoll, first bool) (_ SyncResult, idle bool, _ error) {
	maps.Copy(w.changed, w.local.take(isPoll))
	if isPoll && (time.Now().After(w.nextFullScan) || w.local.isBlind()) {
		w.changed["."] = true
	}
	// After a local change the push comes first, so that the edit does not wait for the pull.
	work := pullThenPush
	if !isPoll && w.finished {
		work = pushThenPull
	}
	t := w.options.task()
	t.watch, t.needsDir = w, !first // a directory that vanishes, as with its disk, is not made again
	w.scannedAll = false
	result, err := w.service.bothWays(ctx, t, func(ctx context.Context, s *session, r *reports) error {
		defer w.local.warnIfBlind(s)
		err := work(ctx, s, r)
		idle = r.idle
		return err
	})

	w.finished = err == nil || errors.Is(err, errConflicts) || errors.Is(err, ErrFinishedInPart)
	if w.finished {
		clear(w.changed)
		for _, r := range []Result{result.Pulled, result.Pushed} { // they get another try at each sync
			for _, path := range append(pathsOfProblems(r.Failures), r.Conflicts...) {
				if paths.IsInside(path) {
					w.changed[path] = true
				}
			}
		}
	}
	return result, idle, err
}

// pushThenPull makes no request if the directory turns out to have nothing new.
func pushThenPull(ctx context.Context, s *session, r *reports) error {
	s.turnTo(&r.pushed)
	o, err := findOutgoing(ctx, s)
	if err != nil {
		return err
	}
	if found := r.pushed.finish(); len(o.changes)+len(found.Warnings)+len(found.Failures) == 0 {
		r.idle = true
		return s.save()
	}
	if err := pushOutgoing(ctx, s, o); err != nil {
		return err
	}
	s.turnTo(&r.pulled)
	err = pull(ctx, s)
	s.noteOutcome(err, &r.pulled, &r.pushed)
	return err
}

// scope returns the only paths that a scan must look at, or nil for all. w may be nil.
func (w *watch) scope(s *session) paths.Set {
	if w == nil || w.changed["."] || w.scannedWith != s.rules.ID || len(s.state.Journal) > 0 {
		return nil
	}
	only := paths.Set{}
	for path := range w.changed {
		if s.state.HasFolder(path) { // anything in it may be gone
			return nil
		}
		for _, file := range paths.DatabaseFiles(paths.DatabaseOf(path)) {
			only[file] = true
		}
	}
	return only
}

// enter is told of each folder that a scan is about to list. w may be nil.
func (w *watch) enter(folder string) {
	if w != nil {
		w.local.enter(folder)
	}
}

// noteFullScan spaces the full scans so that they take a fiftieth of the time at most.
func (w *watch) noteFullScan(s *session, took time.Duration) {
	if w != nil {
		w.scannedAll, w.scannedWith, w.nextFullScan = true, s.rules.ID, time.Now().Add(50*took)
	}
}

// foldAmendments leaves the state in one file, as the first release needs it.
func (w *watch) foldAmendments(ctx context.Context) {
	if !w.resident.HasAmended() {
		return
	}
	ctx, cancel := pace.Outlast(ctx, time.Second)
	defer cancel()
	err := w.service.inSession(ctx, task{needsDir: true}, &report{}, func(_ context.Context, s *session) error { return s.save() })
	if err != nil { // the next run does it
		w.service.config.Logger.DebugContext(ctx, "the state keeps its amendments", "error", err.Error())
	}
}
