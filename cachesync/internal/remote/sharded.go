package remote

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/index"
)

var errShardLost = errors.New("it is listed in the meta, and missing")

// sharded is the format whose truth is the shards that the meta lists.
type sharded struct{ *Index }

// readNews goes by the shards' versions, and not by commitSeq, which a pusher that died
// never advanced.
func (x sharded) readNews(ctx context.Context) (News, error) {
	news := News{Documents: x.shards, Unchanged: map[string]bool{}}
	if x.kind() == index.KindNone {
		return news, nil
	}
	var changed []string
	for name := range x.meta.Partitions {
		if v := x.last.CaughtUp[name]; v != "" && v == x.listing[index.ShardKey(name)] {
			news.Unchanged[name] = true
		} else if !x.recallShard(name) {
			changed = append(changed, name)
		}
	}
	return news, x.read(ctx, changed, x.meta.Partitions)
}

// readFor reads a shard again if it was missing and is listed: a peer may have committed
// it between the two reads.
func (x sharded) readFor(ctx context.Context, targets []Target) error {
	listed := x.meta.Partitions
	names := slices.Concat(shardsFor(targets, func(name string) bool { return listed[name] }), shardsBelow(targets, listed))
	slices.Sort(names)
	return x.read(ctx, slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		shard, read := x.shards[name]
		return read && (shard.Version != "" || !listed[name])
	}), listed)
}

// read reads shards side by side. Those that are listed must exist.
func (x sharded) read(ctx context.Context, names []string, listed map[string]bool) error {
	var mu sync.Mutex
	return parallel.Each(ctx, x.bucket.config.Concurrency, names, func(ctx context.Context, name string) error {
		shard, err := x.bucket.readDocument(ctx, index.ShardKey(name))
		if err == nil && shard.Version == "" && listed[name] {
			err = x.bucket.damaged(index.ShardKey(name), errShardLost)
		}
		mu.Lock()
		defer mu.Unlock()
		x.shards[name] = shard
		return err
	})
}

func (x sharded) entry(t Target) index.Entry { return x.shards[t.Shard].Entries[t.Path] }

func (x sharded) loaded() (documents []Document) {
	for name, shard := range x.shards {
		if x.meta.Partitions[name] {
			documents = append(documents, shard)
		}
	}
	return documents
}

// shardsFor returns the targets' own shards, and those that exist and would index a file
// with the name of one of an added file's folders.
func shardsFor(targets []Target, exists func(shard string) bool) []string {
	names := map[string]bool{}
	for _, t := range targets {
		names[t.Shard] = true
		for folder := range paths.Parents(t.Path) {
			if shard := index.ShardOf(folder); t.MayAdd && exists(shard) {
				names[shard] = true
			}
		}
	}
	return slices.Collect(maps.Keys(names))
}

// shardsBelow returns the listed shards that are named after an added file, and so
// may index a folder of that name.
func shardsBelow(targets []Target, listed map[string]bool) (names []string) {
	added := map[string]bool{}
	for _, t := range targets {
		if t.MayAdd {
			added[strings.ReplaceAll(t.Path, "/", "--")] = true
		}
	}
	for name := range listed {
		for folder := range paths.Steps(strings.ReplaceAll(name, "--", "/")) {
			if added[strings.ReplaceAll(folder, "/", "--")] {
				names = append(names, name)
			}
		}
	}
	return names
}
