package cachesync

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
)

// incoming is a path whose entry is not what it was at the last sync.
type incoming struct {
	path  string
	entry index.Entry // zero if it is gone
	shard string      // empty in a legacy namespace
	base  synced
	share share
	done  bool // nothing is left to pull for it
}

// pull reads all of the index that it needs before it touches a file.
func (r *run) pull(ctx context.Context) error {
	h, shards, err := r.readChangedShards(ctx)
	if err != nil || h.kind() == noIndex {
		return err
	}
	entries := r.gather(shards)
	gone := r.vanished(h, shards, entries)
	fresh, err := r.arrivals(ctx, entries)
	if err != nil {
		return err
	}

	if r.state.Index == noIndex { // the log of a first pull needs a state to belong to
		r.state.sawIndex(h)
		if err := r.save(); err != nil {
			return err
		}
	}

	var bytes int64
	for _, in := range fresh {
		bytes += in.entry.Size
	}
	r.gauge.begin(len(gone)+len(fresh), bytes)
	err = r.applyIncoming(ctx, gone, fresh, entries)

	r.state.sawIndex(h)
	r.settleShards(h, shards, slices.Concat(gone, fresh))
	r.state.changed = r.state.changed || r.tree.log != nil
	return errors.Join(err, r.save()) // what was done before a failure counts too
}

// readChangedShards returns the shards that may hold news. Their versions decide
// that, and not commitSeq, which a pusher that died never advanced. A legacy index
// is returned as one shard with no name.
func (r *run) readChangedShards(ctx context.Context) (head, map[string]document, error) {
	var versions map[string]controlplane.Version
	h, err := r.openIndex(ctx, func() (err error) {
		if r.state.Index == shardedIndex {
			versions, err = r.shardVersions(ctx)
		}
		return err
	})
	if err != nil || h.kind() != shardedIndex {
		return h, map[string]document{"": h.legacy}, err
	}
	var changed []string
	for name := range h.meta.Partitions {
		if settled := r.state.Shards[name]; settled == "" || settled != versions[index.ShardKey(name)] {
			changed = append(changed, name)
		}
	}
	shards, err := r.readShards(ctx, changed, h.meta.Partitions)
	return h, shards, err
}

// gather returns the shards' entries by path. If two have one, its proper shard wins.
func (r *run) gather(shards map[string]document) map[string]*incoming {
	entries := map[string]*incoming{}
	for name, shard := range shards {
		for path, entry := range shard.Entries {
			if !neverSynced(path) && (entries[path] == nil || name == index.ShardOf(path)) {
				entries[path] = &incoming{path: path, entry: entry, shard: name, base: r.state.Files[path]}
			}
		}
	}
	return entries
}

// vanished returns the synced files that no longer have an entry.
func (r *run) vanished(h head, shards map[string]document, entries map[string]*incoming) (gone []*incoming) {
	for path, base := range r.state.Files {
		shard := base.shard(path)
		_, read := shards[shard]
		unchanged := h.kind() == shardedIndex && h.meta.Partitions[shard] && !read
		if !unchanged && entries[path] == nil {
			gone = append(gone, &incoming{path: path, shard: shard, base: base})
		}
	}
	return gone
}

// arrivals returns the entries that are new or changed, sorted by path.
func (r *run) arrivals(ctx context.Context, entries map[string]*incoming) ([]*incoming, error) {
	var fresh []*incoming
	for _, in := range entries {
		if in.base.agreesWith(in.entry) {
			in.base.Shard = in.strayShard()
			r.state.record(in.path, in.base)
		} else {
			fresh = append(fresh, in)
		}
	}
	slices.SortFunc(fresh, func(a, b *incoming) int { return strings.Compare(a.path, b.path) })
	if len(fresh) == 0 || r.config.Namespace != "" {
		return fresh, nil
	}

	// A folder that this cache has synced before was no namespace then. Reading from
	// it can do no harm, so it is not asked about again.
	known := foldersOf(maps.Keys(r.state.Files))
	foreign, err := r.namespacesAmong(ctx, func(yield func(string) bool) {
		for _, in := range fresh {
			if !known[topFolder(in.path)] && !yield(in.path) {
				return
			}
		}
	})
	return slices.DeleteFunc(fresh, func(in *incoming) bool {
		if foreign[topFolder(in.path)] {
			r.warn(in.path, errInNamespace)
		}
		return foreign[topFolder(in.path)]
	}), err
}

// strayShard returns the entry's shard if another writer put it in an unusual one.
func (in *incoming) strayShard() string {
	if in.shard == index.ShardOf(in.path) {
		return ""
	}
	return in.shard
}

// applyIncoming deletes first, so that a file can become a folder and the reverse.
func (r *run) applyIncoming(ctx context.Context, gone, fresh []*incoming, entries map[string]*incoming) error {
	err := each(ctx, r.config.Concurrency, gone, func(ctx context.Context, in *incoming) error {
		defer r.gauge.advance(1, 0)
		return r.pullDeletion(ctx, in)
	})
	if err != nil {
		return err
	}
	deleted := map[string]bool{}
	for _, path := range r.result.Deleted {
		deleted[path] = true
	}
	// There are more workers than slots, so that the wire is busy while files are flushed.
	return each(ctx, 2*min(r.config.Concurrency, len(fresh)), fresh, func(ctx context.Context, in *incoming) error {
		in.share = share{&r.gauge, in.entry.Size}
		defer in.share.done()
		if err := r.checkEntry(in.path, entries); err != nil {
			r.fail(in.path, err)
			return nil
		}
		return r.pullFile(ctx, in, deleted)
	})
}

func (r *run) settleShards(h head, shards map[string]document, all []*incoming) {
	if h.kind() != shardedIndex {
		return
	}
	for name := range r.state.Shards {
		if !h.meta.Partitions[name] {
			r.state.settle(name, "")
		}
	}
	unfinished := map[string]bool{}
	for _, in := range all {
		unfinished[in.shard] = unfinished[in.shard] || !in.done
	}
	for name, shard := range shards {
		if unfinished[name] {
			shard.version = ""
		}
		r.state.settle(name, shard.version)
	}
}
