package cachesync

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
)

// change is one path that may need carrying over, with all that is known of it so far.
type change struct {
	remote.Update // the path, its entry and its object

	local worktree.Local
	// base follows the steps that are taken. It reaches the state when they are safe.
	base state.Base
	// unfinished says that the path is in the journal, with that intent.
	unfinished bool
	intent     state.Intent

	heldBack     bool // the local side must be neither sent nor replaced
	objectKnown  bool // Object was looked at or written; otherwise it is only what the base says
	lostRace     bool
	bypassTrash  bool
	bitChanged   bool // the user has changed the executable bit
	isInDatabase bool // it is an SQLite database, or one of its sidecars

	snapshot *worktree.Staged // if set, it is uploaded in place of the file
	progress fileProgress
}

func newChange(s *state.State, path string) *change {
	c := &change{base: s.Files[path]}
	c.intent, c.unfinished = s.Journal[path]
	c.Path, c.Shard = path, c.base.ShardOf(path)
	c.Object = remote.Object{SHA256: c.base.SHA256, Version: c.base.Version}
	return c
}

// facts returns the change as package plan takes it.
func (c *change) facts(goal plan.Goal, force bool, s *state.State) plan.Facts {
	f := plan.Facts{
		Goal: goal, Force: force, Unfinished: c.unfinished,
		Base: plan.Holding(c.base.SHA256), Local: plan.Holding(c.local.SHA256), Entry: c.entrySide(),
		// Where only the bit has changed there is no write that would check the object.
		CanWriteBlind: !c.lostRace && (!c.bitChanged || c.local.SHA256 != c.base.SHA256) &&
			c.base.AgreesWith(c.Entry) && (!c.base.Exists() || c.base.Version != ""),
	}
	if c.heldBack {
		f.Local = plan.Side{Kind: plan.Unreadable}
	}
	switch {
	case c.objectKnown && c.Object.Inherited:
		f.Object = plan.Side{Kind: plan.Inherited, SHA256: c.Object.SHA256}
	case c.objectKnown:
		f.Object, f.ObjectIsOurs = plan.Holding(c.Object.SHA256), c.objectIsOurs(s)
	}
	return f
}

func (c *change) entrySide() plan.Side {
	if !c.Entry.Exists() {
		return plan.Side{Kind: plan.Absent}
	}
	return plan.Side{Kind: plan.File, SHA256: c.Entry.SHA256}
}

// conflictKind goes by the object if that was looked at, and otherwise by the entry.
func (c *change) conflictKind(existsHere bool) ConflictKind {
	switch existsThere := (c.objectKnown && c.Object.Exists()) || (!c.objectKnown && c.Entry.Exists()); {
	case existsHere && !existsThere:
		return ConflictLocalEditedRemoteDeleted
	case existsThere && !existsHere:
		return ConflictLocalDeletedRemoteEdited
	}
	return ConflictBothEdited
}

// objectIsOurs reports whether the object, or its absence, is the work of an unfinished push.
func (c *change) objectIsOurs(s *state.State) bool {
	return c.unfinished && (s.IsOurPush(c.Object.PushID) || (c.intent.Delete && !c.Object.Exists()))
}

// baseFor returns the base that the path has once both sides hold an object.
func (c *change) baseFor(goal plan.Goal, o remote.Object, stamp string) state.Base {
	if !o.Exists() {
		return state.Base{}
	}
	base := state.Base{SHA256: o.SHA256, Stamp: stamp, Version: o.Version, AtRoot: c.base.AtRoot || o.Inherited, Executable: c.base.Executable, Ignored: c.base.Ignored}
	if goal == plan.Push { // its commit gives the entry a hash, and leaves it in its shard
		base.Shard = c.base.Shard
		return base
	}
	base.Entry, base.Shard = state.Identify(c.Entry), unusualShard(c.Path, c.Shard)
	base.Executable = c.Entry.Executable.Or(base.Executable)
	base.AtRoot = o.Inherited || (c.base.AtRoot && base.Entry == "") // swamp's move empties the root, and writes no hashes
	return base
}

// unusualShard returns an entry's shard if another writer put it where it does not belong.
func unusualShard(path, shard string) string {
	if shard == index.ShardOf(path) {
		return ""
	}
	return shard
}

func pathsOf(changes []*change) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, c := range changes {
			if !yield(c.Path) {
				return
			}
		}
	}
}

func sortByPath(changes []*change) {
	slices.SortFunc(changes, func(a, b *change) int { return strings.Compare(a.Path, b.Path) })
}

// split returns the changes that match, and the others.
func split(changes []*change, match func(*change) bool) (matching, others []*change) {
	for _, c := range changes {
		if match(c) {
			matching = append(matching, c)
		} else {
			others = append(others, c)
		}
	}
	return matching, others
}

// errInTheWay explains a file that is a folder on the other side, or the reverse. Force
// does not settle that, since it would delete files that the loser never saw.
func errInTheWay(other string) error {
	return fmt.Errorf("%q is in the way, and one name cannot be both a file and a folder: rename or remove one", other)
}
