package cachesync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// commit makes the index describe the objects.
func (r *run) commit(ctx context.Context, v *view, changes []*change) error {
	if v.kind() == legacyIndex {
		if err := r.withLock(ctx, func(ctx context.Context) error { return r.commitLegacy(ctx, v, changes) }); err != nil {
			return err
		}
		if v.kind() == legacyIndex {
			return nil
		}
		if err := r.complete(ctx, v, changes); err != nil { // a peer has sharded it meanwhile
			return err
		}
	}
	return r.commitSharded(ctx, v, changes)
}

// shardCommit is one shard's part in a commit.
type shardCommit struct {
	name    string
	changes []*change
	document
	before  controlplane.Version // the version that the changes were applied to
	written bool
}

func (r *run) commitSharded(ctx context.Context, v *view, changes []*change) error {
	byName := map[string]*shardCommit{}
	for _, c := range changes {
		if byName[c.shard] == nil {
			shard, read := v.shards[c.shard]
			if !read {
				shard.Document = index.NewDocument()
			}
			byName[c.shard] = &shardCommit{name: c.shard, document: shard}
		}
		byName[c.shard].changes = append(byName[c.shard].changes, c)
	}
	shards := slices.Collect(maps.Values(byName))
	if err := each(ctx, r.config.Concurrency, shards, r.commitShard); err != nil {
		return err
	}

	// Peers skip a pull while commitSeq stands, so the meta is written even if the
	// shards were right already: whoever wrote them may have died before the meta.
	news := slices.ContainsFunc(changes, func(c *change) bool { return c.journalled || c.there.sha256 == c.here.sha256 }) ||
		slices.ContainsFunc(shards, func(s *shardCommit) bool { return s.written || (len(s.Entries) > 0 && !v.meta.Partitions[s.name]) })
	if news {
		if err := r.commitMeta(ctx, v, shards); err != nil {
			return err
		}
	}
	r.settleCommitted(shards)
	return nil
}

func (r *run) commitShard(ctx context.Context, s *shardCommit) error {
	key := index.ShardKey(s.name)
	rereads := 0
	return untilUncontested(ctx, func(again bool) (err error) {
		if again {
			rereads++
			if s.document, err = r.readDocument(ctx, key); err != nil {
				return err
			}
		}
		s.before = s.version
		if changed, err := r.apply(ctx, s.Document, s.changes, rereads == 1); err != nil || !changed {
			return err
		}
		s.written = true
		s.version, err = r.writeBytes(ctx, key, s.Encode(), s.version) // an emptied shard too: it is never deleted
		return err
	})
}

// apply puts the changes into a document, and touches no other entry. If an entry
// is not the one seen before its object was written, a peer was there too, and only
// the object can tell who was last.
//
// With changedMeanwhile, the objects of missing entries are looked at too: during the
// uploads, a peer may have indexed and deleted one. Callers ask for that once, since it
// costs a request for each new file. What slips through later is an entry with no
// object, which a pull skips with a warning.
func (r *run) apply(ctx context.Context, d index.Document, changes []*change, changedMeanwhile bool) (changed bool, err error) {
	overtaken := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool {
		return d.Entries[c.path] == c.seen && (c.seen.Exists() || !changedMeanwhile)
	})
	err = each(ctx, r.config.Concurrency, overtaken, func(ctx context.Context, c *change) error {
		there, err := r.look(ctx, c.path, d.Entries[c.path])
		if err == nil {
			c.seen, c.there, c.wrote = d.Entries[c.path], there, false
		}
		return err
	})
	if err != nil {
		return false, err
	}
	for _, c := range changes {
		switch {
		case c.there.unusable && (c.here.sha256 != "" || c.base.SHA256 != "" || c.indexOnly):
			continue // nobody deleted it, so the entry stays
		case c.there.sha256 == "" && c.seen.Exists():
			delete(d.Entries, c.path)
		case c.there.sha256 != "" && (c.wrote || c.there.sha256 != c.seen.SHA256):
			d.Entries[c.path] = index.NewEntry(c.path, c.there.size, c.there.sha256, time.Now())
		default:
			continue
		}
		changed = true
	}
	return changed, nil
}

func (r *run) commitMeta(ctx context.Context, v *view, shards []*shardCommit) error {
	return untilUncontested(ctx, func(again bool) (err error) {
		if again {
			if v.meta, v.metaVersion, err = r.readMeta(ctx); err != nil {
				return err
			}
			if v.kind() != shardedIndex {
				return r.damaged(layout.Meta, errors.New("it has vanished, or gone back to version 1"))
			}
		}
		// An emptied shard is checked after the meta was read. In the other order, a
		// peer's commit in between would be unlisted, and its files deleted everywhere.
		for _, s := range shards {
			if len(s.Entries) > 0 {
				v.meta.Partitions[s.name] = true
			} else if v.meta.Partitions[s.name] {
				now, err := r.objects.Stat(ctx, r.base+index.ShardKey(s.name))
				if err != nil && !errors.Is(err, controlplane.ErrNotFound) {
					return err
				}
				if now.Version == s.version || now.Version == "" {
					delete(v.meta.Partitions, s.name)
				}
			}
		}
		v.meta.CommitSeq++
		_, err = r.writeBytes(ctx, layout.Meta, v.meta.Encode(), v.metaVersion)
		return err
	})
}

// settleCommitted spares the next pull the shards in which the only news is ours.
func (r *run) settleCommitted(shards []*shardCommit) {
	var populated map[string]bool
	for _, s := range shards {
		caughtUp := r.state.Shards[s.name] == s.before &&
			!slices.ContainsFunc(s.changes, func(c *change) bool { return c.there.sha256 != c.base.SHA256 })
		if caughtUp && s.before == "" { // new, unless a peer removed it with files that we still have
			if populated == nil {
				populated = map[string]bool{}
				for path, file := range r.state.Files {
					populated[file.shard(path)] = true
				}
			}
			caughtUp = !populated[s.name]
		}
		if !caughtUp {
			s.version = ""
		}
		r.state.settle(s.name, s.version)
	}
}

// untilUncontested repeats a read-change-write step until no peer gets in between.
// A write whose outcome is unknown is repeated too, since every step is idempotent.
func untilUncontested(ctx context.Context, step func(again bool) error) error {
	const most = 100
	pauses := pace.Backoff{First: 10 * time.Millisecond, Most: time.Second}
	unknowns := 0
	for n := 0; ; n++ {
		err := step(n > 0)
		if errors.Is(err, controlplane.ErrOutcomeUnknown) && unknowns == 0 {
			unknowns++
		} else if !errors.Is(err, controlplane.ErrConflict) {
			return err
		}
		if n == most {
			return fmt.Errorf("other writers kept changing the index: push again (%s)", err.Error())
		}
		if err := pace.Sleep(ctx, pauses.Delay(n)); err != nil {
			return err
		}
	}
}
