// Package conformance is the suite that a provider passes to earn its declaration.
//
// It tests the contract of the provider's control-plane store, that a push into an
// upgraded namespace leaves the datastore-wide records at the root, and that the real
// lease works on it. Call [Run] from a test, or [Check] from any program. It makes a few
// thousand requests, and waits for about five seconds, which testing/synctest can skip.
//
// Give it a throwaway prefix that nothing else is using. It removes its own
// records and never anyone else's, but its namespaces stay.
//
// # The cases
//
//   - namespaced-push: datastore-wide records stay at the root, unchanged, listed and uncopied,
//     through a series of pulls and pushes in an upgraded namespace. An ordinary record must move
//     at the first push, which proves that the move ran; with NeverMigrates it must stay. A
//     second directory must pull the pushed file.
//   - writer-lease, if the provider declares: the real lease is granted, kept through a pull and
//     a push, and renewed. A rival is refused meanwhile, and then gets a higher fence.
//   - round-trip, overwrite, empty-record, large-record, own-copies, unusual-keys,
//     missing-record, repeated-delete, create-only, ended-context: the contract of the five
//     methods, with records of up to 64 KiB.
//   - second-handle, list-after-write, create-race, concurrent-overwrite: every handle sees each
//     change at once, and whole. One racer wins.
//   - list-by-prefix, long-listing: a prefix is plain bytes, and a listing of over 1,000 keys is
//     complete and sorted.
//   - namespace-isolation: the root and a namespace never see or block each other's records.
//   - put-once, record-age, if the store has them: PutOnce stores, and Age is never overstated
//     and starts again at each write.
//   - commit-log, if the provider declares: a real log is appended to, kept through a pull and a
//     push, fenced, compacted and read.
//   - sync-changes: see [Harness].SyncsChanges.
//   - declaration: a provider that declares DatastoreWideLease has passed the first two cases.
//     Only one that NeverMigrates may skip them. They are skipped if the root already holds
//     records, and the first also without both hooks.
//
// [ForDatastore] adds cases named driver-…, for swaps, metadata, folders and conditions, and two
// more if the driver has the methods:
//
//   - driver-ranges: a range holds exactly its bytes, and names their version.
//   - driver-parts: parts are joined by their indexes, even if one comes twice. Nothing shows
//     before the completion, which stores the metadata and tests the condition. An abort ends an
//     upload and touches no object. It uploads one part of the least size, which on S3 is 5 MiB.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/private"
)

// Harness is how the suite reaches a provider. Only Open is required, but a
// provider that declares DatastoreWideLease needs both hooks, or NeverMigrates.
// The suite calls these functions one at a time.
type Harness struct {
	// Open returns a new handle on the same records.
	Open func(ctx context.Context) (controlplane.Provider, error)
	// OpenNamespacedSyncFixture returns the provider's sync service for a
	// namespace, with a fresh, empty directory each time.
	OpenNamespacedSyncFixture func(ctx context.Context, namespace string) (SyncFixture, error)
	// MarkNamespaceUpgradedFromSolo prepares a new namespace so that its next push
	// moves the root's records into it.
	MarkNamespaceUpgradedFromSolo func(ctx context.Context, namespace string) error
	// NeverMigrates says that the provider has no root-to-namespace move at all.
	NeverMigrates bool
	// Racers is how many handles race to create one record; 8 by default, and 2 at least.
	Racers int
	// SyncsChanges adds the case "sync-changes", which edits and deletes pushed files and pushes
	// again. The fixtures of [ForDatastore] get that case without it.
	SyncsChanges bool
	// EnforcesEveryCondition adds the case "driver-conditions" to a harness from [ForDatastore].
	// It checks that a delete obeys its condition, and that a conditional replacement never
	// creates a missing object. It is optional because several real services fail it.
	EnforcesEveryCondition bool

	backEnd *backEnd // set by ForDatastore
}

// SyncFixture is a sync service that is bound to one namespace. Every field is required.
type SyncFixture struct {
	// Dir is the directory that mirrors the namespace.
	Dir string
	// Pull and Push sync all of Dir, its subfolders too. They find its changes themselves.
	Pull, Push func(context.Context) error
	// Store is the namespace's control-plane store.
	Store controlplane.WritableControlPlaneStore
}

// Outcome is how a case ended.
type Outcome string

// The outcomes.
const (
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
	Skipped Outcome = "skipped"
)

// Case is the result of one case.
type Case struct {
	// Name identifies the case, such as "namespaced-push".
	Name string
	// Outcome is how it ended.
	Outcome Outcome
	// Reason says why it was skipped, or what is wrong and how to mend it.
	Reason string

	inCase
}

// inCase keeps the embedded field out of the API.
type inCase = private.InCase

// Report is the result of [Check].
type Report struct {
	// Cases holds every case, in the order they ran.
	Cases []Case
}

// Err returns nil if no case failed, and otherwise an error with a line for each that did.
func (r Report) Err() error {
	var failures []error
	for _, c := range r.Cases {
		if c.Outcome == Failed {
			failures = append(failures, fmt.Errorf("conformance case %s: %s", c.Name, c.Reason))
		}
	}
	return errors.Join(failures...)
}

// Check runs every case. One that cannot run is skipped, with its reason; if the
// provider declares a capability that depends on it, the case "declaration" fails.
// When ctx ends, the remaining cases fail, and the suite still removes its records.
func Check(ctx context.Context, h Harness) Report {
	s := newSuite(h)
	var r Report
	for _, c := range s.cases {
		r.Cases = append(r.Cases, s.result(ctx, c))
	}
	return r
}

// Run is [Check] with each case as a subtest.
func Run(t *testing.T, h Harness) {
	t.Helper()
	s, ctx := newSuite(h), t.Context() // handles outlive the subtest that opens them
	for _, c := range s.cases {
		t.Run(c.name, func(t *testing.T) {
			switch result := s.result(ctx, c); result.Outcome {
			case Failed:
				t.Error(result.Reason)
			case Skipped:
				t.Skip(result.Reason)
			}
		})
	}
}
