package conformance

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// trial is one run of one case.
type trial struct {
	*suite
	// name is new for each trial: the folder of its records, and its namespace.
	name  string
	root  store
	owned []ownedRecord
}

type ownedRecord struct {
	store store
	key   string
}

// key returns a root key that no one else uses, and has it removed afterwards.
// No case uses both "a" and "a/b", which some services cannot hold together.
func (t *trial) key(name string) string {
	key := t.name + "/" + name
	t.own(t.root, key)
	return key
}

func (t *trial) own(s store, key string) { t.owned = append(t.owned, ownedRecord{s, key}) }

// ownFolder has whatever is in a folder now removed afterwards.
func (t *trial) ownFolder(ctx context.Context, s store, folder string) {
	ctx, cancel := pace.Outlast(ctx, cleanUpLimit)
	defer cancel()
	keys, _ := s.List(ctx, folder) // a listing that fails is another case's finding
	for _, key := range keys {
		t.own(s, key)
	}
}

// cleanUpLimit is how long removing goes on after the context has ended.
const cleanUpLimit = 30 * time.Second

func (t *trial) cleanUp(ctx context.Context) error {
	ctx, cancel := pace.Outlast(ctx, cleanUpLimit)
	defer cancel()
	return sideBySide(t.owned, func(r ownedRecord) error {
		if err := r.store.Delete(ctx, r.key); err != nil {
			return fmt.Errorf("removing the suite's record %q from %s: %w", r.key, r.store.place, err)
		}
		return nil
	})
}

// sideBySide does all the work, even after a failure, and returns the first.
func sideBySide[T any](items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}

// newHandle returns the root's store, through a handle of its own.
func (t *trial) newHandle(ctx context.Context) (store, error) {
	p, err := t.open(ctx)
	if err != nil {
		return store{}, err
	}
	return store{p.DatastoreControlPlaneStore(), "a new handle's root"}, nil
}
