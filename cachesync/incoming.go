package cachesync

import (
	"context"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
)

// incoming is how the index differs from the state.
type incoming struct {
	index          *remote.Index
	news           remote.News
	gone, arrivals []*change
	rules          ignore.Rules // those that will hold after the pull
	early          *earlyFetch  // the caller stops it
}

func findIncoming(ctx context.Context, s *session) (_ *incoming, err error) {
	s.log.DebugContext(ctx, "reading the index")
	in := &incoming{early: newEarlyFetch(ctx, s)}
	in.index, in.news, err = s.bucket.ReadNews(ctx, s.lastSeen(), in.early.offer)
	in.early.startNoMore()
	if in.rules = s.rules; err == nil && in.index.Kind() != index.KindNone {
		err = in.compare(ctx, s)
	}
	if err != nil {
		in.early.stop()
		return nil, err
	}
	return in, nil
}

func (in *incoming) compare(ctx context.Context, s *session) (err error) {
	entries := entriesOf(in.news)
	distrustRebuiltShards(s, in.news, entries)
	in.gone = findVanished(s, in.news, entries)
	if in.arrivals, err = arrivalsFor(ctx, s, findChanged(s, entries), entries); err != nil {
		return err
	}
	all := slices.Concat(in.gone, in.arrivals)
	for _, c := range all {
		c.heldBack = c.heldBack || s.isLeftOut(c.Path)
	}
	failUnknownSelections(s, all)
	in.rules, err = guardIgnoredFiles(ctx, s, all)
	return err
}

// distrustRebuiltShards drops the bases that a shard no longer agrees with, if a repair has rebuilt
// that since the last pull. The repairing directory may have been behind this one, so a missing
// entry is then no deletion, and another one is a conflict.
func distrustRebuiltShards(s *session, news remote.News, entries map[string]indexed) {
	rebuilt := map[string]bool{}
	for name, shard := range news.Documents {
		if mark := shard.RebuildMark(); mark != "" && mark != s.state.Rebuilds[name] {
			rebuilt[name] = true
			s.state.SetRebuild(name, mark)
		}
	}
	if len(rebuilt) == 0 {
		return
	}
	for path, base := range s.state.Files {
		if rebuilt[base.ShardOf(path)] && !base.AgreesWith(entries[path].Entry) {
			s.state.Forget(path)
		}
	}
}

// indexed is an entry, and the shard that it was found in.
type indexed struct {
	index.Entry
	shard string // empty in a legacy index
}

// entriesOf returns the news by path. If two shards have one, its proper shard wins.
func entriesOf(news remote.News) map[string]indexed {
	entries := map[string]indexed{}
	for name, shard := range news.Documents {
		for path, entry := range shard.Entries {
			if _, twice := entries[path]; !paths.NeverSynced(path) && (!twice || name == index.ShardOf(path)) {
				entries[path] = indexed{entry, name}
			}
		}
	}
	return entries
}

// findVanished returns the synced files that no longer have an entry.
func findVanished(s *session, news remote.News, entries map[string]indexed) (gone []*change) {
	if !slices.ContainsFunc(slices.Collect(s.state.ShardsInUse()), func(shard string) bool { return !news.Unchanged[shard] }) {
		return nil
	}
	for path, base := range s.state.Files {
		if !entries[path].Exists() && !news.Unchanged[base.ShardOf(path)] && !s.rules.Ignores(path, false) {
			gone = append(gone, newChange(s.state, path))
		}
	}
	sortByPath(gone)
	return gone
}

// findChanged returns the paths whose entries are new or changed.
func findChanged(s *session, entries map[string]indexed) (changed []string) {
	for path, entry := range entries {
		base := s.state.Files[path]
		if s.skipsIgnored(path, false) {
			continue
		}
		if !base.HasNewsIn(entry.Entry) {
			base.Shard = unusualShard(path, entry.shard)
			s.state.SetBase(path, base)
			continue
		}
		// swamp's move of root data puts the root's old copy over ours, and writes an entry
		// with no hash. That is no edit of our file, so the two have no base in common.
		if base.AtRoot && base.Version != "" && entry.SHA256 == "" {
			s.state.Forget(path)
		}
		changed = append(changed, path)
	}
	return changed
}

// arrivalsFor returns a change for each of the paths, but for those in another namespace.
// It holds back those that cannot be files in the directory.
func arrivalsFor(ctx context.Context, s *session, wanted []string, entries map[string]indexed) (arrivals []*change, err error) {
	var foreign paths.Set
	if len(wanted) > 0 && s.config.Namespace == "" {
		// A folder that this cache has synced before was no namespace then. Reading from
		// it can do no harm, so it is not asked about again.
		unknown := slices.DeleteFunc(slices.Clone(wanted), func(path string) bool { return s.state.HasFolder(paths.TopFolder(path)) })
		if foreign, err = s.bucket.ForeignFolders(ctx, slices.Values(unknown)); err != nil {
			return nil, err
		}
	}
	for _, path := range wanted {
		if foreign[paths.TopFolder(path)] {
			s.warnOfSkipping(path, remote.ErrInNamespace)
			continue
		}
		c := newChange(s.state, path)
		c.Entry, c.Shard = entries[path].Entry, entries[path].shard
		if err := checkEntry(s.bucket, path, entries); err != nil {
			if len(path) > 4*layout.MaxKey { // it may be megabytes long
				path = text.Excerpt(path)
			}
			c.heldBack = true
			s.report.fail(path, err)
		}
		arrivals = append(arrivals, c)
	}
	sortByPath(arrivals)
	return arrivals, nil
}

func checkEntry(bucket *remote.Bucket, path string, entries map[string]indexed) error {
	if err := bucket.CheckPath(path); err != nil {
		return err
	}
	for folder := range paths.Parents(path) {
		if entries[folder].Exists() {
			return fmt.Errorf("the index has %q both as a file and as this one's folder", folder)
		}
	}
	return nil
}
