package cachesync

import (
	"context"
	"errors"
	"io/fs"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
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
	// blocked is a conflict that force does not settle.
	blocked struct{ error }
)

func (e localError) Unwrap() error { return e.error }
func (e noRoom) Unwrap() error     { return e.error }

// onDisk marks an error as the directory's.
func onDisk(err error) error { return onDiskShortOf(1, err) }

// onDiskShortOf is onDisk for a write that had so many bytes to go.
func onDiskShortOf(shortfall int64, err error) error {
	switch {
	case err == nil:
		return nil
	case disk.IsFull(err):
		return noRoom{err, shortfall}
	}
	return localError{err}
}

// handle reports a step's error if it concerns only its path, and otherwise returns it.
// raced says that the path should start over.
func (e *executor) handle(ctx context.Context, c *change, err error) (raced bool, stop error) {
	if ctx.Err() != nil {
		return false, pace.Ended(ctx)
	}
	if _, full := errors.AsType[noRoom](err); full {
		return false, err
	}
	if local, ok := errors.AsType[localError](err); ok {
		e.reportLocal(c, local.error)
		return false, nil
	}
	switch trouble, err := e.bucket.Classify(ctx, err); {
	case trouble == remote.WholeSync:
		return false, err
	case trouble == remote.LostRace:
		return true, nil
	case c.Path == index.CatalogExport && errors.Is(err, remote.ErrMismatch):
		e.report.warn(c.Path, err)
	case c.local.IsDatabase && errors.Is(err, content.ErrChanged):
		e.report.fail(c.Path, errDatabaseChanging)
	default:
		e.report.fail(c.Path, err)
	}
	return false, nil
}

func (e *executor) reportLocal(c *change, err error) {
	_, isBlocked := errors.AsType[blocked](err)
	switch {
	case isBlocked:
		e.report.conflictBecause(c.Path, err)
	case e.goal == plan.Push && errors.Is(err, fs.ErrNotExist): // it has vanished since the scan, which the next push sees
	case e.goal != plan.Push && errors.Is(err, content.ErrChanged):
		e.report.conflict(c.Path, c.conflictKind(e.tree.StampOf(c.Path) != ""))
	default:
		e.report.fail(c.Path, err)
	}
}
