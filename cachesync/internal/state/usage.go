package state

import (
	"iter"
	"maps"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
)

// bookkeeping is what a state knows of itself and does not store. It spares a sync of a few
// files a pass over all the bases.
type bookkeeping struct {
	changed                     bool
	changedFiles, changedShards paths.Set
	// These count the bases in each folder and in each shard.
	inFolder, inShard map[string]int
	ignored           int
}

func (s *State) startBookkeeping() *State {
	s.bookkeeping = bookkeeping{changedFiles: paths.Set{}, changedShards: paths.Set{}, inFolder: map[string]int{}, inShard: map[string]int{}}
	for path, base := range s.Files {
		s.count(path, base, 1)
	}
	return s
}

func (b *bookkeeping) count(path string, base Base, step int) {
	if !base.Exists() {
		return
	}
	for folder := range paths.Parents(path) {
		setEntry(b.inFolder, folder, b.inFolder[folder]+step)
	}
	if base.Ignored {
		b.ignored += step
	}
	shard := base.ShardOf(path)
	setEntry(b.inShard, shard, b.inShard[shard]+step)
}

func (b *bookkeeping) markSaved() {
	b.changed, b.changedFiles, b.changedShards = false, paths.Set{}, paths.Set{}
}

// CountSynced returns how many files have a base, and are not ignored.
func (s *State) CountSynced() int { return len(s.Files) - s.ignored }

// Folders yields each folder that has a synced file in it, at any depth.
func (s *State) Folders() iter.Seq[string] { return maps.Keys(s.inFolder) }

// HasFolder reports whether a folder is one of [State.Folders].
func (s *State) HasFolder(folder string) bool { return s.inFolder[folder] > 0 }

// ShardsInUse yields each shard that had a synced file's entry.
func (s *State) ShardsInUse() iter.Seq[string] { return maps.Keys(s.inShard) }

// UsesShard reports whether a shard is one of [State.ShardsInUse].
func (s *State) UsesShard(shard string) bool { return s.inShard[shard] > 0 }

// setEntry sets a key of a map, or with the zero value deletes it.
func setEntry[V comparable](m map[string]V, key string, value V) {
	if value == *new(V) {
		delete(m, key)
	} else {
		m[key] = value
	}
}
