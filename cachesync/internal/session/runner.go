// Package session puts the parts of a call in order: it opens the directory, and then for each
// direction it observes, plans and applies.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/apply"
	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/observe"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/telemetry"
	"github.com/bucketplane/bucketplane/internal/text"
)

// Settings are those of a service, checked.
type Settings struct {
	Datastore      *controlplane.Datastore
	Dir, Namespace string
	// Ceiling is the user's limit on concurrency, or zero.
	Ceiling           int
	Ignore            []string
	Checksum, NoTrash bool
	Log               *slog.Logger
	Progress          func(apply.Progress)
}

// Runner runs the calls of one service, one at a time.
type Runner struct {
	Settings

	// Only tests change these.
	Disk        disk.FS
	LockTTL     time.Duration // of the sync lock
	StagePause  time.Duration // the least time between two commits of a push
	RepairPause time.Duration // how long damage must last before it is mended
	BatchFrom   int           // how many changes are worth flushing in batches
	// MostRecentBases is how many changed bases are worth a new table in the state.
	MostRecentBases int

	turn chan struct{}
}

// NewRunner makes no request and changes no file.
func NewRunner(s Settings) *Runner {
	return &Runner{
		Settings: s, Disk: disk.System, turn: make(chan struct{}, 1),
		LockTTL: 30 * time.Second, StagePause: 2 * time.Second, RepairPause: 10 * time.Second, BatchFrom: 32, MostRecentBases: 1000,
	}
}

// Task is what one call asks for.
type Task struct {
	DryRun, Force bool
	Limit         plan.Limit
	Selected      plan.Selection
	// NeedsDir says that a missing directory is an error. Otherwise it is made.
	NeedsDir bool
	// Watch is set in the syncs of a watch.
	Watch Watch
	// PushFirst has a sync push before it pulls, and stop if there is nothing to push.
	PushFirst bool

	// forStatus is a dry run that takes no lock.
	forStatus bool
}

// Watch is what a watch keeps between its syncs.
type Watch interface {
	observe.Watch
	// Admit can refuse a directory that is no longer the one being watched.
	Admit(root disk.FS) error
	// Resident returns where the state stays in memory.
	Resident() *state.Resident
	// Memory returns what the syncs keep of the index, and of the paths that are stuck.
	Memory() *observe.Memory
	// TakeEdits returns the changes that are worth a push while a sync is still under way.
	// isBusy reports the paths which that sync may change itself.
	TakeEdits(isBusy func(path string) bool) observe.Edits
	// NoteFullScan is told of each scan of everything that a push was planned on.
	NoteFullScan(rules ignore.Rules, began time.Time)
}

// Outcomes has one for each direction of a sync.
type Outcomes struct {
	Pulled, Pushed report.Outcome
	// Idle says that a sync which pushes first has found no change, and made no request.
	Idle bool
}

// OneWay runs a call that has one plan.
func (r *Runner) OneWay(ctx context.Context, goal plan.Goal, t Task) (report.Outcome, error) {
	isSync := goal == plan.Pull || goal == plan.Push
	t.NeedsDir = t.NeedsDir || goal == plan.Push || goal == plan.Repair
	ctx, end := telemetry.Span(ctx, "sync."+goal.Call())
	if isSync && !t.DryRun {
		telemetry.AnnounceSync(ctx, string(goal))
	}
	var rep report.Report
	err := r.inSession(ctx, t, &rep, func(ctx context.Context, s *session) error {
		_, err := s.carryOut(ctx, goal)
		if isSync && len(t.Selected) == 0 && cmp.Or(err, report.LeftOver(rep.Outcome())) == nil {
			s.NoteSync()
		}
		return err
	})
	done := rep.Outcome()
	err = r.describeFailure(ctx, goal.Call(), cmp.Or(err, report.LeftOver(done)))
	if isSync && !t.DryRun {
		count(ctx, goal, done, err)
	}
	end(err)
	return done, err
}

// Sync runs both directions, without unlocking the directory in between.
func (r *Runner) Sync(ctx context.Context, t Task) (done Outcomes, err error) {
	ctx, end := telemetry.Span(ctx, "sync")
	if !t.DryRun {
		telemetry.AnnounceSync(ctx, string(plan.Pull))
		telemetry.AnnounceSync(ctx, string(plan.Push))
	}
	var pulled, pushed report.Report
	err = r.inSession(ctx, t, &pulled, func(ctx context.Context, s *session) (err error) {
		s.pushed = &pushed
		if t.PushFirst {
			done.Idle, err = s.pushThenPull(ctx)
		} else {
			err = s.pullThenPush(ctx)
		}
		if !done.Idle && cmp.Or(err, report.LeftOver(pulled.Outcome(), pushed.Outcome())) == nil {
			s.NoteSync()
		}
		return err
	})
	done.Pulled = pulled.Outcome()
	done.Pushed = pushed.Outcome()
	if !t.DryRun && !done.Idle {
		count(ctx, plan.Pull, done.Pulled, err)
		count(ctx, plan.Push, done.Pushed, err)
	}
	err = r.describeFailure(ctx, "sync", cmp.Or(err, report.LeftOver(done.Pulled, done.Pushed)))
	end(err)
	return done, err
}

// Status is the plans of a sync. The damage, if that was asked for, is among the pull's holds.
type Status struct {
	Outcomes
	LastSyncAt time.Time
}

// Status plans a sync beside whatever else is running.
func (r *Runner) Status(ctx context.Context, limit plan.Limit, verify bool) (found Status, err error) {
	var pulled, pushed report.Report
	err = r.inSession(ctx, Task{DryRun: true, Limit: limit, NeedsDir: true, forStatus: true}, &pulled, func(ctx context.Context, s *session) error {
		found.LastSyncAt = s.LastSync()
		if verify {
			if _, err := s.carryOut(ctx, plan.Verify); err != nil {
				return err
			}
		}
		s.pushed = &pushed
		return s.pullThenPush(ctx)
	})
	found.Pulled = pulled.Outcome()
	found.Pushed = pushed.Outcome()
	if damaged := report.PathsOf(found.Pulled.Holds, plan.Damaged); len(damaged) > 0 && (err == nil || errors.Is(err, sentinel.ErrNeedsRepair)) {
		err = sentinel.Mark(sentinel.ErrNeedsRepair, fmt.Errorf("the bucket is damaged at %s: run repair in a directory that has the files", text.Some(damaged)))
	}
	return found, r.describeFailure(ctx, "status", err)
}

// count adds a pull or a push to the metrics.
func count(ctx context.Context, goal plan.Goal, done report.Outcome, err error) {
	telemetry.Sync{
		Direction: string(goal), Copied: len(done.Copied), Deleted: len(done.Deleted), Conflicts: len(done.Conflicts()), Bytes: done.Bytes,
		Succeeded: cmp.Or(err, report.LeftOver(done)) == nil,
	}.Record(ctx)
}

// describeFailure returns the error of a call, which names the call and the directory.
func (r *Runner) describeFailure(ctx context.Context, call string, err error) error {
	if err == nil {
		return nil
	}
	request, isRequest := errors.AsType[*controlplane.Error](err)
	if isRequest && ctx.Err() == nil && failure.MayPass(request) {
		err = sentinel.Mark(sentinel.ErrBucketUnavailable, err)
	}
	return fmt.Errorf("%s %s: %w", call, r.Dir, err)
}
