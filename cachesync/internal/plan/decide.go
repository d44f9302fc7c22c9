package plan

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
)

// These rules give each path its action, by itself, in either direction.

// The warnings for a path that a push has got halfway with, or that is damaged.
var (
	ErrNoObject = sentinel.Mark(sentinel.ErrNeedsRepair, errors.New("it has an index entry and no object, as after a push that did not finish; skipped. Unless such a push explains it, run repair in a directory that has the file"))
	errNoEntry  = sentinel.Mark(sentinel.ErrNeedsRepair, errors.New("its index entry is gone but its object is not, as after a push that did not finish; kept. Unless such a push explains it, run repair"))
)

func comparePath(s *Step, path string) int { return strings.Compare(s.Path, path) }

func askForFiles(d *draft) {
	d.ask(AboutFiles, func(s *Step) bool { return !s.Held && !s.LocalKnown })
}

// holdUnreadableFiles leaves a name that the disk folds to [holdFoldedArrivals], unless that is
// synced. The file that it leads to belongs to another path, which may be about to go.
func holdUnreadableFiles(d *draft) {
	for s := range d.free() {
		switch {
		case s.LocalErr == nil:
			continue
		case errors.Is(s.LocalErr, worktree.ErrFolded) && (!s.Base.Exists() || !s.Entry.Exists()):
			continue
		case errors.Is(s.LocalErr, fs.ErrNotExist) && d.Goal == Push: // it has vanished since the scan, which the next push sees
			s.HoldBack()
		case errors.Is(s.LocalErr, content.ErrChanged) && d.Goal == Push && d.isInDatabase(s):
			d.hold(s, Failure, ErrDatabaseChanging)
		case errors.Is(s.LocalErr, content.ErrChanged) && (d.Goal == Pull || d.Goal == Restore):
			d.hold(s, s.ConflictKind(true), nil)
		default:
			d.hold(s, Failure, s.LocalErr)
		}
		s.isStranded = true
	}
}

func askForObjects(d *draft) {
	d.ask(AboutObjects, func(s *Step) bool { return s.ObjectErr == nil && !s.IsResting() && Next(d.plan.facts(s)) == Look })
}

func decideEach(d *draft) {
	for _, s := range d.steps {
		if s.IsResting() {
			continue
		}
		if s.ObjectErr != nil {
			d.hold(s, Failure, s.ObjectErr)
		} else if hold := d.plan.decide(s); hold.Kind != "" {
			d.hold(s, hold.Kind, hold.Why)
		}
	}
}

// Reconsider decides a step again, after its conditional write has failed and its object has been
// looked at. The step must have a change of its own. If the hold has a kind, the step is held back.
func (p *Plan) Reconsider(s *Step) Hold {
	hold := Hold{s.Path, Warning, errors.New("its object changed during the repair, and was left alone")}
	if p.Goal != Repair {
		hold = p.decide(s)
	}
	if hold.Kind != "" {
		s.HoldBack()
	}
	return hold
}

func (p *Plan) decide(s *Step) Hold {
	if p.Goal == Push && s.ObjectIsOurs && !s.Object.Garbled { // the journal is about to end, so the base must take this over
		s.Amend().Base = s.BaseFor(p.Goal, s.Object, "")
	}
	s.Action = Next(p.facts(s))
	switch s.Action {
	case Conflict:
		return Hold{s.Path, s.ConflictKind(s.Local.Exists()), nil}
	case SkipNoObject:
		return Hold{s.Path, Warning, ErrNoObject}
	case SkipNoEntry:
		return Hold{s.Path, Warning, errNoEntry}
	}
	s.CarriesBit = !s.hasEffect() && p.CarriesBitAlone(s)
	return Hold{}
}

// facts returns a step as [Next] takes it.
func (p *Plan) facts(s *Step) Facts {
	// Where only the bit has changed there is no write that would check the object.
	hasNewBytes := s.Local.SHA256 != s.Base.SHA256
	hasCondition := !s.Base.Exists() || s.Base.Version != ""
	f := Facts{
		Goal: p.Goal, Force: p.Force, Unfinished: s.Unfinished,
		Base: Holding(s.Base.SHA256), Local: Holding(s.Local.SHA256), Entry: s.entrySide(),
		CanWriteBlind: hasNewBytes && hasCondition && s.Base.AgreesWith(s.Entry),
	}
	if s.Held {
		f.Local = Side{Kind: Unreadable}
	}
	switch {
	case s.ObjectKnown && s.Object.Inherited:
		f.Object = Side{Inherited, s.Object.SHA256}
	case s.ObjectKnown:
		f.Object = Holding(s.Object.SHA256)
		f.ObjectIsOurs = s.ObjectIsOurs
		f.ObjectIsGarbled = s.Object.Garbled
	}
	return f
}

func (c *Change) entrySide() Side {
	if !c.Entry.Exists() {
		return Side{Kind: Absent}
	}
	return Side{File, c.Entry.SHA256}
}

// ConflictKind goes by the object if that was looked at, and otherwise by the entry.
func (c *Change) ConflictKind(existsHere bool) HoldKind {
	existsThere := c.Entry.Exists()
	if c.ObjectKnown {
		existsThere = c.Object.Exists()
	}
	switch {
	case existsHere && !existsThere:
		return LocalEditedRemoteDeleted
	case existsThere && !existsHere:
		return LocalDeletedRemoteEdited
	}
	return BothEdited
}

// BaseFor returns the base that the path has once both sides hold an object.
func (s *Step) BaseFor(goal Goal, o remote.Object, stamp string) state.Base {
	if !o.Exists() {
		return state.Base{}
	}
	base := s.Base
	if base.SHA256 != o.SHA256 {
		base.CopiedAt = s.CopiedAt
	}
	base.SHA256 = o.SHA256
	base.Version = o.Version
	base.Stamp = stamp
	if goal == Push { // its commit gives the entry a hash, and leaves it in its shard
		base.Entry = ""
		base.AtRoot = o.Inherited || base.AtRoot
		return base
	}
	base.Entry = state.Identify(s.Entry)
	base.Shard = UnusualShard(s.Path, s.Shard)
	base.Executable = s.Entry.Executable.Or(base.Executable)
	base.AtRoot = o.Inherited || (base.AtRoot && base.Entry == "") // swamp's move empties the root, and writes no hashes
	return base
}

// AgreedBase returns the base that an [Agree] step gives its path.
func (s *Step) AgreedBase(goal Goal) state.Base {
	object := s.Object
	if !s.ObjectKnown && object.SHA256 != s.Local.SHA256 { // the entry has vouched for it
		object = remote.Object{SHA256: s.Local.SHA256}
	}
	return s.BaseFor(goal, object, s.Local.Stamp)
}

// SkippedBase returns the base that a pull's [Skip] gives its path, whose bit it has carried over.
func (s *Step) SkippedBase() state.Base {
	base := s.Base
	base.Executable = s.Entry.Executable.Or(base.Executable)
	return base
}

// UnusualShard returns an entry's shard if another writer put it where it does not belong.
func UnusualShard(path, shard string) string {
	if shard == index.ShardOf(path) {
		return ""
	}
	return shard
}
