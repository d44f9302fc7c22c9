// Package doctor finds out whether a datastore is safe for a lease, and says what
// to do about each thing that it finds.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/text"
)

// Result is the verdict of one check.
type Result string

// The results.
const (
	OK      Result = "ok"
	Warning Result = "warning" // the lease is safe, and something else needs care
	Failed  Result = "failed"  // a lease would be unsafe, or cannot work
	Skipped Result = "skipped" // an earlier finding is in the way
)

// Finding is what one check found. Its text is printable, and on one line.
type Finding struct {
	// Check names the check. Scripts depend on the names.
	Check  string
	Result Result
	Detail string
	// Next says what to do. Every warning and failure has one.
	Next string
}

// Safe reports whether no check failed.
func Safe(findings []Finding) bool {
	return !slices.ContainsFunc(findings, func(f Finding) bool { return f.Result == Failed })
}

// Examine runs the checks, and returns one finding for each. It writes only
// scratch keys, and removes them even if ctx ends; the finding "delete" names any
// that stay. If ctx ends, that is the error, and the checks not done are skipped.
func Examine(ctx context.Context, d *controlplane.Datastore, log *slog.Logger) ([]Finding, error) {
	t := &trial{scratch: newScratch(d, log)}
	s := &survey{datastore: d}

	run := func(name string, check func(context.Context) Finding) Finding {
		f := skipped("the datastore takes no write")
		if !t.unusable && ctx.Err() == nil {
			log.DebugContext(ctx, "checking "+name)
			f = check(ctx)
		}
		if ctx.Err() != nil {
			f = skipped("interrupted")
		}
		return f.named(name)
	}
	findings := []Finding{
		run("write", t.write),
		run("read", t.read),
		run("list", t.list),
		run("overwrite", t.overwrite),
		run("create-only", t.createOnly),
		run("swap", t.swap),
		run("conditional-delete", t.conditionalDelete),
	}
	clock := run("clock", t.clock) // it writes, so it runs before the clean-up

	tidying, cancel := pace.Outlast(ctx, 15*time.Second)
	defer cancel()
	// New checks go last, since a script may know a finding by its place.
	return append(findings,
		t.delete(tidying).named("delete"),
		run("format", s.format),
		run("legacy-indexes", s.legacyIndexes),
		run("namespaces", s.namespaces),
		run("moved-leases", s.movedLeases),
		clock,
		run("service", t.service),
		run("location", s.location),
		run("root-copies", s.rootCopies),
		run("moved-records", s.movedRecords),
		run("fences", s.fencesLeft),
	), pace.Ended(ctx)
}

func (f Finding) named(check string) Finding {
	return Finding{Check: check, Result: f.Result, Detail: text.Printable(f.Detail), Next: text.Printable(f.Next)}
}

func ok(detail string) Finding      { return Finding{Result: OK, Detail: detail} }
func skipped(reason string) Finding { return Finding{Result: Skipped, Detail: reason} }

// trouble reports a request that failed, and what that costs.
func trouble(result Result, cost string, err error) Finding {
	next := "Check the URL, the credentials and the network, then run doctor again."
	if errors.Is(err, driver.ErrAccessDenied) {
		next = "Grant the missing permission."
	}
	if failure, found := errors.AsType[*driver.Error](err); found {
		next = cmp.Or(failure.Hint, next)
	}
	if failure, found := errors.AsType[*controlplane.Error](err); found {
		err = failure.Err // without the hint's line
	}
	return Finding{Result: result, Detail: cost + ": " + err.Error(), Next: next}
}
