// Package observe reads the disk, the state and the index into the snapshots that package plan
// takes, and answers the questions of a plan. It changes nothing, but for a temporary file with
// which the disk is asked whether it keeps the executable bit.
package observe

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// Observer is the two sides and the state, for the length of one call.
type Observer struct {
	Root   disk.FS
	Tree   *worktree.Tree
	State  *state.State
	Bucket *remote.Bucket
	Watch  Watch
	// Memory is nil except in a watch.
	Memory *Memory
	Log    *slog.Logger

	Namespace   string
	Concurrency int
	// Patterns take precedence over those of the ignore file.
	Patterns []string
	// Checksum trusts neither a file's stamp, nor the hash in an object's metadata.
	Checksum bool
	// DryRun says that nothing will be downloaded.
	DryRun bool
	// RepairPause is how much later a survey is repeated.
	RepairPause time.Duration

	// Rules and Unmounted go into each snapshot. They are set once the state goes by them.
	Rules     plan.Rules
	Unmounted paths.Set
}

// Watch is what the syncs of a watch know from the time between them.
type Watch interface {
	// Scope returns the only paths that a scan under those rules must look at, or nil for all.
	Scope(rules ignore.Rules) paths.Set
	// Enter is told of each folder that a scan is about to list.
	Enter(folder string)
	// IsDeleting is given the synced files that a full scan has missed, and when that began. It
	// reports whether more may be about to go.
	IsDeleting(missing []string, began time.Time) bool
	// RulesToGoBy returns the rules to go by for a folder's ignore file, given what has been read.
	// isKept says that the file has vanished, and that its rules still hold.
	RulesToGoBy(folder string, read ignore.Rules, file FileState) (rules ignore.Rules, isKept bool)
}

// NoWatch is the [Watch] of a single call.
type NoWatch struct{}

// Scope implements [Watch].
func (NoWatch) Scope(ignore.Rules) paths.Set { return nil }

// Enter implements [Watch].
func (NoWatch) Enter(string) {}

// IsDeleting implements [Watch].
func (NoWatch) IsDeleting([]string, time.Time) bool { return false }

// RulesToGoBy implements [Watch].
func (NoWatch) RulesToGoBy(_ string, read ignore.Rules, _ FileState) (ignore.Rules, bool) {
	return read, false
}

// Observation is a snapshot, together with the index that it was read from.
type Observation struct {
	*Observer
	Snapshot plan.Snapshot
	// Index is nil until it has been opened.
	Index *remote.Index
	// News is what a pull or a restore has read of it.
	News remote.News
	// ScanBegan is when a scan of the whole directory began, if there was one.
	ScanBegan time.Time

	stamps map[string]string // of each regular file that a scan met
}

func (o *Observer) newObservation(r plan.Request) *Observation {
	return &Observation{Observer: o, Snapshot: plan.Snapshot{
		Request: r, Now: time.Now().Unix(), Bases: o.State.Files, Synced: o.State.Files.CountSynced(), Unmigrated: !o.State.Migrated && o.Namespace != "",
		Rules: o.Rules, Unmounted: o.Unmounted, PassedOver: map[string]bool{}, Databases: map[string]plan.Database{},
	}}
}

// Observe returns the first snapshot for a request, with the facts that cost little.
func (o *Observer) Observe(ctx context.Context, r plan.Request) (*Observation, error) {
	seen := o.newObservation(r)
	var err error
	switch r.Goal {
	case plan.Pull:
		err = seen.readNews(ctx)
	case plan.Push:
		err = seen.scan(ctx)
	case plan.Restore:
		err = seen.readAllEntries(ctx)
	case plan.RestoreFromTrash:
		err = seen.readTrash(ctx)
	case plan.Verify, plan.Repair:
		err = seen.survey(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range r.Selected {
		if name != "." && !o.State.Files.Of(name).Exists() && !o.State.Files.HasFolder(name) && o.Tree.StampOf(name) == "" {
			seen.Snapshot.Unknown = append(seen.Snapshot.Unknown, name)
		}
	}
	return seen, nil
}

// Answer adds to the snapshot the facts that a plan has asked for. What goes wrong with one path
// is such a fact. An error stops the call.
func (o *Observation) Answer(ctx context.Context, q plan.Question) error {
	if q.Topic == plan.AboutRules { // a push asks about a file that is no change
		return parallel.Each(ctx, 1, q.Paths, o.fetchRules)
	}
	changes := make([]*plan.Change, len(q.Paths))
	for i, path := range q.Paths {
		changes[i] = o.Snapshot.Change(path)
	}
	switch q.Topic {
	case plan.AboutFiles:
		return o.readFiles(ctx, changes)
	case plan.AboutEntries:
		return o.readEntriesFor(ctx, changes)
	case plan.AboutObjects:
		return o.lookAtObjects(ctx, changes)
	case plan.AboutLater:
		return o.surveyAgain(ctx)
	}
	return fmt.Errorf("the plan asks about %q, which cannot be observed", q.Topic)
}

// newChange returns a path as the state knows it.
func (o *Observer) newChange(path string) *plan.Change {
	c := &plan.Change{Path: path, Base: o.State.Files.Of(path)}
	c.Intent, c.Unfinished = o.State.Journal[path]
	c.Shard = c.Base.ShardOf(path)
	c.Object = remote.Object{SHA256: c.Base.SHA256, Version: c.Base.Version}
	return c
}

func (o *Observation) add(path string) *plan.Change {
	c := o.newChange(path)
	o.Snapshot.Changes = append(o.Snapshot.Changes, c)
	return c
}

func sortByPath(changes []*plan.Change) {
	slices.SortFunc(changes, func(a, b *plan.Change) int { return strings.Compare(a.Path, b.Path) })
}

// passesOver reports whether a path is reserved or ignored, and notes that for a status.
func (o *Observation) passesOver(path string, isFolder bool) bool {
	passed := plan.IsReserved(path, isFolder) || o.Rules.InForce.Ignores(path, isFolder)
	if passed && o.Snapshot.ForStatus {
		o.Snapshot.PassedOver[path] = isFolder
	}
	return passed
}

// LastSeen returns the index as the state knows it.
func (o *Observer) LastSeen() remote.LastSeen {
	s := o.State
	return remote.LastSeen{
		Kind: s.Index, CommitSeq: s.CommitSeq, IDs: s.IndexIDs,
		ConditionsHold: s.ConditionsHold, CaughtUp: s.Shards, EmptiedShards: s.EmptiedShards,
	}
}
