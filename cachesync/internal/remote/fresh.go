package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// confirmEmpty makes sure that a namespace with no index holds nothing that an
// empty index would hide.
func (x *Index) confirmEmpty(ctx context.Context) error {
	found, err := x.bucket.findUnindexed(ctx)
	if err != nil || found == "" {
		return err
	}
	if x.head, err = x.bucket.readHead(ctx, index.KindNone); err != nil || x.kind() != index.KindNone { // a peer may just have started
		return err
	}
	return sentinel.Mark(sentinel.ErrNeedsRepair, fmt.Errorf("%s has no index but holds files or shards, such as %q, which an empty index would hide: restore the index, run repair to index them, or use another namespace",
		x.bucket.url(""), found))
}

// findUnindexed returns one file or shard of the namespace, if it has any.
func (b *Bucket) findUnindexed(ctx context.Context) (found string, err error) {
	err = b.eachObject(ctx, func(path string, _ controlplane.ObjectInfo) bool {
		if IsFile(path) || (strings.HasPrefix(path, layout.IndexFolder) && path != layout.Meta) {
			found = path
		}
		return found == ""
	})
	return found, err
}

// refuseReservedName keeps a new namespace from taking the name of one of swamp's
// folders. One that swamp has registered exists already, and may go on.
func (b *Bucket) refuseReservedName(ctx context.Context) error {
	if !layout.IsReserved(b.config.Namespace) {
		return nil
	}
	info, err := b.stat(ctx, b.folder+layout.Registration)
	if err != nil || info.Version != "" {
		return err
	}
	return fmt.Errorf("%w: a new namespace cannot be named %q, since swamp uses that name for a folder and its migrations would carry it off",
		controlplane.ErrInvalidKey, b.config.Namespace)
}

// Establish makes sure that the namespace has an index, and that a sharded one has an id.
// That must come before any upload, or swamp would find files without an index and publish a
// legacy one. A legacy index gets its id in the commit, under the lock.
func (x *Index) Establish(ctx context.Context, targets []Target) error {
	if x.kind() == index.KindNone {
		if err := x.start(ctx, targets); err != nil {
			return err
		}
	}
	if x.kind() == index.KindLegacy {
		return nil
	}
	return x.ensureID(ctx)
}

// start gives a fresh namespace the sharded index, or joins the one that a peer just did.
func (x *Index) start(ctx context.Context, targets []Target) error {
	meta := index.NewMeta(index.Sharded)
	v, err := x.bucket.writeBytes(ctx, layout.Meta, meta.Encode(), x.metaVersion)
	if err == nil {
		x.head = head{meta: meta, metaVersion: v}
	}
	if !errors.Is(err, controlplane.ErrConflict) {
		return err
	}
	if x.head, err = x.bucket.readHead(ctx, index.KindNone); err != nil {
		return err
	}
	if x.kind() == index.KindNone {
		return sentinel.Mark(sentinel.ErrBusy, errors.New("another writer is starting this namespace's index: try again"))
	}
	return x.ReadFor(ctx, targets)
}
