package apply

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// The steps that change the bucket. Each is conditional on the object still being j.Object: that
// write is the one point at which two pushes of a path meet.

// mostRaces bounds how often a path starts over because its object changed under it.
const mostRaces = 5

// snapshotDatabase lets a database's files be sent only as they were at one moment. It copies them,
// if they are several, and then checks that none has changed since the scan.
func (r *run) snapshotDatabase(ctx context.Context, u *unit) {
	for _, j := range u.jobs {
		if len(u.jobs) == 1 || j.Action != plan.Upload {
			continue
		}
		var err error
		if j.staged, err = r.Tree.Snapshot(ctx, j.Path, j.Local.Content); err != nil {
			if !disk.IsFull(err) {
				err = plan.ErrDatabaseChanging
			}
			r.holdRest(u, plan.Failure, err)
			return
		}
	}
	if r.hasChanged(u) {
		r.holdRest(u, plan.Failure, plan.ErrDatabaseChanging)
	}
}

func (r *run) sendUnit(ctx context.Context, u *unit) error {
	defer u.countAsDone()
	for _, j := range u.jobs {
		if j.Held || r.isBlocked(u, j, func(other *job) bool { return other.IsGoneFromBucket() }) {
			continue
		}
		j.bucket = r.bucket.ForFile(j.Size())
		if err := r.sendJob(ctx, u, j); err != nil {
			return err
		}
	}
	return nil
}

// sendJob has a job decided again each time that its write finds another object.
func (r *run) sendJob(ctx context.Context, u *unit, j *job) error {
	for range mostRaces {
		err := r.write(ctx, j)
		if err == nil {
			return nil
		}
		if !errors.Is(err, controlplane.ErrConflict) {
			return r.fail(ctx, u, j, err)
		}
		j.isInDoubt = true
		j.ObjectKnown = false
		if err := r.seen.Look(ctx, j.Change); err != nil {
			return r.fail(ctx, u, j, err)
		}
		if hold := r.plan.Reconsider(&j.Step); hold.Kind != "" {
			r.abandon(u, j, hold.Kind, hold.Why)
			return nil
		}
	}
	j.ObjectKnown = false
	r.abandon(u, j, plan.BothEdited, nil)
	return nil
}

func (r *run) write(ctx context.Context, j *job) (err error) {
	switch j.Action {
	case plan.IndexObject:
		return nil // the commit does that
	case plan.Agree:
		err = r.agree(j)
	case plan.Upload:
		err = r.upload(ctx, j)
	case plan.PutBack:
		if err = r.keepObject(ctx, j); err == nil {
			err = r.upload(ctx, j)
		}
	case plan.DeleteObject:
		if err = j.bucket.Delete(ctx, j.Path, j.Object); err == nil {
			j.wrote(remote.Object{})
		}
	case plan.DeleteEntry:
		j.wrote(remote.Object{})
	}
	if err == nil {
		r.noteDone(j)
	}
	return err
}

// upload sends the bytes that were hashed.
func (r *run) upload(ctx context.Context, j *job) error {
	var source io.ReaderAt = j.staged
	if j.staged == nil {
		f, err := r.Tree.Open(j.Path)
		if err != nil {
			return onDisk(err)
		}
		defer f.Close()
		source = f
	}
	if err := r.Tree.FlushFile(j.Path); err != nil && j.staged == nil { // a database's sidecar may be gone, and its snapshot must still be sent
		return onDisk(err)
	}
	body := content.Verified(source, j.Local.Content, func(bytes int) { j.progress.moved(bytes / 2) }) // a cloud's driver reads twice, first for a checksum
	stored, err := j.bucket.Upload(ctx, j.Path, body, j.Local.SHA256, r.State.PushID, j.Object)
	if err == nil {
		j.wrote(stored)
	} else if errors.Is(err, controlplane.ErrOutcomeUnknown) && ctx.Err() == nil {
		j.Intent.Failed = true
	}
	return err
}

func (j *job) wrote(o remote.Object) {
	j.Object = o
	j.ObjectKnown = true
	j.written = true
	j.Base = j.BaseFor(plan.Push, o, j.Local.Stamp)
}

// keepObject saves what a repair is about to replace, since it may be someone's work.
func (r *run) keepObject(ctx context.Context, j *job) error {
	if !j.Object.Exists() || r.plan.NoTrash {
		return nil
	}
	var fromBucket error
	err := r.Tree.Trash.KeepForeign(j.Path, func(kept *worktree.Staged) error {
		_, fromBucket = j.bucket.DownloadAsItIs(ctx, j.Path, remote.Destination{File: kept, Reset: kept.Reset})
		if kept.Err() != nil {
			fromBucket = nil
		}
		return cmp.Or(kept.Err(), fromBucket)
	})
	if err != nil {
		return cmp.Or(fromBucket, error(localError{err}))
	}
	r.Report.Warn(j.Path, errors.New("its object had been overwritten; what it held is in this directory's trash"))
	return nil
}
