package apply

import (
	"context"
	"errors"
	"io/fs"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/index"
)

// A step's error is the bucket's, for package remote to classify, unless it has one of
// these types.
type (
	// localError is the directory's, and concerns one path.
	localError struct{ error }
	// noRoom is a full disk, which needs at least shortfall more bytes.
	noRoom struct {
		error
		shortfall int64
	}
)

func (e localError) Unwrap() error { return e.error }
func (e noRoom) Unwrap() error     { return e.error }

// onDisk marks an error, which is not nil, as the directory's.
func onDisk(err error) error { return onDiskShortOf(1, err) }

// onDiskShortOf is onDisk for a write that had so many bytes to go.
func onDiskShortOf(shortfall int64, err error) error {
	if disk.IsFull(err) {
		return noRoom{localError{err}, shortfall}
	}
	return localError{err}
}

// classify says how far a step's error reaches, and returns the error to report.
func (r *run) classify(ctx context.Context, err error) (remote.Trouble, error) {
	if local, ok := errors.AsType[localError](err); ok && ctx.Err() == nil {
		return remote.OnePath, local.error
	}
	return r.seen.Bucket.Classify(ctx, err)
}

// fail gives a job up for an error that concerns only its path, and returns any other.
func (r *run) fail(ctx context.Context, u *unit, j *job, err error) (stop error) {
	trouble, err := r.classify(ctx, err)
	isIncoming := r.plan.Goal == plan.Pull || r.plan.Goal == plan.Restore
	switch {
	case trouble == remote.WholeSync:
		return err
	case errors.Is(err, fs.ErrNotExist) && r.plan.Goal == plan.Push: // it has vanished since the scan, which the next push sees
		j.HoldBack()
	case errors.Is(err, content.ErrChanged) && isIncoming:
		r.abandon(u, j, j.ConflictKind(r.Tree.StampOf(j.Path) != ""), nil)
	case errors.Is(err, content.ErrChanged) && j.Action == plan.Upload && u.Stamps != nil:
		r.abandon(u, j, plan.Failure, plan.ErrDatabaseChanging)
	case errors.Is(err, remote.ErrMismatch) && j.Path == index.CatalogExport, errors.Is(err, plan.ErrNoObject):
		r.abandon(u, j, plan.Warning, err)
	default:
		r.abandon(u, j, plan.Failure, err)
	}
	return nil
}
