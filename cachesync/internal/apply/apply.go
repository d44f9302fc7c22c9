// Package apply carries plans out. It is the only code that changes files, objects or the state.
//
// What is carried over is up to the plan. This package chooses only how, such as what gives way on
// a full disk, and it spares a file whose download proves to be the same. Each write is conditional on
// what its step was judged on: a file on its hash, and an object on its version.
//
// If a file has changed, that is a conflict. If an object has, the plan is asked about that one
// path again.
package apply

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/observe"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/migrate"
)

// Applier carries out the plans of one call.
type Applier struct {
	*Directory
	Datastore *controlplane.Datastore
	Log       *slog.Logger
	Meter     *Meter
	// Ceiling is the user's limit on concurrency, or zero.
	Ceiling int
	// StagePause is the least time between two commits of a push.
	StagePause time.Duration
	// BatchFrom is how many changes are worth flushing in batches.
	BatchFrom int
	// Meanwhile, if set, is called from time to time during the transfers of a pull or a push.
	Meanwhile Meanwhile
}

// run is one plan on its way.
type run struct {
	*Applier
	plan   *plan.Plan
	seen   *observe.Observation
	Report *report.Report
	// bucket is the view in which the phase that is under way writes.
	bucket *remote.Bucket

	units  []*unit
	jobs   []*job
	byPath map[string]*job

	// stateLock is held by whoever uses the state during the transfers. That lasts for several
	// requests, and a mutex would keep a test's fake time from passing meanwhile.
	stateLock chan struct{}
	// mayHaveEmptied are the folders that a pull may remove, with their last synced file.
	mayHaveEmptied paths.Set
	// gaveWay says that another push has run beside the transfers.
	gaveWay bool
}

// job is a step, with a change of its own that follows what is done. Its base reaches the state
// when that is safe.
type job struct {
	plan.Step
	// done says that the step was carried out, and written that this changed the file or the object.
	done, written bool
	// isFinished says that a push has committed it, and taken it out of the journal.
	isFinished bool
	// givenUpAs has a kind if the user was told that the step failed.
	givenUpAs plan.Hold
	// isInDoubt says that a write has failed, and that the object has not been seen since.
	isInDoubt bool
	// The disk may be too full to keep a spare, a copy in the trash, or even to announce a deletion.
	bypassesTrash, isUnannounced, lacksRoom bool
	// staged is the download, or a copy of the file that is uploaded in its place.
	staged   *worktree.Staged
	progress fileProgress
	// bucket is the view for its writes.
	bucket *remote.Bucket
}

// unit is a [plan.Unit] of jobs.
type unit struct {
	plan.Unit
	jobs []*job
	// hasBegun says that a pull has touched one of its files, whose stamps then tell nothing.
	hasBegun bool
}

// Apply carries out the plan that was made of an observation. What concerns one path goes into
// the report. An error stops the call, and what was done until then counts. It returns the holds of
// the steps that it gave up.
func (a *Applier) Apply(ctx context.Context, p *plan.Plan, seen *observe.Observation, rep *report.Report) (givenUp []plan.Hold, err error) {
	r := &run{Applier: a, plan: p, seen: seen, Report: rep, bucket: seen.Bucket, byPath: map[string]*job{}, stateLock: make(chan struct{}, 1)}
	for _, planned := range p.Units {
		u := &unit{Unit: planned}
		for _, step := range planned.Steps {
			j := &job{Step: *step, progress: a.Meter.expect(step.Size())}
			j.Amend()
			u.jobs = append(u.jobs, j)
			r.byPath[j.Path] = j
		}
		r.units = append(r.units, u)
		r.jobs = append(r.jobs, u.jobs...)
	}

	a.Correct(p.Corrections)
	switch p.Goal {
	case plan.Push:
		err = r.send(ctx)
	case plan.Repair:
		err = r.mend(ctx)
	default:
		err = r.receive(ctx)
	}

	var done []*plan.Step
	for _, j := range r.jobs {
		if j.done {
			done = append(done, &j.Step)
		} else if j.givenUpAs.Kind != "" {
			givenUp = append(givenUp, j.givenUpAs)
		}
	}
	rep.Done(p, done)
	return givenUp, err
}

