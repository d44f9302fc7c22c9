// Package plan makes the sync's decisions. It does no I/O and reads no clock.
//
// [Next] decides one step for one path, and not a plan for the whole tree, because a
// conditional write is itself an observation: when one fails, the caller asks again.
package plan

// Kind says what a side holds at a path.
type Kind int

// The kinds of side.
const (
	NotLookedAt Kind = iota // the bucket has not been asked yet
	Absent
	File
	Inherited  // the namespace has no object, and the root has the one from before the upgrade
	Unreadable // the local side cannot be read, or must be left alone for another reason
)

// Side is the base, the local file, the index entry or the object of a path.
type Side struct {
	Kind Kind
	// SHA256 is set for a File and for what is Inherited. An old entry may lack it.
	SHA256 string
}

// Holding returns the side that holds the bytes with that hash, or with no hash nothing.
func Holding(sha256 string) Side {
	if sha256 == "" {
		return Side{Kind: Absent}
	}
	return Side{File, sha256}
}

func (s Side) exists() bool { return s.Kind == File || s.Kind == Inherited }

func same(a, b Side) bool { return a.exists() == b.exists() && a.SHA256 == b.SHA256 }

// Goal is what the user asked for.
type Goal string

// The goals.
const (
	Pull    Goal = "pull"
	Push    Goal = "push"
	Restore Goal = "restore" // a pull that gives up the local change
)

// Facts is all that is known of one path.
type Facts struct {
	Goal Goal
	// Force lets the goal's direction win a conflict.
	Force bool

	Base, Local, Entry, Object Side

	// Unfinished says that a push may have written the object and not its entry.
	Unfinished bool
	// ObjectIsOurs says that the object, or its absence, is the work of this
	// directory's own unfinished push.
	ObjectIsOurs bool
	// CanWriteBlind says that nothing suggests that the object has changed, and that a
	// write can be made conditional on the base's version.
	CanWriteBlind bool
}

// Step is what to do next with a path.
type Step string

// The steps.
const (
	Look         Step = "look"  // find out what the object is, and ask again
	Agree        Step = "agree" // both sides hold the same, which becomes the base
	Upload       Step = "upload"
	Download     Step = "download"
	DeleteObject Step = "delete the object"
	DeleteEntry  Step = "delete only the entry" // an inherited object stays at the root
	DeleteFile   Step = "delete the file"
	Conflict     Step = "conflict"
	Skip         Step = "skip"
	SkipNoObject Step = "skip: the entry has no object"
	SkipNoEntry  Step = "skip: the object has no entry"
)

// Next returns the next step for a path.
func Next(f Facts) Step {
	if f.Goal == Restore {
		f.Base, f.ObjectIsOurs = f.Local, false
	}
	if f.Local.Kind == Unreadable {
		if f.Goal == Push && f.Unfinished && f.Object.Kind == NotLookedAt {
			return Look // its entry may need mending all the same
		}
		return Skip
	}
	if f.Object.Kind == NotLookedAt {
		if f.Object = presumedObject(f); f.Object.Kind == NotLookedAt {
			return Look
		}
	}
	if f.Goal != Push { // a half-finished push is no reason to delete a file
		switch {
		case !f.Entry.exists() && f.Object.exists():
			return SkipNoEntry
		case f.Entry.exists() && !f.Object.exists() && (f.Local.exists() || !f.Unfinished):
			return SkipNoObject
		}
	}
	if f.ObjectIsOurs {
		f.Base = f.Object
	}
	return threeWay(f)
}

// presumedObject returns what the object can be taken to be without a look: either the
// step that follows checks it, or that step changes neither side.
func presumedObject(f Facts) Side {
	if f.Goal == Push {
		if f.CanWriteBlind && !f.Unfinished {
			return f.Base
		}
		return Side{}
	}
	bothGone := !f.Entry.exists() && !f.Local.exists()
	bothNew := !f.Base.exists() && same(f.Local, f.Entry)
	onlyEntryChanged := f.Entry.exists() && same(f.Local, f.Base) && !f.Unfinished
	if bothGone || bothNew || onlyEntryChanged {
		return f.Entry
	}
	return Side{}
}

// threeWay compares the two sides with the base.
func threeWay(f Facts) Step {
	source, target := f.Object, f.Local
	if f.Goal == Push {
		source, target = f.Local, f.Object
	}
	switch {
	case same(source, target):
		return Agree
	case same(source, f.Base):
		return Skip
	case !same(target, f.Base) && !f.Force:
		return Conflict
	case f.Goal != Push && source.exists():
		return Download
	case f.Goal != Push:
		return DeleteFile
	case source.exists():
		return Upload
	case target.Kind == Inherited:
		return DeleteEntry
	}
	return DeleteObject
}
