package cachesync

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// commitLegacy writes a legacy index, then its advisory shards and meta. It runs
// under the sync lock, and its writes are conditional all the same, in case the
// lock is lost. If the namespace has been sharded meanwhile it writes nothing, and
// the view says so.
func (r *run) commitLegacy(ctx context.Context, v *view, changes []*change) error {
	beforeUploads := v.legacy.version
	return untilUncontested(ctx, func(again bool) error {
		// The listing comes first: a shard that a peer's upgrade writes after the meta
		// was read then has a version that we do not know.
		versions, err := r.shardVersions(ctx)
		if err != nil {
			return err
		}
		if v.head, err = r.readHead(ctx); err != nil || v.kind() == shardedIndex {
			return err
		}
		if v.kind() == noIndex {
			return r.damaged(layout.LegacyIndex, errors.New("it has vanished"))
		}

		changed, err := r.apply(ctx, v.legacy.Document, changes, !again && v.legacy.version != beforeUploads)
		if err != nil {
			return err
		}
		if changed {
			v.legacy.SetLastPulled(time.Now())
			if _, err := r.writeBytes(ctx, layout.LegacyIndex, v.legacy.Encode(), v.legacy.version); err != nil {
				return err
			}
		}
		return r.writeAdvisory(ctx, v.head, changes, versions)
	})
}

// writeAdvisory writes the touched shards, and any that was never written, so that
// the meta lists the whole index and nothing that is missing.
func (r *run) writeAdvisory(ctx context.Context, h head, changes []*change, versions map[string]controlplane.Version) error {
	listed := map[string]bool{}
	due := map[string]index.Document{}
	for _, c := range changes {
		due[index.ShardOf(c.path)] = index.NewDocument()
	}
	for path, entry := range h.legacy.Entries {
		name := index.ShardOf(path)
		if !listed[name] && index.CheckShard(name, r.baseLen) != nil {
			continue
		}
		listed[name] = true
		if _, ok := due[name]; !ok && (!h.meta.Partitions[name] || versions[index.ShardKey(name)] == "") {
			due[name] = index.NewDocument()
		}
		if shard, ok := due[name]; ok {
			shard.Entries[path] = entry
		}
	}
	err := each(ctx, r.config.Concurrency, slices.Collect(maps.Keys(due)), func(ctx context.Context, name string) error {
		_, err := r.writeBytes(ctx, index.ShardKey(name), due[name].Encode(), versions[index.ShardKey(name)])
		return err
	})
	if err != nil {
		return err
	}
	h.meta.Partitions = listed
	_, err = r.writeBytes(ctx, layout.Meta, h.meta.Encode(), h.metaVersion)
	return err
}
