package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
)

// The cases that need the provider's sync service.

const (
	noFixture skip = "Harness.OpenNamespacedSyncFixture is not set"
	noMark    skip = "Harness.MarkNamespaceUpgradedFromSolo is not set"
)

// fixture opens the trial's namespace in a fresh directory.
func (t *trial) fixture(ctx context.Context) (SyncFixture, store, error) {
	f, err := t.harness.OpenNamespacedSyncFixture(ctx, t.name)
	if err == nil && (f.Dir == "" || f.Pull == nil || f.Push == nil || f.Store == nil) {
		err = errors.New("a fixture needs Dir, Pull, Push and Store")
	}
	if err != nil {
		return f, store{}, fmt.Errorf("Harness.OpenNamespacedSyncFixture: %w", err)
	}
	return f, store{f.Store, "the namespace"}, nil
}

func (t *trial) namespaceIsolation(ctx context.Context) error {
	if t.harness.OpenNamespacedSyncFixture == nil {
		return noFixture
	}
	f, namespace, err := t.fixture(ctx)
	if err != nil {
		return err
	}
	// A provider may bind itself to a namespace at its first sync, so look through
	// a handle from before that and one from after. Whether the pull works is for
	// the push case to judge: in a format-3 datastore it rightly refuses.
	_ = f.Pull(ctx)
	later, err := t.newHandle(ctx)
	if err != nil {
		return err
	}
	shared, atRoot, inNamespace := t.key("both"), t.key("root"), t.key("namespace")
	t.own(namespace, shared)
	t.own(namespace, inNamespace)
	return inOrder(ctx,
		t.root.put(shared, "the root's"), t.root.put(atRoot, ""), namespace.put(shared, "the namespace's"), namespace.put(inNamespace, ""),
		explained("the root and a namespace must not share records",
			t.root.lacks(inNamespace), namespace.lacks(atRoot),
			t.root.holds(shared, "the root's"), namespace.holds(shared, "the namespace's"),
			t.root.lists(t.name+"/", shared, atRoot), later.lists(t.name+"/", shared, atRoot), namespace.lists("", shared, inNamespace),
			namespace.remove(shared), t.root.holds(shared, "the root's")))
}

type record struct{ key, data string }

func (t *trial) namespacedPush(ctx context.Context) error {
	switch {
	case t.harness.OpenNamespacedSyncFixture == nil:
		return noFixture
	case t.harness.MarkNamespaceUpgradedFromSolo == nil:
		return noMark
	}
	// A lease ignores these keys under writer/, and format 2 is what no marker means.
	wide := []record{{layout.Marker, `{"format":2}`}, {layout.Writer + t.name, "the lease"}, {layout.Lineage + t.name + "/head", "the lineage"}}
	ordinary := record{t.name + "/ordinary", "an ordinary record"}
	if err := t.plant(ctx, append(wide, ordinary)); err != nil {
		return err
	}
	if err := t.harness.MarkNamespaceUpgradedFromSolo(ctx, t.name); err != nil {
		return fmt.Errorf("Harness.MarkNamespaceUpgradedFromSolo: %w", err)
	}
	f, namespace, err := t.fixture(ctx)
	if err != nil {
		return err
	}
	for _, r := range append(wide, ordinary) {
		t.own(namespace, r.key)
	}

	// Without this, a move that never ran would look like one that spared the lease.
	moveRan := explained("the push did not move an ordinary record, so it proves nothing: check that MarkNamespaceUpgradedFromSolo arms the move",
		namespace.holds(ordinary.key, ordinary.data), t.root.lacks(ordinary.key))
	if t.harness.NeverMigrates {
		moveRan = explained("the harness says NeverMigrates, but the push migrated", t.root.holds(ordinary.key, ordinary.data), namespace.lacks(ordinary.key))
	}
	return inOrder(ctx,
		explained("Pull", f.Pull), t.spared("pull", namespace, wide),
		t.writeFile(f), explained("Push", f.Push), t.spared("push", namespace, wide), moveRan,
		explained("a second fixture did not get the pushed file", t.pullFile(f)), t.spared("second pull", namespace, wide))
}

// plant creates records at the root, unless it holds someone else's, which the
// move would take. The lease's probe does not count: it says nothing, and is
// made again wherever it is missing.
func (t *trial) plant(ctx context.Context, records []record) error {
	inUse := func(keys ...string) error {
		return skip(fmt.Sprintf("the root already holds records (%s), which the move could take: use an empty prefix", text.Some(keys)))
	}
	keys, err := t.root.List(ctx, "")
	if err != nil {
		return fmt.Errorf("listing the root: %w", err)
	}
	if keys = slices.DeleteFunc(keys, func(key string) bool { return key == layout.Probe }); len(keys) > 0 {
		return inUse(keys...)
	}
	for _, r := range records {
		created, err := t.root.PutIfAbsent(ctx, r.key, []byte(r.data))
		if created || (err != nil && r.key != layout.Marker) { // only the marker's key could be someone else's
			t.own(t.root, r.key)
		}
		if err != nil {
			return fmt.Errorf("the root must be able to hold %q: %w", r.key, err)
		}
		if !created {
			return inUse(r.key)
		}
	}
	return nil
}

// spared expects the datastore-wide records at the root and nowhere else. It asks
// a new handle, as the next writer would.
func (t *trial) spared(by string, namespace store, wide []record) step {
	return func(ctx context.Context) error {
		root, err := t.newHandle(ctx)
		if err != nil {
			return err
		}
		for _, r := range wide {
			if err := root.holds(r.key, r.data)(ctx); err != nil {
				return fmt.Errorf("the %s did not leave a datastore-wide record as it was: %w", by, err)
			}
		}
		keys, err := namespace.List(ctx, "")
		if err != nil {
			return fmt.Errorf("listing the namespace: %w", err)
		}
		if keys = slices.DeleteFunc(keys, func(key string) bool { return !controlplane.IsDatastoreWide(key) }); len(keys) > 0 {
			return fmt.Errorf("the %s copied datastore-wide records into the namespace: %s", by, text.Some(keys))
		}
		return nil
	}
}

func pushedFile(f SyncFixture) string { return filepath.Join(f.Dir, "files", "conformance.txt") }

func (t *trial) writeFile(f SyncFixture) step {
	return func(context.Context) error {
		if err := os.MkdirAll(filepath.Dir(pushedFile(f)), 0o777); err != nil {
			return err
		}
		return os.WriteFile(pushedFile(f), []byte(t.name), 0o666)
	}
}

func (t *trial) pullFile(first SyncFixture) step {
	return func(ctx context.Context) error {
		f, _, err := t.fixture(ctx)
		if err != nil {
			return err
		}
		if pushedFile(f) == pushedFile(first) {
			return errors.New("each fixture needs a fresh Dir")
		}
		if err := f.Pull(ctx); err != nil {
			return err
		}
		data, err := os.ReadFile(pushedFile(f))
		if err == nil && string(data) != t.name {
			return errors.New("it has other bytes")
		}
		return err
	}
}
