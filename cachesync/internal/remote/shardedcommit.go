package remote

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// shardWrite is one shard on its way through a commit.
type shardWrite struct {
	ShardCommit
	updates  []*Update
	document Document
	written  bool
}

// commit writes the touched shards, and then the meta.
func (x sharded) commit(ctx context.Context, updates []*Update, _ []string) ([]ShardCommit, error) {
	byName := map[string]*shardWrite{}
	touch := func(name string) *shardWrite {
		if byName[name] == nil {
			document, read := x.shards[name]
			if !read {
				document.Document = index.NewDocument()
			}
			byName[name] = &shardWrite{ShardCommit: ShardCommit{Name: name}, document: document}
		}
		return byName[name]
	}
	for _, u := range updates {
		touch(u.Shard).updates = append(touch(u.Shard).updates, u)
	}
	for name := range x.lostShards {
		touch(name)
	}
	shards := slices.Collect(maps.Values(byName))
	err := parallel.Together(
		func() error { return parallel.Each(ctx, x.bucket.config.Concurrency, shards, x.commitShard) },
		func() error { x.checkConditions(ctx); return nil })
	if err != nil {
		return nil, err
	}

	announce := x.metaVersion == "" || len(x.lostShards) > 0 || slices.ContainsFunc(updates, func(u *Update) bool { return u.MustAnnounce })
	var done []ShardCommit
	for _, s := range shards {
		announce = announce || s.written || (len(s.document.Entries) > 0 && !x.meta.Partitions[s.Name])
		s.After, x.shards[s.Name] = s.document.Version, s.document
		done = append(done, s.ShardCommit)
	}
	if !announce {
		return done, nil
	}
	return done, x.commitMeta(ctx, shards)
}

func (x sharded) commitShard(ctx context.Context, s *shardWrite) error {
	key := index.ShardKey(s.Name)
	rereads := 0
	return untilUncontested(ctx, func(again bool) (err error) {
		if again {
			rereads++
			if s.document, err = x.bucket.readDocument(ctx, key); err != nil {
				return err
			}
		}
		s.Before = s.document.Version
		isLost := x.lostShards[s.Name] && s.Before == ""
		if changed, err := x.bucket.apply(ctx, s.document.Document, s.updates, rereads == 1); err != nil || (!changed && !isLost) {
			return err
		}
		if isLost {
			if err := x.noteRebuild(ctx, s.Name, s.document); err != nil {
				return err
			}
		}
		s.written = true
		s.document.Version, err = x.bucket.writeBytes(ctx, key, s.document.Encode(), s.Before) // an emptied shard too: it is never deleted
		return err
	})
}

func (x sharded) commitMeta(ctx context.Context, shards []*shardWrite) error {
	b := x.bucket
	return untilUncontested(ctx, func(again bool) (err error) {
		if again {
			if x.meta, x.metaVersion, err = b.readMeta(ctx); err != nil {
				return err
			}
			if x.kind() != index.KindSharded {
				return b.damaged(layout.Meta, errors.New("it has vanished, or gone back to version 1"))
			}
		}
		// An emptied shard is checked after the meta was read. In the other order, a
		// peer's commit in between would be unlisted, and its files deleted everywhere.
		for _, s := range shards {
			if len(s.document.Entries) > 0 || x.lostShards[s.Name] { // peers must see a rebuilt one's mark
				x.meta.Partitions[s.Name] = true
			} else if x.meta.Partitions[s.Name] {
				now, err := b.stat(ctx, b.folder+index.ShardKey(s.Name))
				if err != nil {
					return err
				}
				if now.Version == s.After || now.Version == "" {
					delete(x.meta.Partitions, s.Name)
				}
			}
		}
		x.meta.CommitSeq++
		x.metaVersion, err = b.writeBytes(ctx, layout.Meta, x.meta.Encode(), x.metaVersion)
		return err
	})
}
