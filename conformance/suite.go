package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

type testCase struct {
	name string
	run  func(*trial, context.Context) error
	// fix tells the author how to mend a failure.
	fix string
	// earns is what a provider may declare only if this case passes.
	earns capability.Set
	// exempt, if set, reports that the provider earns it even if the case is skipped.
	exempt func(Harness) bool
}

// skip is the error of a case that cannot run.
type skip string

func (s skip) Error() string { return string(s) }

// suite is one run of the cases.
type suite struct {
	harness  Harness
	cases    []testCase
	results  map[string]Case
	provider controlplane.Provider // opened by the first case
}

func newSuite(h Harness) *suite {
	lease := capability.Set{DatastoreWideLease: true}
	neverMigrates := func(h Harness) bool { return h.NeverMigrates }
	return &suite{harness: h, results: map[string]Case{}, cases: slices.Concat([]testCase{
		// These need an empty root, so they go before any case that could leave a record there.
		{name: "namespaced-push", run: (*trial).namespacedPush, earns: lease, exempt: neverMigrates},
		{name: "writer-lease", run: (*trial).writerLease, earns: lease, exempt: neverMigrates},

		{name: "round-trip", run: (*trial).roundTrip, fix: "Store and return every byte as it is"},
		{name: "overwrite", run: (*trial).overwrite, fix: "Make Put replace the whole record"},
		{name: "empty-record", run: (*trial).emptyRecord, fix: "Treat an empty record as present"},
		{name: "second-handle", run: (*trial).secondHandle, fix: readConsistently},
		{name: "list-by-prefix", run: (*trial).listByPrefix, fix: "Match the prefix byte for byte, with no pattern and no folding of case, and sort the whole keys by their bytes"},
		{name: "repeated-delete", run: (*trial).repeatedDelete, fix: "Make Delete remove exactly its key, and succeed if that is missing"},
		{name: "create-only", run: (*trial).createOnly, fix: "Make PutIfAbsent store only where Get finds nothing, and otherwise report false with no error"},
		{name: "create-race", run: (*trial).createRace, fix: "Use the service's own conditional write or unique key, and not a check followed by a write"},
		{name: "missing-record", run: (*trial).missingRecord, fix: "For a key that was never written, Get gives ErrNotFound, and List and Delete succeed"},
		{name: "ended-context", run: (*trial).endedContext, fix: "Return the context's error before doing anything"},
		{name: "namespace-isolation", run: (*trial).namespaceIsolation, fix: "Let no call on the root look into a namespace, nor the reverse"},
		{name: "large-record", run: (*trial).largeRecord, fix: "Store the whole of a record, or return an error; look for a column or a buffer that is too small"},
		{name: "own-copies", run: (*trial).ownCopies, fix: "Copy the bytes on their way in and on their way out"},
		{name: "unusual-keys", run: (*trial).unusualKeys, fix: "Keep each key whole, escaping it in a way that List undoes"},
		{name: "list-after-write", run: (*trial).listAfterWrite, fix: readConsistently},
		{name: "long-listing", run: (*trial).longListing, fix: "Follow the service's pages to the last"},
		{name: "concurrent-overwrite", run: (*trial).concurrentOverwrite, fix: "Replace a record in one step, and not by deleting or emptying it first"},
		{name: "put-once", run: (*trial).putOnce, fix: "Make PutOnce do all that Put does, in one attempt"},
		{name: "record-age", run: (*trial).recordAge, fix: "Make Read give what Get does, with the time since the record's latest write, rounded down, or zero"},
		{name: "commit-log", run: (*trial).commitLog, fix: "Mend the other cases first, and see that no sync touches or hides lineage/"},
		{name: "sync-changes", run: (*trial).syncChanges, fix: "Compare each file with the last sync by its bytes, and carry deletions both ways"},
	}, h.backEnd.cases(h.EnforcesEveryCondition), []testCase{
		{name: "declaration", run: (*trial).declaration},
	})}
}

const readConsistently = "Read and list from the primary, with no cache, replica or index that lags"

// result runs a case, unless it has run already.
func (s *suite) result(ctx context.Context, c testCase) Case {
	if result, ok := s.results[c.name]; ok {
		return result
	}
	result := Case{Name: c.name, Outcome: Passed}
	if err := s.run(ctx, c); err != nil {
		result.Outcome = Failed
		result.Reason = err.Error()
		if errors.As(err, new(skip)) {
			result.Outcome = Skipped
		} else {
			result.inCase = private.NewInCase(faultOf(ctx, err))
		}
	}
	s.results[c.name] = result
	return result
}

func (s *suite) run(ctx context.Context, c testCase) (err error) {
	switch {
	case s.harness.Open == nil:
		return errors.New("Harness.Open is required")
	case s.harness.Racers < 0 || s.harness.Racers == 1:
		return errors.New("Harness.Racers must be 2 or more, or 0 for the default")
	case ctx.Err() != nil:
		return pace.Ended(ctx)
	}
	if s.provider == nil {
		if s.provider, err = s.open(ctx); err != nil {
			return err
		}
	}
	t := &trial{suite: s, name: "conformance-" + strings.ToLower(rand.Text()[:12])}
	t.root = store{s.provider.DatastoreControlPlaneStore(), "the root"}
	err = fixedBy(c.fix, func(ctx context.Context) error { return c.run(t, ctx) })(ctx)
	if left := t.cleanUp(ctx); left != nil {
		if errors.As(err, new(skip)) {
			return fmt.Errorf("%s; and %w", err.Error(), left) // a skip must not hide it
		}
		if err != nil {
			return fmt.Errorf("%w; and %w", err, left)
		}
		return left
	}
	return err
}

// open returns a new handle that has a store. It does not ask for a declaration,
// since a provider runs the suite before it makes one.
func (s *suite) open(ctx context.Context) (controlplane.Provider, error) {
	p, err := s.harness.Open(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("Harness.Open: %w", err)
	case p == nil:
		return nil, errors.New("Harness.Open returned no provider")
	}
	if _, err := controlplane.WriterLeaseStore(assumed{p}); err != nil {
		return nil, fmt.Errorf("datastore type %q has no control-plane store", p.Type())
	}
	return p, nil
}

// assumed is a provider as it would be with the declaration.
type assumed struct{ controlplane.Provider }

func (assumed) Capabilities() capability.Set { return capability.Set{DatastoreWideLease: true} }

// declaration fails a provider that declares what the cases did not prove.
func (t *trial) declaration(ctx context.Context) error {
	declared := t.provider.Capabilities()
	if declared == (capability.Set{}) {
		return skip("the provider declares nothing")
	}
	for _, c := range t.cases {
		earned, ok := errors.AsType[*capability.MissingError](capability.Set{}.Require(c.earns, ""))
		if !ok || declared.Require(c.earns, "") != nil {
			continue
		}
		result := t.result(ctx, c)
		if result.Outcome == Failed || (result.Outcome == Skipped && (c.exempt == nil || !c.exempt(t.harness))) {
			hint := ""
			if result.Reason == string(noFixture) || result.Reason == string(noMark) {
				hint = ifNoMove
			}
			return fmt.Errorf("datastore type %q declares %s, which needs the case %s to pass (%s: %s)%s",
				t.provider.Type(), strings.Join(earned.Missing, ", "), c.name, result.Outcome, result.Reason, hint)
		}
	}
	return nil
}
