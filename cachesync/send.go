package cachesync

import (
	"context"
	"errors"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
)

var errMoveUnfinished = errors.New("it seems to have been moved to a path that could not be sent, so it stays in the bucket for now")

// send writes the objects and commits them. It uploads first and deletes last, except where
// a file becomes a folder or the reverse. A file that was moved is deleted only after a
// commit has its new name, so wherever the push stops, a pull finds it under one of the two.
func send(ctx context.Context, e *executor, x *remote.Index, o *outgoing) error {
	for _, c := range o.changes {
		c.Entry, c.progress = x.Entry(c.Target), e.meter.expect(c.local.Size)
	}
	deletions, uploads := split(o.changes, (*change).isDeletion)
	inTheWay, deletions := split(deletions, isInTheWayOf(uploads))
	moved, deletions := split(deletions, wasMovedTo(uploads, nil))

	e.meter.begin()
	if err := e.carryOutAll(ctx, inTheWay); err != nil {
		return err
	}
	holdClashes(e.report, x, inTheWay, uploads)
	uncommitted, err := uploadInStages(ctx, e, x, inTheWay, uploads)
	if err != nil {
		return err
	}
	holdUnfinishedMoves(ctx, e.session, o, uploads, slices.Concat(deletions, moved))
	deleting := ctx
	if !e.options.DryRun {
		deleting = x.ForDeletions(ctx, len(deletions)+len(moved))
	}
	if err := e.carryOutAll(deleting, deletions); err != nil {
		return err
	}
	if err := commit(ctx, e.session, x, slices.Concat(uncommitted, deletions)); err != nil || len(moved) == 0 {
		return err
	}

	for _, c := range moved {
		c.Entry = x.Entry(c.Target)
	}
	if err := e.carryOutAll(deleting, moved); err != nil {
		return err
	}
	return commit(ctx, e.session, x, moved)
}

// isInTheWayOf returns a test for a file that has the name of an upload's folder, or is
// in a folder that has an upload's name.
func isInTheWayOf(uploads []*change) func(*change) bool {
	files, folders := paths.Set{}, paths.FoldersOf(pathsOf(uploads))
	for _, c := range uploads {
		files[c.Path] = true
	}
	return func(c *change) bool { return folders[c.Path] || files.Covers(c.Path) }
}

// wasMovedTo returns a test for a deleted file that may live on as one of the uploads, or of
// the stranded files. Those may stay stranded for ever, so their names count only where their
// bytes are unknown.
func wasMovedTo(uploads, stranded []*change) func(*change) bool {
	destinations := plan.NewDestinations()
	for i, c := range slices.Concat(uploads, stranded) {
		destinations.AddBytes(c.local.SHA256, c.local.Size)
		if !c.base.Exists() && (i < len(uploads) || !c.local.Exists()) {
			destinations.AddName(c.Path)
		}
	}
	return func(c *change) bool { return destinations.MayHold(c.Path, c.base.SHA256) }
}

// holdUnfinishedMoves holds back each deletion that may take the bucket's last copy of a
// file that was only moved.
func holdUnfinishedMoves(ctx context.Context, s *session, o *outgoing, uploads, deletions []*change) {
	if len(deletions) == 0 {
		return
	}
	for _, c := range o.stranded {
		if !c.heldBack && !c.local.Exists() {
			c.local, _ = s.tree.Read(ctx, c.Path) // if it cannot be read, its name must do
		}
	}
	unsent, _ := split(uploads, func(c *change) bool { return c.local.SHA256 != c.base.SHA256 })
	stuck, _ := split(deletions, wasMovedTo(unsent, o.stranded))
	for _, c := range stuck {
		c.heldBack = true
		s.report.warn(c.Path, errMoveUnfinished)
	}
}

// holdClashes holds back each upload that a path in the index is in the way of. A bucket can
// hold both "f" and "f/y", and a directory cannot. Two pushes at the same moment can still
// both succeed; a pull then reports the pair.
func holdClashes(rep *report, x *remote.Index, deletions, uploads []*change) {
	added, _ := split(uploads, func(c *change) bool { return !c.Entry.Exists() && !c.heldBack })
	if len(added) == 0 {
		return
	}
	deleted := paths.Set{}
	for _, c := range deletions {
		deleted[c.Path] = c.objectKnown && !c.Object.Exists()
	}
	files, inside := paths.Set{}, map[string]string{}
	for path := range x.Paths() {
		if !deleted[path] {
			files[path] = true
			for folder := range paths.Parents(path) {
				inside[folder] = path
			}
		}
	}
	for _, c := range added {
		other := inside[c.Path]
		for folder := range paths.Parents(c.Path) {
			if files[folder] {
				other = folder
			}
		}
		if other != "" {
			c.heldBack = true
			rep.conflictBecause(c.Path, errInTheWay(other))
		}
	}
}

// commit makes the index describe the objects that are known, and then records their bases.
func commit(ctx context.Context, s *session, x *remote.Index, changes []*change) error {
	changes, _ = split(changes, func(c *change) bool { return c.objectKnown })
	if len(changes) == 0 || s.options.DryRun {
		return nil
	}
	updates := make([]*remote.Update, len(changes))
	for i, c := range changes {
		c.Deleted = c.isDeletion() && !c.base.Exists()
		c.MustAnnounce = c.unfinished || c.Object.SHA256 == c.local.SHA256
		c.Executable = c.bitToPush()
		updates[i] = &c.Update
	}
	s.log.DebugContext(ctx, "committing to the index", "paths", len(updates))
	shards, err := x.Commit(ctx, updates, s.state.PushIDs())
	if err != nil {
		return err
	}
	noteCommitted(s.state, shards, changes)
	for _, c := range changes {
		c.base.Executable = c.Executable.Or(c.base.Executable)
		s.state.SetBase(c.Path, c.base)
	}
	return nil
}

// noteCommitted spares the next pull the shards in which the only news is ours.
func noteCommitted(s *state.State, shards []remote.ShardCommit, changes []*change) {
	behind := map[string]bool{}
	for _, c := range changes {
		behind[c.Shard] = behind[c.Shard] || c.Object.SHA256 != c.base.SHA256
	}
	// A shard that was missing is new, unless a peer removed it with files that we still have.
	for _, shard := range shards {
		if behind[shard.Name] || s.Shards[shard.Name] != shard.Before || (shard.Before == "" && s.UsesShard(shard.Name)) {
			shard.After = ""
		}
		s.SetCaughtUp(shard.Name, shard.After)
	}
}