// Rehearse is Apply for a dry run: it reports the plan as it stands. In memory, the state takes in
// what needs no write, so that the other direction of a sync is planned as it really would be.
func (a *Applier) Rehearse(ctx context.Context, p *plan.Plan, seen *observe.Observation, rep *report.Report) error {
	a.Correct(p.Corrections)
	for s := range p.Steps() {
		if s.Action == plan.Agree {
			a.State.SetBase(s.Path, s.AgreedBase(p.Goal))
		}
	}
	rep.Done(p, slices.Collect(p.Steps()))
	rep.Update(func(o *report.Outcome) { o.Rebuilt = p.Rebuild })
	if !p.Migrate {
		return nil
	}
	return a.migrateRecords(ctx, seen.Namespace, true, rep)
}

func (a *Applier) migrateRecords(ctx context.Context, namespace string, dryRun bool, rep *report.Report) error {
	moved, err := migrate.RootToNamespace(ctx, a.Datastore, namespace, migrate.Options{DryRun: dryRun, Concurrency: a.Ceiling})
	rep.Update(func(o *report.Outcome) { o.Migration = moved })
	return err
}

// inPhase returns the units of one phase.
func (r *run) inPhase(phase plan.Phase) []*unit {
	return slices.DeleteFunc(slices.Clone(r.units), func(u *unit) bool { return u.Phase != phase })
}

func jobsOf(units []*unit) (jobs []*job) {
	for _, u := range units {
		jobs = append(jobs, u.jobs...)
	}
	return jobs
}

// hold gives a job up, and tells the user why.
func (r *run) hold(j *job, kind plan.HoldKind, why error) {
	j.HoldBack()
	j.givenUpAs = plan.Hold{Path: j.Path, Kind: kind, Why: why}
	r.Report.Tell(j.givenUpAs)
}

// holdRest gives up what is left of a unit.
func (r *run) holdRest(u *unit, kind plan.HoldKind, why error) {
	for _, j := range u.jobs {
		if !j.done && !j.Held {
			r.hold(j, kind, why)
		}
	}
}

// abandon gives a job up, together with those that belong with it.
func (r *run) abandon(u *unit, j *job, kind plan.HoldKind, why error) {
	r.hold(j, kind, why)
	if kind, spreads := j.FateOfOthers(kind); spreads {
		r.holdRest(u, kind, plan.ErrBelongsWith(j.Path))
	}
}

// isBlocked gives a job up if a file that had to make way for it is still there.
func (r *run) isBlocked(u *unit, j *job, isGone func(*job) bool) bool {
	for _, path := range j.After {
		if other := r.byPath[path]; other == nil || !isGone(other) {
			r.abandon(u, j, plan.Blocked, plan.ErrInTheWay(path))
			return true
		}
	}
	return false
}

// hasChanged reports whether any file of a database is no longer as it was judged.
func (r *run) hasChanged(u *unit) bool {
	for path, stamp := range u.Stamps {
		if r.Tree.StampOf(path) != stamp {
			return true
		}
	}
	return false
}

// agree makes the base of a file that both sides hold.
func (r *run) agree(j *job) error {
	if j.Local.Exists() && j.Local.SHA256 != j.Base.SHA256 {
		r.Tree.MarkUnflushed(j.Path)
		if err := r.Tree.FlushFile(j.Path); err != nil {
			return onDisk(err)
		}
	}
	j.Base = j.AgreedBase(r.plan.Goal)
	return nil
}

func (r *run) noteDone(j *job) {
	j.done = true
	if j.Copies() {
		r.Log.Info("copied", "by", r.plan.Goal.Call(), "path", text.Printable(j.Path))
	} else if j.Deletes() {
		r.Log.Info("deleted", "by", r.plan.Goal.Call(), "path", text.Printable(j.Path))
	}
}
