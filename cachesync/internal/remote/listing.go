package remote

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// A pull learns which shards have changed from a listing of the index's folder. This file keeps
// that cheap: for a folder that is full of emptied shards, and for a watch that asks all day.

// listing has the version of each key in the index's folder.
type listing map[string]controlplane.Version

func (b *Bucket) listIndexFolder(ctx context.Context) (listing, error) {
	return b.list(ctx, layout.IndexFolder)
}

func (b *Bucket) list(ctx context.Context, prefix string) (listing, error) {
	objects, err := b.objects.List(ctx, b.folder+prefix)
	versions := make(listing, len(objects))
	for _, info := range objects {
		versions[info.Key[len(b.folder):]] = info.Version
	}
	return versions, err
}

// An emptied shard is never deleted, so a folder gathers one for each that has come and gone. A
// pull lists so many of them at most, and so many more for each shard that is in use. Asking for one of
// those by name costs as much as listing eighty.
const (
	fewEmptiedShards    = 100
	emptiedForEachInUse = 50
)

func (last LastSeen) isCrowded() bool {
	return last.EmptiedShards > fewEmptiedShards+emptiedForEachInUse*len(last.CaughtUp)
}

// EmptiedShards returns about how many there are in the index's folder, or zero if they are few.
func (x *Index) EmptiedShards() int {
	if x.listing == nil || x.isCrowded {
		return x.last.EmptiedShards
	}
	if emptied := len(x.listing) - len(x.meta.Partitions); emptied > fewEmptiedShards {
		return emptied
	}
	return 0
}

// listForPull may leave out the shards that the directory has not caught up with, which a pull
// then reads.
func (x *Index) listForPull(ctx context.Context) (listing, error) {
	b := x.bucket
	if !x.isCrowded {
		return b.listIndexFolder(ctx)
	}
	var ids, rebuilds listing
	var mu sync.Mutex
	found := listing{}
	lookAtShard := func(ctx context.Context, shard string) error {
		info, err := b.stat(ctx, b.folder+index.ShardKey(shard))
		mu.Lock()
		defer mu.Unlock()
		found[index.ShardKey(shard)] = info.Version
		return err
	}
	err := parallel.Together(
		func() (err error) { ids, err = b.list(ctx, index.IDPrefix); return err },
		func() (err error) { rebuilds, err = b.list(ctx, index.RebuildPrefix); return err },
		func() error {
			return parallel.Each(ctx, b.config.Concurrency, slices.Collect(maps.Keys(x.last.CaughtUp)), lookAtShard)
		})
	maps.Copy(found, ids)
	maps.Copy(found, rebuilds)
	return found, err
}

// listingLasts is how long a watch goes by a listing while the meta stays as it is. Only a push that
// died before its last write changes a shard and not the meta.
const listingLasts = 30 * time.Second

// Recollection is what a watch remembers of the index between its pulls. A listing costs as much as
// twelve reads. The zero value remembers nothing.
type Recollection struct {
	// listing was begun at listedAt, after the meta had been read at metaVersion.
	listing     listing
	listedAt    time.Time
	metaVersion controlplane.Version
	// shards are those that the last pull needed. One with a conflict is needed by every pull.
	shards map[string]Document
}

// ListNextTime has the next pull list the index's folder, whatever the meta says.
func (r *Recollection) ListNextTime() { r.listedAt = time.Time{} }

// IsRecalled reports whether the index was not listed, but taken to be as a watch last found it.
// Nothing may be carried over on the strength of that.
func (x *Index) IsRecalled() bool { return x.isRecalled }

// recallOr takes the listing from a watch's recollection if that still holds, and otherwise calls
// list. The head must have been read before: a listing from before a peer's commit would otherwise
// be remembered together with the meta from after it.
func (x *Index) recallOr(list func() error) error {
	r := x.last.Recollection
	if r == nil {
		return list()
	}
	x.isRecalled = time.Since(r.listedAt) < listingLasts && r.metaVersion == x.metaVersion
	if x.isRecalled {
		x.listing = r.listing
		return nil
	}
	r.listedAt = time.Now()
	r.metaVersion = x.metaVersion
	err := list()
	r.listing = x.listing
	return err
}

// recallShard takes a shard from a watch's recollection, if it is listed as it was then.
func (x *Index) recallShard(name string) bool {
	if x.last.Recollection == nil || x.last.Kind != index.KindSharded {
		return false
	}
	shard := x.last.Recollection.shards[name]
	isCurrent := shard.Version != "" && shard.Version == x.listing[index.ShardKey(name)]
	if isCurrent {
		x.shards[name] = shard
	}
	return isCurrent
}
