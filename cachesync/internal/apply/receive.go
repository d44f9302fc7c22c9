package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
)

// receive carries out a plan that changes the directory, and never the bucket. It records the
// outcomes in the state, even if it fails.
func (r *run) receive(ctx context.Context) error {
	x := r.seen.Index
	if x != nil && x.Kind() == index.KindNone {
		return nil
	}
	if x != nil {
		before := r.seen.LastSeen()
		r.rememberIndex(x)
		if before.Kind == index.KindNone || !slices.Equal(before.IDs, x.IDs()) {
			if err := r.Save(); err != nil { // the pull log needs a state to belong to, which knows the index
				return err
			}
		}
	}

	r.Meter.begin()
	err := r.receiveAll(ctx, r.inPhase(plan.ClearTheWay))
	r.Tree.RemoveEmptied()
	if err == nil {
		_ = r.makeTemp() // without it each download fails, by name
		endMeanwhile := r.beginMeanwhile(ctx)
		err = r.receiveAll(ctx, r.inPhase(plan.Transfer))
		endMeanwhile()
	}
	r.Tree.Spares.Drop()
	for _, folder := range r.plan.Folders {
		if err := r.Tree.MakeFolder(folder); err != nil {
			r.Report.Warn(folder, fmt.Errorf("git needs this folder, which could not be made: %w", err))
		}
	}
	r.Tree.OutwaitDownloads()

	if x != nil {
		r.recordReceived()
	}
	if err := errors.Join(err, r.Save()); err != nil {
		return err
	}
	if r.plan.Goal == plan.Pull {
		r.expireTrash()
	}
	return nil
}

// recordReceived also spares the next pull the shards that have nothing left in them. A path whose
// base is not what its entry says is looked at again by every pull: its object can change back
// without the shard doing so.
func (r *run) recordReceived() {
	behind := paths.Set{}
	for _, j := range r.jobs {
		if j.written {
			r.State.SetPulled(j.Path, j.Base)
		} else {
			r.State.SetBase(j.Path, j.Base)
		}
		if j.Base.HasNewsIn(j.Entry) {
			behind[j.Shard] = true
			r.State.SetCaughtUp(j.Shard, "")
		}
	}
	r.rememberMounts(r.jobs)
	if r.plan.Goal != plan.Pull || r.seen.Index.Kind() != index.KindSharded {
		return
	}
	news := r.seen.News
	for name := range r.State.Shards {
		if _, read := news.Documents[name]; !read && !news.Unchanged[name] {
			r.State.SetCaughtUp(name, "")
		}
	}
	for name, shard := range news.Documents {
		if r.gaveWay { // it may have entries now that were not read, and could lose them again unseen
			r.State.SetCaughtUp(name, "")
		} else if !behind[name] {
			r.State.SetCaughtUp(name, shard.Version)
		}
	}
	r.State.SetEmptiedShards(r.seen.Index.EmptiedShards())
}

// receiveAll carries out units side by side. One large download can fill the disk for all that run
// beside it. So each of those then gets a try alone, the smallest first, before the trash is asked
// to give way.
func (r *run) receiveAll(ctx context.Context, units []*unit) error {
	var mu sync.Mutex
	var crowdedOut []*unit
	err := r.sideBySide(ctx, units, func(ctx context.Context, u *unit) error {
		err := r.receiveUnit(ctx, u, false)
		if _, isFull := errors.AsType[noRoom](err); !isFull {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		crowdedOut = append(crowdedOut, u)
		return nil
	})
	slices.SortFunc(crowdedOut, func(a, b *unit) int { return cmp.Compare(a.size(), b.size()) })
	for _, u := range crowdedOut {
		if err == nil {
			err = r.receiveUnit(ctx, u, true)
		}
	}
	return err
}

// receiveUnit carries out what is left of a unit. Unless it is alone, it stops at a full disk, and
// returns that as a [noRoom].
func (r *run) receiveUnit(ctx context.Context, u *unit, isAlone bool) error {
	for {
		j, err := r.tryToReceive(ctx, u)
		u.discardStaged()
		full, isFull := errors.AsType[noRoom](err)
		switch {
		case err == nil:
			u.countAsDone()
			return nil
		case isFull && !isAlone:
			return err
		case isFull && ctx.Err() == nil:
			r.findRoom(u, j, full)
		default:
			if err := r.fail(ctx, u, j, err); err != nil {
				return err
			}
		}
	}
}

// findRoom gives up one thing after another for a job on a full disk, and in the end the job.
func (r *run) findRoom(u *unit, j *job, full noRoom) {
	j.lacksRoom = true
	switch {
	case r.Tree.Spares.Drop():
	case r.makeRoom(full.shortfall):
	case errors.Is(full, worktree.ErrNotKept):
		r.bypassTrash(j, full)
	case j.Deletes() && !j.isUnannounced:
		// If the pull is then killed, the deletion passes for the user's. The bucket has made it too.
		j.isUnannounced = true
	default:
		r.abandon(u, j, plan.Failure, errors.Unwrap(full.error))
	}
}

// tryToReceive stages all of a unit's files before it changes any. It stops at the first job
// that fails, and returns that.
func (r *run) tryToReceive(ctx context.Context, u *unit) (*job, error) {
	isLeft := func(j *job) bool { return !j.done && !j.Held }
	for _, j := range u.jobs {
		if isLeft(j) && !r.isBlocked(u, j, func(other *job) bool { return other.written }) {
			if err := r.stage(ctx, j); err != nil {
				return j, err
			}
		}
	}
	if !u.hasBegun && r.isInUse(u) {
		r.holdRest(u, plan.Blocked, plan.ErrDatabaseInUse)
	}
	for _, j := range u.jobs {
		if !isLeft(j) {
			continue
		}
		u.hasBegun = true
		if err := r.install(ctx, j); err != nil {
			return j, err
		}
		r.noteDone(j)
	}
	return nil, nil
}

// isInUse reports a database that has been opened or written since it was judged.
func (r *run) isInUse(u *unit) bool {
	return r.hasChanged(u) || slices.ContainsFunc(slices.Collect(maps.Keys(u.Stamps)), r.Tree.IsLocked)
}
