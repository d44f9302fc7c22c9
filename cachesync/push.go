package cachesync

import (
	"context"
	"crypto/rand"
	"iter"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/migrate"
)

// change is a path that a push must deal with.
type change struct {
	path       string
	shard      string
	here       local
	base       synced // what both sides agree on; it reaches the state after the commit
	journalled bool   // an unfinished push may have written it
	pending
	indexOnly bool // the local side is not to be sent; only the entry may need mending

	seen   index.Entry // the entry from before the object was written or looked at
	there  object      // what the entry must describe
	unread bool        // there is not known, so the entry is left alone
	wrote  bool
	share  share
}

func (r *run) newChange(path string) *change {
	base := r.state.Files[path]
	p, journalled := r.state.Journal[path]
	return &change{path: path, shard: base.shard(path), base: base, journalled: journalled, pending: p}
}

func pathsOf(changes []*change) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, c := range changes {
			if !yield(c.path) {
				return
			}
		}
	}
}

// push keeps this order: check, migrate, journal, objects, shards, meta, state.
// Whatever step it stops at, the journal makes the next push go through the rest.
func (r *run) push(ctx context.Context) error {
	changes, err := r.localChanges(ctx)
	if err != nil {
		return err
	}
	if len(changes) == 0 && (r.state.Migrated || r.config.Namespace == "") {
		return r.save()
	}
	v, changes, err := r.prepare(ctx, changes)
	if err != nil {
		return err
	}
	if err := r.migrate(ctx); err != nil {
		return err
	}
	if len(changes) == 0 {
		return r.endJournal()
	}

	if err := r.journal(changes); err != nil {
		return err
	}
	if v.kind() == noIndex && !r.DryRun {
		if err := r.start(ctx, v, changes); err != nil {
			return err
		}
	}
	if err := r.send(ctx, v, changes); err != nil || r.DryRun {
		return err
	}
	unfinished := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return !c.unread || !c.journalled })
	changes = slices.DeleteFunc(changes, func(c *change) bool { return c.unread })
	if err := r.commit(ctx, v, changes); err != nil {
		return err
	}
	for _, c := range changes {
		r.state.record(c.path, c.base)
	}
	r.state.sawIndex(v.head)
	if len(unfinished) > 0 {
		return r.journal(unfinished)
	}
	return r.endJournal()
}

// view is the part of the index that a push needs, from before its first write.
type view struct {
	head
	shards map[string]document
}

// entry returns what the index said about a change.
func (v *view) entry(c *change) index.Entry {
	if v.kind() == legacyIndex {
		return v.legacy.Entries[c.path]
	}
	return v.shards[c.shard].Entries[c.path]
}

// prepare reads the index, and drops the changes that are in a namespace's folder.
func (r *run) prepare(ctx context.Context, changes []*change) (v *view, ours []*change, err error) {
	v = &view{shards: map[string]document{}}
	var foreign map[string]bool
	v.head, err = r.openIndex(ctx,
		func() (err error) { foreign, err = r.namespacesAmong(ctx, pathsOf(changes)); return err },
		func() (err error) {
			if r.state.Index == shardedIndex { // no need to wait for the meta to say so
				v.shards, err = r.readShards(ctx, r.shardsFor(changes, func(name string) bool { return r.state.Shards[name] != "" }), nil)
			}
			return err
		})
	if err != nil {
		return nil, nil, err
	}
	changes = slices.DeleteFunc(changes, func(c *change) bool {
		if foreign[topFolder(c.path)] {
			r.warn(c.path, errInNamespace)
		}
		return foreign[topFolder(c.path)]
	})
	if v.kind() == noIndex {
		return v, changes, r.refuseReserved(ctx)
	}
	return v, changes, r.complete(ctx, v, changes)
}

// complete reads the shards that the view still lacks. One that was missing and is
// listed is read again: a peer may have committed it between the two reads.
func (r *run) complete(ctx context.Context, v *view, changes []*change) error {
	if v.kind() != shardedIndex {
		return nil
	}
	listed := func(name string) bool { return v.meta.Partitions[name] }
	names := slices.Concat(r.shardsFor(changes, listed), r.shardsBelow(changes, v.meta.Partitions))
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		shard, read := v.shards[name]
		return read && (shard.version != "" || !v.meta.Partitions[name])
	})
	more, err := r.readShards(ctx, names, v.meta.Partitions)
	maps.Copy(v.shards, more)
	return err
}

// start creates the index of a fresh namespace, or joins the one that a peer just did.
func (r *run) start(ctx context.Context, v *view, changes []*change) (err error) {
	var created bool
	if v.head, created, err = r.startIndex(ctx, v.head); created || err != nil {
		return err
	}
	return r.complete(ctx, v, changes)
}

func (r *run) migrate(ctx context.Context) (err error) {
	if r.state.Migrated || r.config.Namespace == "" {
		return nil
	}
	o := migrate.Options{DryRun: r.DryRun, Concurrency: r.config.Concurrency}
	if r.result.Migration, err = migrate.RootToNamespace(ctx, r.datastore, r.config.Namespace, o); err == nil {
		r.state.Migrated, r.state.changed = true, true
	}
	return err
}

// journal stores what this push is about to write, beside what earlier ones meant to.
func (r *run) journal(changes []*change) error {
	r.state.Journal = make(map[string]pending, len(changes))
	for _, c := range changes {
		r.state.Journal[c.path] = pending{Delete: c.Delete || (!c.indexOnly && c.here.sha256 == "" && c.base.SHA256 != "")}
	}
	if r.state.PushID == "" {
		r.state.PushID = rand.Text()
	}
	r.state.changed = true
	return r.save()
}

func (r *run) endJournal() error {
	r.state.changed = r.state.changed || r.state.PushID != ""
	r.state.Journal, r.state.PushID = nil, ""
	return r.save()
}
