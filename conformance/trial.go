package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/text"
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

// cleanUpLimit is how long removing goes on after the context has ended.
const cleanUpLimit = 30 * time.Second

func (t *trial) cleanUp(ctx context.Context) (first error) {
	ctx, cancel := pace.Outlast(ctx, cleanUpLimit)
	defer cancel()
	for _, r := range t.owned {
		if err := r.store.Delete(ctx, r.key); err != nil && first == nil {
			first = fmt.Errorf("removing the suite's record %q from %s: %w", r.key, r.store.place, err)
		}
	}
	return first
}

// newHandle returns the root's store, through a handle of its own.
func (t *trial) newHandle(ctx context.Context) (store, error) {
	p, err := t.open(ctx)
	if err != nil {
		return store{}, err
	}
	return store{p.DatastoreControlPlaneStore(), "a new handle's root"}, nil
}

// step is one action or expectation. Its error says what differed.
type step func(context.Context) error

// inOrder runs steps until one fails.
func inOrder(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// explained puts what a failure means in front of it.
func explained(meaning string, steps ...step) step {
	return func(ctx context.Context) error {
		if err := inOrder(ctx, steps...); err != nil {
			return fmt.Errorf("%s: %w", meaning, err)
		}
		return nil
	}
}

// store makes steps out of a store's methods.
type store struct {
	controlplane.WritableControlPlaneStore
	place string // for messages
}

func (s store) put(key, data string) step {
	return explained("Put in "+s.place, func(ctx context.Context) error { return s.Put(ctx, key, []byte(data)) })
}

func (s store) remove(key string) step {
	return explained("Delete in "+s.place, func(ctx context.Context) error { return s.Delete(ctx, key) })
}

func (s store) create(key, data string, want bool) step {
	return explained("PutIfAbsent in "+s.place, func(ctx context.Context) error {
		created, err := s.PutIfAbsent(ctx, key, []byte(data))
		if err == nil && created != want {
			return fmt.Errorf("it reported %t for %q, and should have reported %t", created, key, want)
		}
		return err
	})
}

func (s store) holds(key, want string) step {
	return func(ctx context.Context) error {
		data, err := s.Get(ctx, key)
		switch {
		case err != nil:
			return fmt.Errorf("%s should hold %q: %w", s.place, key, err)
		case string(data) != want:
			return fmt.Errorf("%s holds other bytes under %q: %d of them, where %d were written", s.place, key, len(data), len(want))
		}
		return nil
	}
}

func (s store) lacks(key string) step {
	return func(ctx context.Context) error {
		_, err := s.Get(ctx, key)
		switch {
		case err == nil:
			return fmt.Errorf("%s holds %q, and should not", s.place, key)
		case !errors.Is(err, controlplane.ErrNotFound):
			return fmt.Errorf("the error for the missing %q in %s should match ErrNotFound: %w", key, s.place, err)
		}
		return nil
	}
}

func (s store) lists(prefix string, want ...string) step {
	return explained(fmt.Sprintf("List of %q in %s", prefix, s.place), func(ctx context.Context) error {
		keys, err := s.List(ctx, prefix)
		if err == nil && !slices.Equal(keys, want) {
			return fmt.Errorf("it gave [%s], and should have given [%s]", text.Some(keys), text.Some(want))
		}
		return err
	})
}
