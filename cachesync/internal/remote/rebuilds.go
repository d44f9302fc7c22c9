package remote

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"slices"

	"github.com/bucketplane/bucketplane/internal/index"
)

// A repair gives each shard that it rebuilds a random id, which tells the other directories not
// to take that shard on trust. The id is in the shard, where the second release reads it. It is
// also in the name of an empty key, since swamp drops the field when it rewrites the shard.

// noteRebuild must come before the shard is written.
func (x *Index) noteRebuild(ctx context.Context, shard string, d Document) error {
	id := rand.Text()
	d.SetRebuildMark(id)
	key := index.RebuildKey(shard, id)
	_, err := x.bucket.writeBytes(ctx, key, nil, "")
	if err == nil {
		return nil
	}
	trouble, err := x.bucket.Classify(ctx, err)
	if trouble == WholeSync {
		return err
	}
	x.bucket.config.Warn(key, fmt.Errorf("it could not be written, so let every directory pull before swamp next pushes: %w", err))
	return nil
}

// Rebuilds returns the ids of the repairs that have rebuilt each of some shards, if any has.
func (x *Index) Rebuilds(shards iter.Seq[string]) map[string][]string {
	listed := map[string][]string{}
	for key := range x.listing {
		if prefix, id, ok := index.ParseRebuildKey(key); ok {
			listed[prefix] = append(listed[prefix], id)
		}
	}
	rebuilds := map[string][]string{}
	for shard := range shards {
		ids := slices.Clone(listed[index.RebuildKey(shard, "")])
		if id := x.shards[shard].RebuildMark(); id != "" {
			ids = append(ids, id)
		}
		if len(ids) > 0 {
			rebuilds[shard] = ids
		}
	}
	return rebuilds
}
