package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/internal/index"
)

// readNews finds how the index differs from the state. It reads all that a pull needs of it.
func (o *Observation) readNews(ctx context.Context) error {
	err := o.compareWithIndex(ctx)
	if err != nil && o.Memory != nil {
		o.Memory.index.ListNextTime()
	}
	return err
}

// IsRecalled reports whether a pull's snapshot rests on a listing that a watch remembers. That is
// enough only to tell that there is nothing to do.
func (o *Observation) IsRecalled() bool { return o.Index != nil && o.Index.IsRecalled() }

// ListAgain replaces a snapshot that was recalled.
func (o *Observation) ListAgain(ctx context.Context) error {
	o.Memory.index.ListNextTime()
	*o = *o.newObservation(o.Snapshot.Request)
	return o.readNews(ctx)
}

func (o *Observation) compareWithIndex(ctx context.Context) (err error) {
	o.Log.DebugContext(ctx, "reading the index")
	s := &o.Snapshot
	last := o.LastSeen()
	if s.ForStatus && o.Rules.InForce.ID != "" {
		last.CaughtUp = nil // so that the bucket's ignored files are seen too
	}
	if o.Memory != nil {
		last.Recollection = &o.Memory.index
	}
	o.Index, o.News, err = o.Bucket.ReadNews(ctx, last)
	if err != nil || o.Index.Kind() == index.KindNone {
		return err
	}
	entries := entriesOf(o.News)
	for path, entry := range entries {
		base := o.State.Files.Of(path)
		differs := base.HasNewsIn(entry.Entry) || base.Shard != plan.UnusualShard(path, entry.shard)
		// A synced path is a change even if it is ignored, since its shard may have been rebuilt.
		isIgnored := (differs || s.ForStatus) && o.passesOver(path, false)
		if differs && (base.Exists() || !isIgnored) {
			o.addEntry(path, entries)
		}
	}
	for path := range o.State.Files.InShards(func(shard string) bool { return !o.News.Unchanged[shard] }) {
		if !entries[path].Exists() && !paths.NeverSynced(path) {
			o.add(path).Found = o.Tree.StampOf(path)
		}
	}
	sortByPath(s.Changes)
	o.markResting()
	if err := o.confirmIndex(ctx); err != nil {
		return err
	}
	s.Index.Rebuilt = o.newRebuilds(o.changedShards())
	return nil
}

// changedShards returns those that were read, and those of synced files that are no longer listed.
func (o *Observation) changedShards() []string {
	shards := slices.AppendSeq(slices.Collect(maps.Keys(o.News.Documents)), o.State.Files.ShardsInUse())
	return slices.DeleteFunc(shards, func(shard string) bool { return o.News.Unchanged[shard] })
}

// newRebuilds returns the shards that tell of a repair which the state does not know.
func (o *Observation) newRebuilds(shards []string) map[string]string {
	rebuilt := map[string]string{}
	for shard, repairs := range o.Index.Rebuilds(slices.Values(shards)) {
		known := strings.Fields(o.State.Rebuilds[shard])
		if slices.ContainsFunc(repairs, func(id string) bool { return !slices.Contains(known, id) }) {
			slices.Sort(repairs)
			rebuilt[shard] = strings.Join(slices.Compact(repairs), " ")
		}
	}
	return rebuilt
}

// readAllEntries makes a change of each indexed path, for a restore to pick from.
func (o *Observation) readAllEntries(ctx context.Context) (err error) {
	last := o.LastSeen()
	last.CaughtUp = nil // so that every shard is read
	if o.Index, o.News, err = o.Bucket.ReadNews(ctx, last); err != nil || o.Index.Kind() == index.KindNone {
		return err
	}
	entries := entriesOf(o.News)
	for path := range entries {
		o.addEntry(path, entries)
	}
	sortByPath(o.Snapshot.Changes)
	o.lookForRestore(ctx)
	return o.confirmIndex(ctx)
}

