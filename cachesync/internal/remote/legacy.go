package remote

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// legacy is the format whose truth is one document, which opening the index has read.
type legacy struct{ *Index }

func (x legacy) readNews(context.Context) (News, error) {
	return News{Documents: map[string]Document{"": x.legacy}}, nil
}

func (x legacy) readFor(context.Context, []Target) error { return nil }
func (x legacy) entry(t Target) index.Entry              { return x.legacy.Entries[t.Path] }
func (x legacy) loaded() []Document                      { return []Document{x.legacy} }

func (x legacy) commit(ctx context.Context, updates []*Update, pushIDs []string) ([]ShardCommit, error) {
	err := syncLock{x.bucket, pushIDs}.while(ctx, func(ctx context.Context) error {
		if err := x.commitLocked(ctx, updates); err != nil {
			return err
		}
		defer x.checkConditions(ctx)
		return x.ensureID(ctx)
	})
	if err != nil || x.kind() == index.KindLegacy {
		return nil, err
	}
	var targets []Target // a peer has sharded it meanwhile
	for _, u := range updates {
		targets = append(targets, u.Target)
	}
	if err := x.ReadFor(ctx, targets); err != nil {
		return nil, err
	}
	return x.Commit(ctx, updates, pushIDs)
}

// commitLocked writes the legacy index, then its advisory shards and meta. Its writes are
// conditional, in case the lock is lost. If the namespace has been sharded meanwhile it
// writes nothing, and the head says so.
func (x legacy) commitLocked(ctx context.Context, updates []*Update) error {
	b, beforeUploads := x.bucket, x.legacy.Version
	return untilUncontested(ctx, func(again bool) error {
		// The listing comes first: a shard that a peer's upgrade writes after the meta
		// was read then has a version that we do not know.
		versions, err := b.listIndexFolder(ctx)
		if err != nil {
			return err
		}
		if x.head, err = b.readHead(ctx, index.KindLegacy); err != nil || x.kind() == index.KindSharded {
			return err
		}
		if x.kind() == index.KindNone {
			return b.damaged(layout.LegacyIndex, errors.New("it has vanished"))
		}

		changed, err := b.apply(ctx, x.legacy.Document, updates, !again && x.legacy.Version != beforeUploads)
		if err != nil {
			return err
		}
		if changed {
			x.legacy.SetLastPulled(time.Now())
			if x.legacy.Version, err = b.writeBytes(ctx, layout.LegacyIndex, x.legacy.Encode(), x.legacy.Version); err != nil {
				return err
			}
		}
		return x.writeAdvisory(ctx, updates, versions)
	})
}

// writeAdvisory writes the touched shards, and any that was never written, so that
// the meta lists the whole index and nothing that is missing.
func (x legacy) writeAdvisory(ctx context.Context, updates []*Update, versions listing) error {
	b := x.bucket
	listed := map[string]bool{}
	due := map[string]index.Document{}
	for _, u := range updates {
		due[index.ShardOf(u.Path)] = index.NewDocument()
	}
	for path, entry := range x.legacy.Entries {
		name := index.ShardOf(path)
		if !listed[name] && index.CheckShard(name, b.prefixLen) != nil {
			continue
		}
		listed[name] = true
		if _, ok := due[name]; !ok && (!x.meta.Partitions[name] || versions[index.ShardKey(name)] == "") {
			due[name] = index.NewDocument()
		}
		if shard, ok := due[name]; ok {
			shard.Entries[path] = entry
		}
	}
	err := parallel.Each(ctx, b.config.Concurrency, slices.Collect(maps.Keys(due)), func(ctx context.Context, name string) error {
		_, err := b.writeBytes(ctx, index.ShardKey(name), due[name].Encode(), versions[index.ShardKey(name)])
		return err
	})
	if err != nil {
		return err
	}
	x.meta.Partitions = listed
	_, err = b.writeBytes(ctx, layout.Meta, x.meta.Encode(), x.metaVersion)
	return err
}
