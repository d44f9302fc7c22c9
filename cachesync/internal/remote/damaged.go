package remote

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// Survey is the whole of an index that may be damaged.
type Survey struct {
	// News has every document that is part of the truth and could be read.
	News
	// Damage says what is wrong with each of the index's own keys.
	Damage map[string]error

	x *Index
	// unusable are the shards that are there and cannot be read.
	unusable map[string]bool
	// allLost says that the index may have lost any entry without a trace.
	allLost bool
}

// IsUnusable reports whether a shard is there and cannot be read, so that nothing is known of its paths.
func (s Survey) IsUnusable(shard string) bool { return s.unusable[shard] }

// IsLost reports whether a shard's entries are gone, so that a missing one is no deletion.
func (s Survey) IsLost(shard string) bool {
	return s.x.lostShards[shard] || (s.allLost && s.x.shards[shard].Version == "")
}

// OpenDamaged reads all of the index, and goes on where a part is missing or garbled. A commit
// to the index that it returns puts back the lost shards and the meta. It still refuses an
// index that is another one, or has gone back.
func (b *Bucket) OpenDamaged(ctx context.Context, last LastSeen) (*Index, Survey, error) {
	x := b.newIndex(last)
	x.lostShards = map[string]bool{}
	s := Survey{News: News{Documents: map[string]Document{}}, Damage: map[string]error{}, x: x, unusable: map[string]bool{}}
	err := parallel.Together(
		func() error { return b.checkFormat(ctx) },
		func() (err error) { x.head, err = b.readHead(ctx, last.Kind); return err },
		func() (err error) { x.listing, err = b.listIndexFolder(ctx); return err })
	if err != nil {
		return nil, s, err
	}
	if s.allLost = x.kind() == index.KindNone; s.allLost {
		if err := x.imagineMeta(ctx); err != nil {
			return nil, s, err
		}
		if last.Kind != index.KindNone || len(x.meta.Partitions) > 0 {
			s.Damage[layout.Meta] = errors.New("the index is missing")
		}
	}
	// An index that has lost its id gets a new one, and not the old one back. If it was really
	// wiped, the other directories must go on refusing it, or they would delete what this one lacks.
	if err := x.matchIDs(); err != nil && (len(x.ids) > 0 || !s.allLost) {
		return nil, s, err
	}
	if err := x.checkNotBehind(); err != nil {
		return nil, s, err
	}
	if x.kind() == index.KindLegacy {
		s.Documents[""] = x.legacy
		return x, s, nil
	}
	return x, s, s.readShards(ctx)
}

// imagineMeta stands in for a missing meta, with one that lists every shard that is left.
// Nothing is written until the commit, since swamp would take an empty index for deletions.
func (x *Index) imagineMeta(ctx context.Context) error {
	x.meta = index.NewMeta(index.Sharded)
	x.meta.CommitSeq = x.last.CommitSeq
	for key := range x.listing {
		name, isShard := strings.CutSuffix(strings.TrimPrefix(key, layout.IndexFolder), ".json")
		if isShard && index.CheckShard(name, x.bucket.prefixLen) == nil {
			x.meta.Partitions[name] = true
		}
	}
	if x.last.Kind != index.KindNone || len(x.listing) > 0 {
		return nil
	}
	return x.bucket.refuseReservedName(ctx)
}

func (s Survey) readShards(ctx context.Context) error {
	x := s.x
	var mu sync.Mutex
	return parallel.Each(ctx, x.bucket.config.Concurrency, slices.Collect(maps.Keys(x.meta.Partitions)), func(ctx context.Context, name string) error {
		key := index.ShardKey(name)
		shard, err := x.bucket.readDocument(ctx, key)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, sentinel.ErrNeedsRepair):
			s.unusable[name], s.Damage[key] = true, err
			return nil
		case err != nil:
			return err
		case shard.Version == "":
			x.lostShards[name], s.Damage[key] = true, errShardLost
		}
		x.shards[name], s.Documents[name] = shard, shard
		return nil
	})
}

// CommitRepairs is [Index.Commit] for an index from [Bucket.OpenDamaged].
func (x *Index) CommitRepairs(ctx context.Context, updates []*Update, pushIDs []string) error {
	for _, u := range updates {
		if x.metaVersion == "" && x.shards[u.Shard].Version == "" { // it may have gone with the meta
			x.lostShards[u.Shard] = true
		}
	}
	if _, err := x.Commit(ctx, updates, pushIDs); err != nil {
		return err
	}
	return x.ensureID(ctx)
}
