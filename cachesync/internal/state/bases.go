package state

import (
	"encoding/json"
	"iter"
	"maps"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

// Bases has the base of each path. A large directory keeps most of them in a table that is seldom
// written, so that a sync of a few files stores only those. They are changed through the [State].
type Bases struct {
	table table
	// recent has the bases that differ from the table's. The zero value is one that was removed.
	recent map[string]Base

	// The counts spare a sync of a few files a pass over all the bases.
	total, ignored    int
	inFolder, inShard map[string]int
}

func newBases(t table, recent map[string]Base) *Bases {
	b := &Bases{table: t, recent: map[string]Base{}, inFolder: map[string]int{}, inShard: map[string]int{}}
	for _, group := range t.groups {
		path, base := group.rows[0].decode()
		b.count(path, base, len(group.rows))
	}
	for path, base := range recent {
		b.set(path, base)
	}
	return b
}

// MarshalJSON leaves out the table.
func (b *Bases) MarshalJSON() ([]byte, error) { return json.Marshal(b.recent) }

// UnmarshalJSON reads only the recent bases, which are of no use until they have their table.
func (b *Bases) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &b.recent) }

// Of returns a path's base, or the zero value.
func (b *Bases) Of(path string) Base {
	if base, isRecent := b.recent[path]; isRecent {
		return base
	}
	return b.table.find(path)
}

// All yields each path that has a base, in no order.
func (b *Bases) All() iter.Seq2[string, Base] {
	return b.InShards(func(string) bool { return true })
}

// InShards is [Bases.All] for the paths whose entries are in the wanted shards.
func (b *Bases) InShards(isWanted func(shard string) bool) iter.Seq2[string, Base] {
	return func(yield func(string, Base) bool) {
		for path, base := range b.recent {
			if base.Exists() && isWanted(base.ShardOf(path)) && !yield(path, base) {
				return
			}
		}
		for _, group := range b.table.groups {
			if !isWanted(group.shard) {
				continue
			}
			for _, row := range group.rows {
				path, base := row.decode()
				if _, isRecent := b.recent[path]; !isRecent && !yield(path, base) {
					return
				}
			}
		}
	}
}

// Paths yields each path that has a base, in no order.
func (b *Bases) Paths() iter.Seq[string] {
	return func(yield func(string) bool) {
		for path := range b.All() {
			if !yield(path) {
				return
			}
		}
	}
}

// set reports whether the base was another before.
func (b *Bases) set(path string, base Base) (changed bool) {
	before := b.Of(path)
	if before == base {
		return false
	}
	b.count(path, before, -1)
	b.count(path, base, 1)
	if base == b.table.find(path) {
		delete(b.recent, path)
	} else {
		b.recent[path] = base
	}
	return true
}

func (b *Bases) count(path string, base Base, step int) {
	if !base.Exists() {
		return
	}
	b.total += step
	if base.Ignored {
		b.ignored += step
	}
	for folder := range paths.Parents(path) {
		setEntry(b.inFolder, folder, b.inFolder[folder]+step)
	}
	shard := base.ShardOf(path)
	setEntry(b.inShard, shard, b.inShard[shard]+step)
}

// IsEmpty reports whether no path has a base.
func (b *Bases) IsEmpty() bool { return b.total == 0 }

// CountSynced returns how many files have a base, and are not ignored.
func (b *Bases) CountSynced() int { return b.total - b.ignored }

// Folders yields each folder that has a synced file in it, at any depth.
func (b *Bases) Folders() iter.Seq[string] { return maps.Keys(b.inFolder) }

// HasFolder reports whether a folder is one of [Bases.Folders].
func (b *Bases) HasFolder(folder string) bool { return b.inFolder[folder] > 0 }

// ShardsInUse yields each shard that had a synced file's entry.
func (b *Bases) ShardsInUse() iter.Seq[string] { return maps.Keys(b.inShard) }

// UsesShard reports whether a shard is one of [Bases.ShardsInUse].
func (b *Bases) UsesShard(shard string) bool { return b.inShard[shard] > 0 }

// setEntry sets a key of a map, or with the zero value deletes it.
func setEntry[V comparable](m map[string]V, key string, value V) {
	if value == *new(V) {
		delete(m, key)
	} else {
		m[key] = value
	}
}
