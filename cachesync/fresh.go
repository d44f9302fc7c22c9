package cachesync

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// confirmEmpty makes sure that a namespace with no index holds nothing that an
// empty index would hide. It returns the head to go on with.
func (r *run) confirmEmpty(ctx context.Context, h head) (head, error) {
	found, err := r.findUnindexed(ctx)
	if err != nil || found == "" {
		return h, err
	}
	if h, err = r.readHead(ctx); err != nil || h.kind() != noIndex { // a peer may just have started
		return h, err
	}
	return h, fmt.Errorf("%s has no index but holds files or shards, such as %q, which an empty index would hide: restore the index, let swamp adopt the files, or use another namespace",
		r.locate(""), found)
}

// findUnindexed returns one file or shard of the namespace, if it has any.
func (r *run) findUnindexed(ctx context.Context) (string, error) {
	first := func(objects []controlplane.ObjectInfo) string {
		for _, object := range objects {
			path := object.Key[len(r.base):]
			if !neverSynced(path) || (strings.HasPrefix(path, layout.IndexFolder) && path != layout.Meta) {
				return path
			}
		}
		return ""
	}
	objects, tops, err := r.objects.ListFolder(ctx, r.base)
	if found := first(objects); err != nil || found != "" {
		return found, err
	}
	for _, top := range tops {
		name := top[len(r.base):]
		if name != layout.IndexFolder && neverSynced(name) {
			continue
		}
		if foreign, err := r.isNamespace(ctx, strings.TrimSuffix(name, "/")); err != nil {
			return "", err
		} else if foreign {
			continue
		}
		objects, err := r.objects.List(ctx, top)
		if found := first(objects); err != nil || found != "" {
			return found, err
		}
	}
	return "", nil
}

// refuseReserved keeps a new namespace from taking the name of one of swamp's
// folders. One that swamp has registered exists already, and may go on.
func (r *run) refuseReserved(ctx context.Context) error {
	if !layout.IsReserved(r.config.Namespace) {
		return nil
	}
	_, err := r.objects.Stat(ctx, r.base+layout.Registration)
	if errors.Is(err, controlplane.ErrNotFound) {
		return fmt.Errorf("%w: a new namespace cannot be named %q, since swamp uses that name for a folder and its migrations would carry it off",
			controlplane.ErrInvalidKey, r.config.Namespace)
	}
	return err
}

// startIndex gives a fresh namespace the sharded index. That must come before any
// upload, or swamp would find files without an index and publish a legacy one.
// created is false if a peer was first.
func (r *run) startIndex(ctx context.Context, h head) (started head, created bool, err error) {
	meta := index.NewMeta(index.Sharded)
	v, err := r.writeBytes(ctx, layout.Meta, meta.Encode(), h.metaVersion)
	if !errors.Is(err, controlplane.ErrConflict) {
		return head{meta: meta, metaVersion: v}, err == nil, err
	}
	if h, err = r.readHead(ctx); err == nil && h.kind() == noIndex {
		err = errors.New("another writer is starting this namespace's index: try again")
	}
	return h, false, err
}
