package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/internal/index"
)

// The actions of a repair.
const (
	IndexObject Action = "index the object"
	PutBack     Action = "put back" // upload the local file, after keeping what the object holds
)

// damage says how a path's entry and its object fail to match.
type damage string

const (
	sound       damage = ""
	noObject    damage = "it has an index entry and no object"
	noEntry     damage = "it has an object and no index entry"
	entryBehind damage = "its object is another pushed version than its entry says: a push did not finish, or an older version was put back"
	overwritten damage = "its object was overwritten, and not by a sync"
	garbled     damage = "its object does not hold the bytes that were pushed"
	bothLost    damage = "its index entry went with its shard, and it has no object"
)

func diagnose(c *Change) damage {
	hasEntry := c.Entry.Exists()
	switch {
	case !c.Object.Exists() && hasEntry:
		return noObject
	case !c.Object.Exists() && c.ShardIsLost && c.Base.Exists():
		return bothLost
	case !c.Object.Exists():
		return sound
	case c.Object.Garbled:
		return garbled
	case !hasEntry:
		return noEntry
	case c.Object.Fits(c.Entry):
		return sound
	case c.Object.SelfHashed || index.SwampEditsUnindexed(c.Path):
		return entryBehind
	}
	return overwritten
}

func askForEveryObject(d *draft) {
	d.ask(AboutObjects, func(s *Step) bool { return !s.ObjectKnown && s.ObjectErr == nil })
}

func dropSound(d *draft) {
	d.drop(func(s *Step) bool {
		if s.ObjectErr != nil {
			d.tell(s.Path, Failure, s.ObjectErr)
		}
		return s.ObjectErr != nil || diagnose(s.Change) == sound
	})
}

func listDamage(d *draft) {
	for _, key := range slices.Sorted(maps.Keys(d.Survey.IndexDamage)) {
		d.tell(key, Damaged, d.Survey.IndexDamage[key])
	}
	for _, s := range d.steps {
		d.tell(s.Path, Damaged, errors.New(string(diagnose(s.Change))))
	}
	d.steps = nil
}

// mayBeAPush reports damage that looks just as a push does between its objects and its entries.
func mayBeAPush(s *Step) bool {
	found := diagnose(s.Change)
	return found == noObject || found == entryBehind || found == noEntry
}

// holdFreshDamage leaves a push that is under way alone. A missing object tells no age, so such
// damage is mended only if it is the same a while later. A push deletes all of its objects before
// it commits, so as long as more go missing, none is put back.
func holdFreshDamage(d *draft) {
	earlier := d.Survey.Earlier
	if earlier == nil {
		d.ask(AboutLater, mayBeAPush)
		return
	}
	isDeleting := false
	for s := range d.free() {
		before := earlier.Change(s.Path)
		if mayBeAPush(s) && (before == nil || before.Entry != s.Entry || before.Object != s.Object) {
			d.hold(s, Warning, errors.New("it has only just changed, as it does during a push, and was left alone"))
			isDeleting = isDeleting || diagnose(s.Change) == noObject
		}
	}
	for s := range d.free() {
		if isDeleting && diagnose(s.Change) == noObject {
			d.hold(s, Failure, errors.New("it has no object, but a push seems to be deleting files: run repair again once that has ended"))
		}
	}
}

// mendEach uploads only the very bytes that the bucket is known to have lost, so it neither reverts
// a peer's edit nor publishes one that was not pushed.
func mendEach(d *draft) {
	for s := range d.free() {
		found := diagnose(s.Change)
		lost := s.Entry.SHA256
		switch found {
		case garbled:
			lost = s.Object.SHA256
		case bothLost:
			lost = s.Base.SHA256
			// Once its shard is back, a pull would otherwise delete the file if it cannot be uploaded.
			d.plan.Corrections.Forget = append(d.plan.Corrections.Forget, s.Path)
		}
		switch {
		case found == noEntry:
			s.Action = IndexObject
		case found == entryBehind:
			s.Action = IndexObject
			d.tell(s.Path, Warning, errors.New("its object is taken for a newer edit; if it is an older version, pull, and then run restore --from-trash for this path"))
		case s.Local.Exists() && s.Local.SHA256 == lost:
			s.Action = PutBack
		case found != bothLost:
			d.hold(s, Failure, sentinel.Mark(sentinel.ErrNeedsRepair, fmt.Errorf("%s, and this directory lacks the bytes that the entry describes: "+
				"run repair in one that has them, or write the file here and push it with --force", found)))
		case s.Local.Exists():
			d.hold(s, Warning, errors.New("its synced version is lost; the next push sends the one that is here"))
		default:
			s.HoldBack()
		}
	}
}

// rebuildIndex puts back the parts of the index that are missing. One that is garbled is never overwritten.
func rebuildIndex(d *draft) {
	for _, key := range slices.Sorted(maps.Keys(d.Survey.IndexDamage)) {
		if cause := d.Survey.IndexDamage[key]; errors.Is(cause, sentinel.ErrNeedsRepair) {
			d.tell(key, Failure, cause)
		} else {
			d.plan.Rebuild = append(d.plan.Rebuild, key)
		}
	}
	d.plan.Corrections.RereadIndex = len(d.steps)+len(d.plan.Rebuild) > 0
}
