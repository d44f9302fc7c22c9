package plan

import (
	"errors"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
)

// A watch must not hash, send or fetch a file at each poll, only to fail as it did before. So it
// remembers why, and lets the path rest. What it remembers can only hold a path back: whatever is
// carried over has been read anew.

// holdResting tells again what stopped each resting path. The rules before it cost nothing, or have
// had the file's hash from memory.
func holdResting(d *draft) {
	d.plan.cheapHolds = len(d.plan.Holds)
	for s := range d.free() {
		if s.IsResting() {
			d.hold(s, s.StuckAs.Kind, s.StuckAs.Why)
		}
	}
}

// IsResting reports whether the path was stuck at the last try, and is not due for another.
func (c *Change) IsResting() bool { return c.StuckAs.Kind != "" }

// Stuck returns the holds whose paths are to rest. givenUp are those that came about while the plan
// was applied.
func (p *Plan) Stuck(s *Snapshot, givenUp []Hold) []Hold {
	return slices.DeleteFunc(slices.Concat(p.Holds[p.cheapHolds:], givenUp), func(hold Hold) bool {
		c := s.Change(hold.Path)
		if c == nil || !c.LocalKnown || c.LocalErr != nil {
			return true
		}
		isCostly := hold.Kind == Failure || hold.Kind.IsConflict() || errors.Is(hold.Why, sentinel.ErrNeedsRepair)
		dependsOnOtherFiles := len(c.Local.InTheWay) > 0 || (hold.Kind == Blocked && paths.Name(c.Path) == ignore.File)
		hasNothingToSend := p.Goal == Push && !c.Unfinished && c.Local.SHA256 == c.Base.SHA256
		return !isCostly || dependsOnOtherFiles || hasNothingToSend
	})
}
