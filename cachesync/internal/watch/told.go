package watch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/report"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/cachesync/internal/session"
)

// damageLasts is how long a path must look damaged before the user is told. It looks just so
// while a peer is between the objects and the entries of a push.
const damageLasts = time.Minute

// told remembers the conflicts, warnings and failures that a watch has met. It reads no clock.
// The zero value is empty.
type told struct{ findings map[finding]telling }

type finding struct {
	path, why string
	kind      plan.HoldKind
}

type telling struct {
	firstMet time.Time
	isTold   bool
}

// onlyNew drops from a sync's outcomes what has been told already, and what is too early to tell.
// A finding is told again if it comes back after a sync that would have met it did not.
func (t *told) onlyNew(done session.Outcomes, finished, scannedAll bool, now time.Time) session.Outcomes {
	met := map[finding]telling{}
	for _, outcome := range []*report.Outcome{&done.Pulled, &done.Pushed} {
		outcome.Holds = slices.DeleteFunc(outcome.Holds, func(hold plan.Hold) bool {
			f := finding{hold.Path, fmt.Sprint(hold.Why), hold.Kind}
			before := cmp.Or(met[f], t.findings[f], telling{firstMet: now})
			isEarly := hold.Kind == plan.Warning && errors.Is(hold.Why, sentinel.ErrNeedsRepair) && now.Sub(before.firstMet) < damageLasts
			met[f] = telling{before.firstMet, !isEarly}
			return before.isTold || isEarly
		})
	}
	for f, before := range t.findings {
		// Each sync that finishes meets all the conflicts and the damage, but only a full scan the rest.
		isOver := finished && (scannedAll || f.kind.IsConflict() || !before.isTold)
		if _, isMet := met[f]; !isMet && !isOver {
			met[f] = before
		}
	}
	t.findings = met
	return done
}
