package observe

import (
	"context"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
)

func (o *Observation) lookAtObjects(ctx context.Context, changes []*plan.Change) error {
	return parallel.Each(ctx, o.Concurrency, changes, func(ctx context.Context, c *plan.Change) (stop error) {
		if err := o.Look(ctx, c); err != nil {
			c.ObjectErr, stop = o.classify(ctx, err)
		}
		return stop
	})
}

// classify returns the bucket's error either as that of one path, or as one that stops the call.
func (o *Observer) classify(ctx context.Context, err error) (ofPath, stop error) {
	trouble, err := o.Bucket.Classify(ctx, err)
	if trouble == remote.WholeSync {
		return nil, err
	}
	return err, nil
}

// Look finds out what a path's object is now. It is safe for concurrent use.
func (o *Observation) Look(ctx context.Context, c *plan.Change) error {
	isSurvey := o.Snapshot.Goal == plan.Verify || o.Snapshot.Goal == plan.Repair
	object, err := o.Bucket.ForFile(c.Entry.Size).Look(ctx, c.Path, c.Entry, func(found remote.Object) bool {
		mayBeOfAFailedUpload := c.Intent.Failed || (isSurvey && !c.ShardIsLost)
		return o.Checksum || (mayBeOfAFailedUpload && found.SHA256 != c.Entry.SHA256)
	})
	if err != nil {
		return err
	}
	object.Garbled = object.Garbled || hasWrongSize(c, object.SHA256, object.Size)
	c.Object = object
	c.ObjectKnown = true
	c.ObjectIsOurs = c.Unfinished && (o.State.IsOurPush(object.PushID) || (c.Intent.Delete && !object.Exists()))
	return nil
}

// hasWrongSize reports whether the directory knows the bytes with that hash, and by another size.
func hasWrongSize(c *plan.Change, sha256 string, size int64) bool {
	if c.Local.Exists() && c.Local.SHA256 == sha256 {
		return c.Local.Size != size
	}
	synced, known := worktree.SizeIn(c.Base.Stamp)
	return known && c.Base.SHA256 == sha256 && synced != size
}

// survey makes a change of each path that may be damaged. It reads the index before it lists the
// objects. A push writes them in the other order, so a file that is being added never seems to
// have lost its object.
func (o *Observation) survey(ctx context.Context) error {
	o.Log.DebugContext(ctx, "comparing the index with the objects")
	x, whole, err := o.Bucket.OpenDamaged(ctx, o.LastSeen())
	if err != nil {
		return err
	}
	listed, err := o.Bucket.ListFiles(ctx)
	if err != nil {
		return err
	}
	entries := entriesOf(whole.News)
	foreign, err := o.Bucket.ForeignFolders(ctx, maps.Keys(entries))
	if err != nil {
		return err
	}
	s := &o.Snapshot
	o.Index = x
	s.Survey.IndexDamage = whole.Damage
	all := slices.Concat(slices.Collect(maps.Keys(entries)), slices.Collect(maps.Keys(listed)), slices.Collect(o.State.Files.Paths()))
	slices.Sort(all)
	for _, path := range slices.Compact(all) {
		c := o.newChange(path)
		if c.Entry = entries[path].Entry; c.Entry.Exists() && x.Kind() == index.KindSharded {
			c.Shard = entries[path].shard
		}
		c.ShardIsLost = whole.IsLost(c.Shard)
		outOfReach := whole.IsUnusable(c.Shard) || foreign[paths.TopFolder(path)] || !remote.IsFile(path) || o.Bucket.CheckPath(path) != nil
		if !outOfReach && (o.Checksum || !isAsLastSynced(c, listed[path])) {
			s.Changes = append(s.Changes, c)
		}
		o.keepEarlierLook(c, listed[path])
	}
	return nil
}

func isAsLastSynced(c *plan.Change, listed controlplane.ObjectInfo) bool {
	return c.Base.Version != "" && c.Base.Version == listed.Version && c.Base.AgreesWith(c.Entry) &&
		listed.Size == c.Entry.Size && !hasWrongSize(c, c.Base.SHA256, listed.Size)
}

// keepEarlierLook spares a second survey the objects that have not changed since the first.
func (o *Observation) keepEarlierLook(c *plan.Change, listed controlplane.ObjectInfo) {
	if o.Snapshot.Survey.Earlier == nil {
		return
	}
	if before := o.Snapshot.Survey.Earlier.Change(c.Path); before != nil && before.ObjectKnown && before.Entry == c.Entry && before.Object.Version == listed.Version {
		c.Object = before.Object
		c.ObjectKnown = true
	}
}

func (o *Observation) surveyAgain(ctx context.Context) error {
	o.Log.InfoContext(ctx, "waiting, in case a push is under way", "for", o.RepairPause)
	if err := pace.Sleep(ctx, o.RepairPause); err != nil {
		return err
	}
	earlier := o.Snapshot
	o.Snapshot.Survey.Earlier = &earlier
	o.Snapshot.Changes = nil
	return o.survey(ctx)
}
