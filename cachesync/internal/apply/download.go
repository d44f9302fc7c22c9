package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/text"
)

// The steps that change the directory. Each is conditional on the file still being j.Local.

// roomCheckFrom is the size from which a download is worth asking the disk about first.
const roomCheckFrom = 16 << 10

// stage puts the bytes that a job will install into a temporary file.
func (r *run) stage(ctx context.Context, j *job) (err error) {
	switch j.Action {
	case plan.BringBack:
		if j.staged, err = r.Tree.StageKept(ctx, j.From, j.Local); err != nil {
			return localError{err} // the trash must not give way for what is in it
		}
	case plan.Download:
		return r.download(ctx, j)
	}
	return nil
}

func (r *run) download(ctx context.Context, j *job) (err error) {
	if j.staged, err = r.Tree.Stage(j.Path, j.Local); err != nil {
		return onDiskShortOf(j.staged.Shortfall(1), err)
	}
	if j.Entry.Size >= roomCheckFrom {
		if shortfall, err := j.staged.CheckRoom(j.Entry.Size); err != nil {
			return onDiskShortOf(shortfall, err)
		}
	}
	var object remote.Object
	if j.Judged != nil {
		object = j.Judged.Object
		_, err = j.staged.Write(j.Judged.Data)
	} else if object, err = r.copyFromSource(ctx, j); err == nil && !object.Exists() {
		object, err = r.seen.Bucket.ForFile(j.Size()).Download(ctx, j.Path, j.Entry, remote.Destination{File: j.staged, InOrder: &j.progress, Reset: j.staged.Reset})
	}
	switch {
	case j.staged.Err() != nil:
		return onDiskShortOf(j.staged.Shortfall(j.Entry.Size), j.staged.Err())
	case err != nil:
		return err
	case !object.Exists():
		return localError{plan.ErrNoObject}
	}
	j.Object = object
	j.ObjectKnown = true
	if object.SHA256 == j.Local.SHA256 { // the entry was behind, or had no hash
		j.Action = plan.Agree
		j.CarriesBit = r.plan.CarriesBitAlone(&j.Step)
	}
	return nil
}

// copyFromSource stages a download's bytes from a file that is here, if the object has those very
// bytes. It then returns the object.
func (r *run) copyFromSource(ctx context.Context, j *job) (remote.Object, error) {
	if j.Source == "" || r.seen.Checksum {
		return remote.Object{}, nil
	}
	object := j.Object
	if !j.ObjectKnown {
		var err error
		if object, err = r.seen.Bucket.ForFile(0).Look(ctx, j.Path, j.Entry, nil); err != nil {
			return remote.Object{}, err
		}
	}
	if object.SHA256 != j.Entry.SHA256 || object.Garbled || !r.Tree.FillFrom(ctx, j.staged, j.Source, object.SHA256, object.Size) {
		return remote.Object{}, j.staged.Err()
	}
	r.Log.DebugContext(ctx, "took the bytes from a file that is here", "path", text.Printable(j.Path), "from", text.Printable(j.Source))
	return object, nil
}

// install carries out a job that has been staged.
func (r *run) install(ctx context.Context, j *job) error {
	if j.CarriesBit {
		if err := r.Tree.SetExecutable(j.Path, !j.Local.Executable); err != nil {
			return onDisk(err)
		}
	}
	switch j.Action {
	case plan.Agree:
		return r.agree(j)
	case plan.Download:
		return r.replace(ctx, j, j.Object)
	case plan.DeleteFile:
		return r.replace(ctx, j, remote.Object{})
	case plan.BringBack:
		if _, err := r.Tree.Replace(ctx, worktree.Replacement{Path: j.Path, Was: j.Local.SHA256, With: j.staged, Keep: !r.plan.NoTrash}); err != nil {
			return localError{err}
		}
		return nil
	}
	j.Base = j.SkippedBase()
	return nil
}

// replace puts the bucket's side in place of the local one.
func (r *run) replace(ctx context.Context, j *job, object remote.Object) error {
	base := j.BaseFor(r.plan.Goal, object, "")
	replacement := worktree.Replacement{Path: j.Path, Was: j.Local.SHA256, With: j.staged, Executable: r.plan.BitToPull(&j.Step)}
	if !j.isUnannounced {
		replacement.Announce = func() error { return r.store.Announce(state.LogLine{Path: j.Path, Base: base}, r.Tree.Batches) }
	}
	if j.IsSource && !j.lacksRoom {
		r.Tree.Spares.Keep(j.Path)
	}
	for {
		replacement.Keep = !r.plan.NoTrash && !j.bypassesTrash
		stamp, err := r.Tree.Replace(ctx, replacement)
		switch {
		case err == nil:
			j.Base = base
			j.Base.Stamp = stamp
			j.written = true
			return nil
		case !errors.Is(err, worktree.ErrNotKept):
			return onDisk(err)
		case disk.IsFull(err) || ctx.Err() != nil:
			return onDiskShortOf(j.Local.Size, err)
		}
		r.bypassTrash(j, err)
	}
}

// bypassTrash lets a path go on without the trash, which never fails a pull.
func (r *run) bypassTrash(j *job, cause error) {
	j.bypassesTrash = true
	r.Report.Warn(j.Path, fmt.Errorf("no copy of it is kept: %w", cause))
}
