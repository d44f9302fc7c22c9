package plan

import (
	"iter"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
)

// draft is a plan on its way through the rules. It starts with a step for each change.
type draft struct {
	*Snapshot
	steps []*Step // sorted by path
	plan  Plan
}

func newDraft(s *Snapshot) *draft {
	d := &draft{Snapshot: s, steps: make([]*Step, len(s.Changes))}
	d.plan = Plan{Request: s.Request, keepsBit: s.KeepsBit, tally: tally{synced: s.Synced}}
	for i, c := range s.Changes {
		d.steps[i] = &Step{Change: c, Action: Skip, SyncedAs: c.Base.SHA256}
	}
	return d
}

// free yields the steps that have not been held back.
func (d *draft) free() iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for _, s := range d.steps {
			if !s.Held && !yield(s) {
				return
			}
		}
	}
}

// step returns the step of a path, or nil.
func (d *draft) step(path string) *Step {
	i, found := slices.BinarySearchFunc(d.steps, path, comparePath)
	if !found {
		return nil
	}
	return d.steps[i]
}

// HoldBack is the one way in which a path is kept from being carried over.
func (s *Step) HoldBack() {
	s.Held = true
	s.Action = Skip
	s.CarriesBit = false
	s.phase = Transfer
}

// hold holds a step back, and tells the user why.
func (d *draft) hold(s *Step, kind HoldKind, why error) {
	s.HoldBack()
	s.heldAs = kind
	d.tell(s.Path, kind, why)
}

func (d *draft) tell(path string, kind HoldKind, why error) {
	d.plan.Holds = append(d.plan.Holds, Hold{path, kind, why})
}

// warnOfSkipping is for a path that the user may expect to be synced.
func (d *draft) warnOfSkipping(path string, why error) {
	d.tell(path, Warning, why)
	d.tell(path, Skipped, why)
}

// drop takes out the steps that match. Unlike a held one, such a path leaves nothing to be
// done later.
func (d *draft) drop(match func(*Step) bool) { d.steps = slices.DeleteFunc(d.steps, match) }

// dropHeld keeps a held step only if its entry may need mending.
func dropHeld(d *draft) {
	d.drop(func(s *Step) bool { return s.Held && (d.Goal == Repair || (!s.Unfinished && !s.ObjectKnown)) })
}

// ask ends the planning with a question, if any step lacks a fact.
func (d *draft) ask(topic Topic, lacks func(*Step) bool) (asked bool) {
	var about []string
	for _, s := range d.steps {
		if lacks(s) {
			about = append(about, s.Path)
		}
	}
	if len(about) > 0 {
		d.plan.Question = Question{topic, about}
	}
	return len(about) > 0
}

// Amend gives a step a change of its own, which may then be altered without touching the snapshot.
func (s *Step) Amend() *Change {
	own := *s.Change
	s.Change = &own
	return s.Change
}

// forget drops a path's base. Nothing that differs is then deleted or replaced without force.
func (d *draft) forget(s *Step) {
	d.plan.Corrections.Forget = append(d.plan.Corrections.Forget, s.Path)
	s.Amend().Base = state.Base{}
	s.Intent = state.Intent{}
}

func (c *Corrections) setBase(path string, base state.Base) {
	if c.Bases == nil {
		c.Bases = map[string]state.Base{}
	}
	c.Bases[path] = base
}

// finish gathers the steps into units.
func (d *draft) finish() Plan {
	done := paths.Set{}
	for _, s := range d.steps {
		name := paths.DatabaseOf(s.Path)
		switch {
		case !d.isInDatabase(s) || !s.hasEffect():
			d.plan.Units = append(d.plan.Units, Unit{Phase: s.phase, Steps: []*Step{s}})
		case !done[name]:
			done[name] = true
			d.plan.Units = append(d.plan.Units, d.unitOf(d.Databases[name]))
		}
	}
	return d.plan
}

func (s *Step) hasEffect() bool { return s.Copies() || s.Deletes() }

// HasWork reports whether any step is not held back.
func (p *Plan) HasWork() bool {
	for s := range p.Steps() {
		if !s.Held {
			return true
		}
	}
	return false
}

// Steps yields the steps of all units.
func (p *Plan) Steps() iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for _, unit := range p.Units {
			for _, s := range unit.Steps {
				if !yield(s) {
					return
				}
			}
		}
	}
}
