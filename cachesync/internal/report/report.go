// Package report gathers what one direction of a call has done, and what it has left undone. A dry
// run fills it from the plan, and a real one from the steps that succeed.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/migrate"
)

// Outcome is a finished report. Its lists are sorted.
type Outcome struct {
	Copied, Deleted []string
	// Added are those of the copied paths that had no base.
	Added paths.Set
	Bytes int64
	// Indexed and Rebuilt are a repair's.
	Indexed, Rebuilt []string
	Holds            []plan.Hold
	Migration        migrate.Report

	isRestore bool
}

// Report is safe for concurrent use. The zero value is empty.
type Report struct {
	mu      sync.Mutex
	outcome Outcome
}

// Update changes the outcome.
func (r *Report) Update(change func(*Outcome)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.outcome)
}

// Tell adds holds.
func (r *Report) Tell(holds ...plan.Hold) {
	r.Update(func(o *Outcome) { o.Holds = append(o.Holds, holds...) })
}

// Warn adds a warning.
func (r *Report) Warn(path string, why error) {
	r.Tell(plan.Hold{Path: path, Kind: plan.Warning, Why: why})
}

// Done adds the steps of a plan that have been carried out, or on a dry run would be.
func (r *Report) Done(p *plan.Plan, steps []*plan.Step) {
	r.Tell(p.WarnOfMassDeletion(steps)...)
	r.Update(func(o *Outcome) {
		o.isRestore = p.Goal == plan.Restore || p.Goal == plan.RestoreFromTrash
		for _, s := range steps {
			switch {
			case s.Copies() || s.CarriesBit:
				o.addCopy(s.Path, s.SyncedAs == "")
				o.Bytes += s.Size()
			case s.Deletes():
				o.Deleted = append(o.Deleted, s.Path)
			case s.Action == plan.IndexObject:
				o.Indexed = append(o.Indexed, s.Path)
			}
		}
	})
}

// AddCopies adds what another plan has copied in the same direction.
func (r *Report) AddCopies(other Outcome) {
	r.Update(func(o *Outcome) {
		for _, path := range other.Copied {
			o.addCopy(path, other.Added[path])
		}
		o.Bytes += other.Bytes
	})
}

func (o *Outcome) addCopy(path string, isNew bool) {
	if o.Added == nil {
		o.Added = paths.Set{}
	}
	o.Copied = append(o.Copied, path)
	o.Added[path] = o.Added[path] || isNew
}

// Outcome returns what there is so far. No other goroutine may be reporting.
func (r *Report) Outcome() Outcome {
	slices.Sort(r.outcome.Copied)
	r.outcome.Copied = slices.Compact(r.outcome.Copied)
	slices.Sort(r.outcome.Deleted)
	r.outcome.Holds = Distinct(r.outcome.Holds)
	return r.outcome
}

// Distinct sorts holds, and keeps each once.
func Distinct(holds []plan.Hold) []plan.Hold {
	compare := func(a, b plan.Hold) int {
		if order := cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind)); order != 0 {
			return order
		}
		return cmp.Compare(fmt.Sprint(a.Why), fmt.Sprint(b.Why))
	}
	slices.SortFunc(holds, compare)
	return slices.CompactFunc(holds, func(a, b plan.Hold) bool { return compare(a, b) == 0 })
}

// PathsOf returns the paths of the holds of one kind.
func PathsOf(holds []plan.Hold, kind plan.HoldKind) (paths []string) {
	for _, hold := range holds {
		if hold.Kind == kind {
			paths = append(paths, hold.Path)
		}
	}
	return paths
}

// Conflicts returns the paths of the conflicts of all kinds.
func (o Outcome) Conflicts() (paths []string) {
	for _, hold := range o.Holds {
		if hold.Kind.IsConflict() {
			paths = append(paths, hold.Path)
		}
	}
	return slices.Compact(paths)
}

// ErrConflicts tells the conflicts of paths from a request's [controlplane.ErrConflict].
var ErrConflicts = fmt.Errorf("%w: changed both here and in the bucket, and left alone", controlplane.ErrConflict)

// LeftOver returns the error that the failures and conflicts make.
func LeftOver(outcomes ...Outcome) error {
	var all Outcome
	for _, o := range outcomes {
		all.Holds = append(all.Holds, o.Holds...)
		all.isRestore = o.isRestore
	}
	all.Holds = Distinct(all.Holds)

	var errs []error
	if failed := slices.DeleteFunc(slices.Clone(all.Holds), func(h plan.Hold) bool { return h.Kind != plan.Failure }); len(failed) > 0 {
		errs = append(errs, failures(failed))
	}
	advice := "force a pull or a push to choose a side"
	if len(PathsOf(all.Holds, plan.Blocked)) > 0 {
		advice += ", or clear what is in the way of a path, which its warning names"
	}
	if conflicts := all.Conflicts(); len(conflicts) > 0 && all.isRestore {
		errs = append(errs, fmt.Errorf("%w: not restored, and left as it was: %s", controlplane.ErrConflict, text.Some(conflicts)))
	} else if len(conflicts) > 0 {
		errs = append(errs, fmt.Errorf("%w: %s; %s", ErrConflicts, text.Some(conflicts), advice))
	}
	return errors.Join(errs...)
}

// failures is an error that names some of its paths, and matches all their causes. Its text
// follows the name of the call, which may be a repair or a restore as well as a sync.
type failures []plan.Hold

func (f failures) Error() string {
	first := ""
	if len(f) > 1 {
		first = "the first: "
	}
	return fmt.Sprintf("failed for %s (%s%s)", text.Some(PathsOf(f, plan.Failure)), first, text.Printable(f[0].Why.Error()))
}

func (f failures) Is(target error) bool { return target == sentinel.ErrFinishedInPart }

func (f failures) Unwrap() (errs []error) {
	for _, hold := range f {
		errs = append(errs, hold.Why)
	}
	return errs
}
