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

// Facts is all that [Next] needs to know of one path.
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
	// ObjectIsGarbled says that the object's bytes are not those that its hash stands for.
	ObjectIsGarbled bool
	// CanWriteBlind says that nothing suggests that the object has changed, and that a
	// write can be made conditional on the base's version.
	CanWriteBlind bool
}

// Action is what to do with a path.
type Action string

// The actions that [Next] gives.
const (
	Look         Action = "look"  // find out what the object is, and ask again
	Agree        Action = "agree" // both sides hold the same, which becomes the base
	Upload       Action = "upload"
	Download     Action = "download"
	DeleteObject Action = "delete the object"
	DeleteEntry  Action = "delete only the entry" // an inherited object stays at the root
	DeleteFile   Action = "delete the file"
	Conflict     Action = "conflict"
	Skip         Action = "skip"
	SkipNoObject Action = "skip: the entry has no object"
	SkipNoEntry  Action = "skip: the object has no entry"
)

// Next decides one path of a pull, a push or a restore from the bucket, without regard to any other.
func Next(f Facts) Action {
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
func threeWay(f Facts) Action {
	source, target := f.Object, f.Local
	if f.Goal == Push {
		source, target = f.Local, f.Object
	}
	switch {
	case same(source, target) && f.ObjectIsGarbled && f.Goal == Push:
		return Upload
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
