package cachesync

import (
	"context"
	"io"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
)

// The steps that change the bucket. Each is conditional on the object still being
// c.Object: that write is the one point at which two pushes of a path meet.

// upload sends the bytes that were hashed.
func (e *executor) upload(ctx context.Context, c *change) error {
	stored := remote.Object{SHA256: c.local.SHA256, Size: c.local.Size}
	if !e.options.DryRun {
		var source io.ReaderAt = c.snapshot
		if c.snapshot == nil {
			f, err := e.tree.Open(c.Path)
			if err != nil {
				return onDisk(err)
			}
			defer f.Close()
			source = f
		}
		err := e.tree.FlushFile(c.Path)
		if err != nil && c.snapshot == nil { // a database's sidecar may be gone, and its snapshot must still be sent
			return onDisk(err)
		}
		body := content.Verified(source, c.local.Content, func(bytes int) { c.progress.moved(bytes / 2) }) // a cloud's driver reads twice, first for a checksum
		if stored, err = e.bucket.Upload(ctx, c.Path, body, c.local.SHA256, e.state.PushID, c.Object); err != nil {
			return err
		}
	}
	e.noteCopied(c.Path, stored.SHA256, stored.Size)
	c.wrote(stored)
	return nil
}

func (e *executor) deleteInBucket(ctx context.Context, c *change, step plan.Step) error {
	if step == plan.DeleteObject && !e.options.DryRun {
		if err := e.bucket.Delete(ctx, c.Path, c.Object); err != nil {
			return err
		}
	}
	e.noteDeleted(c.Path, c.Object.SHA256)
	c.wrote(remote.Object{})
	return nil
}

func (c *change) wrote(o remote.Object) {
	c.Object, c.objectKnown, c.Written = o, true, true
	c.base = c.baseFor(plan.Push, o, c.local.Stamp)
}
