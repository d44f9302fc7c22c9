package cachesync

import (
	"context"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// The steps that change the directory. Each is conditional on the file still being c.local.

func (e *executor) download(ctx context.Context, c *change) error {
	if err := e.checkObstacle(c); err != nil {
		return onDisk(err)
	}
	object := remote.Object{SHA256: c.Entry.SHA256, Size: c.Entry.Size}
	var staged *worktree.Staged
	if !e.options.DryRun {
		var err error
		staged, err = e.tree.Stage(c.Path, c.local)
		defer staged.Discard()
		if err != nil {
			return onDiskShortOf(staged.Shortfall(1), err)
		}
		if early := e.early.take(c.Path, c.Entry); early != nil {
			object = early.object
			_, err = early.data.WriteTo(staged)
		} else {
			object, err = e.bucket.Download(ctx, c.Path, c.Entry, remote.Destination{File: staged, InOrder: &c.progress, Reset: staged.Reset})
		}
		switch {
		case staged.Err() != nil:
			return onDiskShortOf(staged.Shortfall(c.Entry.Size), staged.Err())
		case err != nil:
			return err
		case !object.Exists():
			e.report.warn(c.Path, errNoObject)
			return nil
		case object.SHA256 == c.local.SHA256:
			c.Object, c.objectKnown = object, true
			return e.agree(c)
		}
	}
	if err := e.replace(ctx, c, staged, object); err != nil {
		return err
	}
	e.noteCopied(c.Path, object.SHA256, object.Size)
	return nil
}

// checkObstacle does not count the files that this pull has deleted, or on a dry run would have.
func (e *executor) checkObstacle(c *change) error {
	other, err := e.tree.Obstacle(c.Path, c.local, e.deleted) // the deletions are over by now
	if other != "" {
		return blocked{errInTheWay(other)}
	}
	return err
}

func (e *executor) deleteFile(ctx context.Context, c *change) error {
	if err := e.replace(ctx, c, nil, remote.Object{}); err != nil {
		return err
	}
	e.noteDeleted(c.Path, c.local.SHA256)
	return nil
}

// replace puts the bucket's side in place of the local one.
func (e *executor) replace(ctx context.Context, c *change, staged *worktree.Staged, object remote.Object) error {
	if err := e.beforeReplacing(ctx, c); err != nil || e.options.DryRun {
		return onDisk(err)
	}
	base := c.baseFor(e.goal, object, "")
	for {
		stamp, err := e.tree.Replace(ctx, worktree.Replacement{
			Path: c.Path, Was: c.local, With: staged, Executable: c.bitToPull(e.goal), Keep: !e.config.NoTrash && !c.bypassTrash,
			Announce: func() error { return e.store.Announce(state.LogLine{Path: c.Path, Base: base}, e.tree.Batches) },
		})
		switch {
		case err == nil:
			base.Stamp = stamp
			c.base, c.Written = base, true
			return nil
		case !errors.Is(err, worktree.ErrNotKept):
			return onDisk(err)
		case disk.IsFull(err) || ctx.Err() != nil:
			return onDiskShortOf(c.local.Size, err)
		}
		e.bypassTrash(c, err)
	}
}

// bypassTrash lets a path go on without the trash, which never fails a pull.
func (e *executor) bypassTrash(c *change, cause error) {
	c.bypassTrash = true
	e.report.warn(c.Path, fmt.Errorf("no copy of it is kept: %w", cause))
}
