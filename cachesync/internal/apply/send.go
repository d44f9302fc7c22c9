package apply

import (
	"context"
	"errors"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
)

// send carries out a push, in this order: migrate, journal, objects, shards, meta, state.
// Whatever step it stops at, the journal makes the next push go through the rest.
func (r *run) send(ctx context.Context) error {
	if !r.isBesideATransfer {
		r.trackUploads(ctx)
	}
	if r.plan.Migrate {
		if err := r.migrateRecords(ctx, r.seen.Namespace, false, r.Report); err != nil {
			return err
		}
		r.State.SetMigrated()
	}
	if len(r.jobs) == 0 {
		r.State.EndPush(nil)
		return r.Save()
	}
	if !slices.ContainsFunc(r.jobs, func(j *job) bool { return !j.IsResting() }) { // they stay in the journal
		return r.Save()
	}
	if err := r.beginPush(ctx); err != nil {
		return err
	}
	for _, u := range r.units {
		r.snapshotDatabase(ctx, u)
		defer u.discardStaged()
	}
	if err := r.writeAndCommit(ctx); err != nil {
		return errors.Join(err, r.noteFailedUploads())
	}
	return r.endPush()
}

// beginPush stores what the push is about to write, and makes sure that there is an index.
func (r *run) beginPush(ctx context.Context) error {
	journal := make(map[string]state.Intent, len(r.jobs))
	changes := make([]*plan.Change, len(r.jobs))
	for i, j := range r.jobs {
		journal[j.Path] = state.Intent{Delete: j.Intent.Delete || j.Deletes(), Failed: j.Intent.Failed}
		changes[i] = j.Change
		r.Tree.MarkUnflushed(j.Path)
	}
	if r.isBesideATransfer {
		r.State.JoinPush(journal)
	} else {
		r.State.BeginPush(journal)
	}
	r.rememberMounts(r.jobs)
	if err := r.Save(); err != nil {
		return err
	}
	return r.seen.Index.Establish(ctx, r.seen.TargetsOf(changes))
}

// writeAndCommit goes through the phases.
func (r *run) writeAndCommit(ctx context.Context) error {
	r.Meter.begin()
	inTheWay := r.inPhase(plan.ClearTheWay)
	if err := r.sideBySide(ctx, inTheWay, r.sendUnit); err != nil {
		return err
	}
	endMeanwhile := r.beginMeanwhile(ctx)
	uncommitted, err := r.uploadInStages(ctx, inTheWay, r.inPhase(plan.Transfer))
	endMeanwhile()
	if err != nil {
		return err
	}
	r.holdUnfinishedMoves()
	deletions := r.inPhase(plan.Delete)
	moved := r.inPhase(plan.DeleteMoved)
	r.bucket = r.seen.Index.ForDeletions(ctx, len(deletions)+len(moved))
	if err := r.sideBySide(ctx, deletions, r.sendUnit); err != nil {
		return err
	}
	if err := r.commit(ctx, jobsOf(slices.Concat(uncommitted, deletions))); err != nil {
		return err
	}
	if err := r.sideBySide(ctx, moved, r.sendUnit); err != nil {
		return err
	}
	return r.commit(ctx, jobsOf(moved))
}

// holdUnfinishedMoves gives up each deletion that may take the bucket's last copy of a file that
// was only moved.
func (r *run) holdUnfinishedMoves() {
	isUnsent := func(path string) bool { return r.byPath[path].Local.SHA256 != r.byPath[path].Base.SHA256 }
	for _, move := range r.plan.Moves {
		if !slices.ContainsFunc(move.To, isUnsent) {
			continue
		}
		for _, path := range move.From {
			r.hold(r.byPath[path], plan.Warning, plan.ErrMoveUnfinished)
		}
	}
}

// isSettled reports whether a commit can make the entry describe the object.
func (j *job) isSettled() bool { return j.ObjectKnown && !j.Object.Garbled }

