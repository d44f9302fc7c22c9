package plan

// Damage says how a path's entry and its object fail to match.
type Damage int

// The kinds of damage.
const (
	Sound       Damage = iota
	NoObject           // there is an entry
	NoEntry            // there is an object
	EntryBehind        // a push has replaced the object, and not yet the entry
	Overwritten        // something that is no push has replaced the object
	BothLost           // the entry went with its shard, and there is no object either
)

// Findings is what a survey of the bucket has found out about one path.
type Findings struct {
	Base, Local, Entry, Object Side
	// Match says that the entry describes the object.
	Match bool
	// ObjectIsAnEdit says that the object was written as a push writes one.
	ObjectIsAnEdit bool
	// ShardIsLost says that a missing entry is no sign of a deletion.
	ShardIsLost bool
}

// Diagnose returns what is wrong with a path in the bucket.
func Diagnose(f Findings) Damage {
	switch entry, object := f.Entry.exists(), f.Object.exists(); {
	case !entry && !object && f.ShardIsLost && f.Base.exists():
		return BothLost
	case f.Match || (!entry && !object):
		return Sound
	case !object:
		return NoObject
	case !entry:
		return NoEntry
	case f.ObjectIsAnEdit:
		return EntryBehind
	}
	return Overwritten
}

// Remedy is what a repair does with a path.
type Remedy int

// The remedies.
const (
	LeaveAlone Remedy = iota
	IndexObject
	PutBack // upload the local file
	CannotMend
)

// Mend returns the remedy for a path. It uploads only the very bytes that the bucket is known
// to have lost, so it neither reverts a peer's edit nor publishes one that was not pushed.
func Mend(f Findings) Remedy {
	lost := f.Entry
	switch Diagnose(f) {
	case Sound:
		return LeaveAlone
	case NoEntry, EntryBehind:
		return IndexObject
	case BothLost:
		lost = f.Base
	}
	if f.Local.Kind == File && same(f.Local, lost) {
		return PutBack
	}
	return CannotMend
}