// confirmIndex makes sure that the index is the directory's own before anything is taken from it,
// and finds which of the changes are in other namespaces.
func (o *Observation) confirmIndex(ctx context.Context) (err error) {
	s := &o.Snapshot
	s.Index.Kind = o.Index.Kind()
	// A folder that this directory has synced was no namespace then. Reading from it can do no
	// harm, so it is not asked about again.
	var doubtful []string
	for _, c := range s.Changes {
		if !c.IsResting() && !o.State.Files.HasFolder(paths.TopFolder(c.Path)) {
			doubtful = append(doubtful, c.Path)
		}
	}
	if s.Index.Foreign, err = o.Bucket.ForeignFolders(ctx, slices.Values(doubtful)); err != nil {
		return err
	}
	if len(s.Changes) == 0 && s.Index.Kind == o.State.Index {
		return nil
	}
	return o.Index.ConfirmIdentity(ctx, o.State.Files.IsEmpty())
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

func (o *Observation) addEntry(path string, entries map[string]indexed) {
	c := o.add(path)
	c.Entry = entries[path].Entry
	c.Shard = entries[path].shard
	if c.Unusable = o.Bucket.CheckPath(path); c.Unusable != nil {
		return
	}
	for folder := range paths.Parents(path) {
		if entries[folder].Exists() {
			c.Unusable = fmt.Errorf("the index has %q both as a file and as this one's folder", folder)
		}
	}
}

// readEntriesFor opens the index for a push, and reads what some changes need of it.
func (o *Observation) readEntriesFor(ctx context.Context, changes []*plan.Change) (err error) {
	o.Log.DebugContext(ctx, "sending changes", "paths", len(changes))
	s := &o.Snapshot
	// A folder that this directory has synced was no namespace then, and none can be started over
	// its files. In case another program has adopted it, it is asked about again before a deletion.
	var doubtful []string
	for _, c := range changes {
		if c.Found == "" || !o.State.Files.HasFolder(paths.TopFolder(c.Path)) {
			doubtful = append(doubtful, c.Path)
		}
	}
	o.Index, err = o.Bucket.OpenForPush(ctx, o.LastSeen(), o.TargetsOf(changes), func() (err error) {
		s.Index.Foreign, err = o.Bucket.ForeignFolders(ctx, slices.Values(doubtful))
		return err
	})
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(c *plan.Change) bool { return s.Index.Foreign[paths.TopFolder(c.Path)] })
	targets := o.TargetsOf(changes)
	if err := o.Index.ReadFor(ctx, targets); err != nil {
		return err
	}
	s.Index.Known = true
	s.Index.Kind = o.Index.Kind()
	// A new file needs the top shard anyway, for a file that has the name of its folder.
	s.Rules.Entry = o.entryOf(o.newChange(ignore.File))
	for _, c := range changes {
		c.Entry = o.entryOf(c)
		o.findMissingDatabase(ctx, c)
	}
	for _, database := range s.Databases {
		for _, file := range database.Files {
			file.Entry = o.entryOf(file)
		}
	}
	if slices.ContainsFunc(changes, func(c *plan.Change) bool { return c.Local.Exists() && !c.Entry.Exists() }) {
		s.Index.Paths = slices.Collect(o.Index.Paths())
	}
	return o.findRootCopies(ctx, changes)
}

func (o *Observation) entryOf(c *plan.Change) index.Entry {
	return o.Index.Entry(remote.Target{Path: c.Path, Shard: c.Shard})
}

// TargetsOf returns the changes as the index takes them for a push.
func (o *Observation) TargetsOf(changes []*plan.Change) []remote.Target {
	targets := make([]remote.Target, len(changes))
	for i, c := range changes {
		mayAdd := c.Local.Exists() && (!c.Base.Exists() || c.Unfinished || o.Snapshot.Force)
		targets[i] = remote.Target{Path: c.Path, Shard: c.Shard, MayAdd: mayAdd}
	}
	return targets
}

// findRootCopies also notes each in its base, so that a pull will know swamp's move from an edit.
func (o *Observation) findRootCopies(ctx context.Context, changes []*plan.Change) error {
	if o.Index.Kind() != index.KindLegacy {
		return nil
	}
	return parallel.Each(ctx, o.Concurrency, changes, func(ctx context.Context, c *plan.Change) error {
		atRoot, err := o.Bucket.HasMovableRootCopy(ctx, c.Path)
		if err != nil {
			_, stop := o.classify(ctx, err) // these credentials may reach only the namespace
			return stop
		}
		c.HasRootCopy = atRoot
		c.Base.AtRoot = atRoot
		return nil
	})
}