// commit makes the index describe the objects that are known, and then records their bases.
func (r *run) commit(ctx context.Context, jobs []*job) error {
	jobs = slices.DeleteFunc(jobs, func(j *job) bool { return !j.isSettled() })
	if len(jobs) == 0 {
		return nil
	}
	updates := r.updatesOf(jobs)
	r.Log.DebugContext(ctx, "committing to the index", "paths", len(updates))
	shards, err := r.seen.Index.Commit(ctx, updates, r.State.PushIDs())
	if err != nil {
		return err
	}
	behind := paths.Set{}
	for i, j := range jobs {
		behind[j.Shard] = behind[j.Shard] || updates[i].Object.SHA256 != j.Base.SHA256
	}
	r.noteCommitted(shards, behind)
	for i, j := range jobs {
		j.Base.Executable = updates[i].Executable.Or(j.Base.Executable)
		r.State.SetBase(j.Path, j.Base)
	}
	return nil
}

func (r *run) updatesOf(jobs []*job) []*remote.Update {
	updates := make([]*remote.Update, len(jobs))
	for i, j := range jobs {
		updates[i] = &remote.Update{
			Target: remote.Target{Path: j.Path, Shard: j.Shard}, Entry: j.Entry, Object: j.Object, Written: j.written,
			Deleted:      j.IsMissing() && !j.Base.Exists(),
			Executable:   r.plan.BitToPush(&j.Step),
			MustAnnounce: j.Unfinished || j.Object.SHA256 == j.Local.SHA256 || r.plan.Goal == plan.Repair,
		}
	}
	return updates
}

// noteCommitted spares the next pull the shards in which the only news is ours.
func (r *run) noteCommitted(shards []remote.ShardCommit, behind paths.Set) {
	for _, shard := range shards {
		// A shard that was missing is new, unless a peer removed it with files that we still have.
		if behind[shard.Name] || r.State.Shards[shard.Name] != shard.Before || (shard.Before == "" && r.State.Files.UsesShard(shard.Name)) {
			shard.After = ""
		}
		r.State.SetCaughtUp(shard.Name, shard.After)
	}
}

// noteFailedUploads keeps the next push from indexing what a failed upload has stored, unchecked.
func (r *run) noteFailedUploads() error {
	failed := slices.DeleteFunc(slices.Clone(r.jobs), func(j *job) bool { return j.done || !j.Intent.Failed })
	for _, j := range failed {
		if !j.isFinished {
			r.State.LeaveUnfinished(j.Path, state.Intent{Failed: true})
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return r.Save()
}

// endPush keeps in the journal only the paths whose entries could not be brought up to date.
func (r *run) endPush() error {
	for _, j := range r.jobs {
		switch {
		case j.isFinished: // if it is in the journal again, that is for a later edit
		case !j.isSettled() && (j.Unfinished || j.isInDoubt):
			r.State.LeaveUnfinished(j.Path, j.Intent)
		default:
			r.State.Finish(j.Path)
		}
	}
	if !r.isBesideATransfer {
		r.State.EndPush(r.State.Journal)
	}
	r.rememberIndex(r.seen.Index)
	if r.seen.Index.ConditionsHold() {
		r.State.SetConditionsHold()
	}
	return r.Save()
}

// mend carries out a repair, in a push's order. If it is stopped, the next one finds the damage that is left.
func (r *run) mend(ctx context.Context) error {
	if len(r.jobs)+len(r.plan.Rebuild)+len(r.plan.Corrections.Forget) == 0 {
		return nil
	}
	r.State.BeginPush(r.State.Journal) // for a mark of its own
	if err := r.Save(); err != nil {
		return err
	}
	if err := r.sideBySide(ctx, r.units, r.sendUnit); err != nil {
		return err
	}
	mended := slices.DeleteFunc(slices.Clone(r.jobs), func(j *job) bool { return j.Held })
	if len(mended)+len(r.plan.Rebuild) > 0 {
		if err := r.seen.Index.CommitRepairs(ctx, r.updatesOf(mended), r.State.PushIDs()); err != nil {
			return err
		}
		r.rememberIndex(r.seen.Index)
	}
	for _, j := range mended {
		j.done = true
		r.Tree.MarkUnflushed(j.Path)
		r.State.SetBase(j.Path, j.Base)
	}
	r.Report.Update(func(o *report.Outcome) { o.Rebuilt = r.plan.Rebuild })
	r.State.EndPush(r.State.Journal)
	return r.Save()
}
