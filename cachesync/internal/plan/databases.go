package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
)

// An SQLite database and its sidecars make sense only together. One of them from another
// moment, or from another machine, corrupts it.

// The reasons for which a database's files are held back.
var (
	ErrDatabaseChanging = errors.New("its database changed while it was being synced, so none of the database's files was sent: push a backup of it, such as sqlite3's .backup makes")
	ErrDatabaseInUse    = errors.New("its database is open here, or another of its files has been changed or deleted here: close the program that uses it, settle that file, and try again")
	errDatabaseDiverged = errors.New("another file of its database has changed in the bucket")
	errOtherMoment      = errors.New("it is left in the trash, since it would corrupt a database that it did not go there with")
)

// ErrBelongsWith explains a file that is held back because another of its database is.
func ErrBelongsWith(other string) error {
	return fmt.Errorf("it is left alone, as is %q, which belongs to the same database", other)
}

// isInDatabase is false in a push for the files of a database whose main file is not here. They are
// held back together, but are otherwise deleted or moved as any others are.
func (d *draft) isInDatabase(s *Step) bool {
	database, ok := d.Databases[paths.DatabaseOf(s.Path)]
	return ok && (d.Goal != Push || database.Files[0].Found != "")
}

// eachDatabase yields the databases in the order of their paths.
func (d *draft) eachDatabase(yield func(Database) bool) {
	for _, name := range slices.Sorted(maps.Keys(d.Databases)) {
		if !yield(d.Databases[name]) {
			return
		}
	}
}

// stepsOf returns those of a database's steps that match, the main file's first.
func (d *draft) stepsOf(database Database, match func(*Step) bool) (steps []*Step) {
	for _, file := range database.Files {
		if s := d.step(file.Path); s != nil && match(s) {
			steps = append(steps, s)
		}
	}
	return steps
}

func (d *draft) holdDatabase(database Database, kind HoldKind, why error) {
	for _, s := range d.stepsOf(database, (*Step).hasEffect) {
		d.hold(s, kind, why)
	}
}

// holdDatabasesInUse keeps the bucket's files away from a database that is open, or of which a
// file would stay that does not go with them.
func holdDatabasesInUse(d *draft) {
	for database := range d.eachDatabase {
		staysOutOfStep := func(file *Change) bool { return d.staysOutOfStep(database, file) }
		if database.Locked || slices.ContainsFunc(database.Files, staysOutOfStep) {
			d.holdDatabase(database, Blocked, ErrDatabaseInUse)
		}
	}
}

// staysOutOfStep reports a file that has changed here and is not replaced. A restore may also pass
// over one that has changed in the bucket.
func (d *draft) staysOutOfStep(database Database, file *Change) bool {
	main := database.Files[0]
	s := d.step(file.Path)
	switch {
	case s != nil && (s.hasEffect() || s.Action == Agree):
		return false
	case file.Found == "": // no sidecar may come for a main file that was deleted here
		return file == main && file.Base.Exists() && len(d.stepsOf(database, (*Step).Copies)) > 0
	case main.Found == "" && !file.isLog():
		return false
	}
	return file.LocalErr != nil || file.Local.SHA256 != file.Base.SHA256 || (d.Goal == Restore && !file.Base.AgreesWith(file.Entry))
}

// isLog reports a sidecar that SQLite would apply to its main file. Shared memory is made anew.
func (c *Change) isLog() bool {
	return (c.Local.Size > 0 || c.LocalErr != nil) && !strings.HasSuffix(c.Path, "-shm")
}

// holdDivergedDatabases lets a push send a database's files only over those that they were made
// from, and only if it can see them all.
func holdDivergedDatabases(d *draft) {
	for database := range d.eachDatabase {
		sending := d.stepsOf(database, func(s *Step) bool { return !s.Held })
		isHidden := func(file *Change) bool { return d.Hidden[file.Path] != nil }
		// A file that is alone, or is the same on both sides, is judged as any other.
		hasNews := func(file *Change) bool {
			s := d.step(file.Path)
			isJudgedAlone := slices.Contains(sending, s) && (len(sending) == 1 || s.Local.SHA256 == file.Entry.SHA256)
			return !file.Unfinished && !d.PlannedToPull[file.Path] && !file.Base.AgreesWith(file.Entry) && !isJudgedAlone
		}
		for _, s := range sending {
			if !d.Force && slices.ContainsFunc(database.Files, hasNews) {
				d.hold(s, Blocked, errDatabaseDiverged)
			} else if slices.ContainsFunc(database.Files, isHidden) {
				d.hold(s, Failure, ErrDatabaseChanging)
			}
		}
	}
}

// holdDatabasesTogether lets a database's files share the fate of one that is held back.
func holdDatabasesTogether(d *draft) {
	for database := range d.eachDatabase {
		for _, stuck := range d.stepsOf(database, func(s *Step) bool { return s.heldAs != "" }) {
			if kind, spreads := stuck.FateOfOthers(stuck.heldAs); spreads {
				d.holdDatabase(database, kind, ErrBelongsWith(stuck.Path))
			}
		}
	}
}

// FateOfOthers says how the rest of a database is held back if this file is, in a certain way. The
// rest can do without a sidecar that is not here, and that gives only a warning.
func (c *Change) FateOfOthers(heldAs HoldKind) (kind HoldKind, spreads bool) {
	if heldAs.IsConflict() {
		return Blocked, true
	}
	return heldAs, heldAs != Warning || c.Local.Exists() || paths.DatabaseOf(c.Path) == c.Path
}

// keepDatabasesOfOneMoment brings a sidecar back from the trash only with the main file that went
// there in the same run, and a main file only if no other log stays beside it.
func keepDatabasesOfOneMoment(d *draft) {
	for database := range d.eachDatabase {
		var run string
		if main := d.step(database.Files[0].Path); main != nil {
			run = main.From.Run
		}
		for _, file := range database.Files[1:] {
			if s := d.step(file.Path); s != nil && !s.Held {
				d.takeFromRun(s, run)
			}
		}
		if database.Locked {
			d.holdDatabase(database, Blocked, ErrDatabaseInUse)
		}
		for _, file := range database.Files[1:] {
			if s := d.step(file.Path); file.isLog() && (s == nil || s.Held) {
				d.holdDatabase(database, Blocked, fmt.Errorf("%q is from another moment, and would corrupt it: move that away first", file.Path))
			}
		}
	}
}

func (d *draft) takeFromRun(s *Step, run string) {
	i := slices.IndexFunc(s.Kept, func(k worktree.Kept) bool { return k.Run == run })
	switch {
	case i >= 0:
		s.From = s.Kept[i]
	case slices.Contains(d.Selected, s.Path):
		d.hold(s, Blocked, errOtherMoment)
	default:
		d.hold(s, Warning, errOtherMoment)
	}
}

// unitOf puts the main file first, so that its conditional write decides between two pushes. Only
// a local sidecar that is to go comes earlier, since it must never lie beside the new main file.
func (d *draft) unitOf(database Database) Unit {
	goesFirst := func(s *Step) bool { return s.Action == DeleteFile }
	first := d.stepsOf(database, goesFirst)
	slices.Reverse(first)
	rest := d.stepsOf(database, func(s *Step) bool { return s.hasEffect() && !goesFirst(s) })
	unit := Unit{Steps: slices.Concat(first, rest), Stamps: map[string]string{}}
	if len(rest) == 0 {
		unit.Phase = ClearTheWay
	}
	for _, file := range database.Files {
		unit.Stamps[file.Path] = file.Found
	}
	return unit
}
