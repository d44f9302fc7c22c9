package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
)

// The cases for what lies between the root and a namespace.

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
	shared := t.key("both")
	atRoot := t.key("root")
	inNamespace := t.key("namespace")
	t.own(namespace, shared)
	t.own(namespace, inNamespace)
	return inOrder(ctx,
		t.root.put(shared, "the root's"), t.root.put(atRoot, ""), namespace.put(shared, "the namespace's"), namespace.put(inNamespace, ""),
		explained("the root and a namespace must not share records",
			t.root.lacks(inNamespace), namespace.lacks(atRoot),
			t.root.holds(shared, "the root's"), namespace.holds(shared, "the namespace's"),
			t.root.lists(t.name+"/", shared, atRoot), later.lists(t.name+"/", shared, atRoot), namespace.lists("", shared, inNamespace),
			namespace.remove(shared), t.root.holds(shared, "the root's")),
		explained("a create was refused because the key exists in another place",
			t.root.create(inNamespace, "the root's", true), namespace.create(shared, "the namespace's", true)),
		explained("a delete at the root reached into a namespace",
			t.root.remove(shared), t.root.lacks(shared), namespace.holds(shared, "the namespace's")))
}

// ifNoMove ends the failures that a provider meets if it has no migration, and has not said so.
const ifNoMove = " (if the provider never moves the root's records into a namespace, set Harness.NeverMigrates)"

type record struct{ key, data string }

func (t *trial) namespacedPush(ctx context.Context) error {
	switch {
	case t.harness.OpenNamespacedSyncFixture == nil:
		return noFixture
	case t.harness.MarkNamespaceUpgradedFromSolo == nil:
		return noMark
	}
	// A lease ignores the key under writer/, and format 2 is what no marker means.
	wide := []record{
		{layout.Marker, `{"format":2}`}, {layout.Writer + t.name, "the lease"}, {layout.Lineage + t.name + "/head", "the lineage"},
		{layout.Own + t.name + "/deeper/record", "a named lease, or a log"},
	}
	ordinary := record{t.name + "/ordinary", "an ordinary record"}
	if err := t.plant(ctx, append(wide, ordinary)); err != nil {
		return err
	}
	f, namespace, err := t.upgradedFixture(ctx)
	if err != nil {
		return err
	}
	for _, r := range append(wide, ordinary) {
		t.own(namespace, r.key)
	}

	// Without this, a move that never ran would look like one that spared the lease.
	moveRan := explained("the push did not move an ordinary record, so it proves nothing: check that MarkNamespaceUpgradedFromSolo arms the move, and that the first push runs it"+ifNoMove,
		namespace.holds(ordinary.key, ordinary.data), t.root.lacks(ordinary.key))
	if t.harness.NeverMigrates {
		moveRan = explained("the harness says NeverMigrates, but the push migrated", t.root.holds(ordinary.key, ordinary.data), namespace.lacks(ordinary.key))
	}
	spared := func(by string) step { return t.spared(by, namespace, wide) }
	// A holder goes on renewing between syncs, and no sync may bring an older record back.
	renew := func(ctx context.Context) error {
		wide[1].data += ", renewed"
		return t.root.put(wide[1].key, wide[1].data)(ctx)
	}
	var second SyncFixture
	if err := inOrder(ctx,
		explained("Pull", f.Pull), spared("pull"),
		renew, f.write(pushedFile, t.name), explained("Push", f.Push), spared("push"), moveRan,
		explained("a second fixture did not get the pushed file", t.openAnother(f, &second), func(ctx context.Context) error {
			return inOrder(ctx, second.Pull, second.holds(pushedFile, t.name))
		}), spared("second pull")); err != nil {
		return err
	}
	// Whether later syncs work is for another case to judge. Here they must only do no harm.
	return inOrder(ctx,
		f.write("files/later.txt", t.name), attempt(f.Push), spared("second push"),
		attempt(f.Push), spared("push with nothing to send"),
		renew, attempt(f.Pull), spared("pull after a push"),
		second.write("files/elsewhere.txt", t.name), attempt(second.Push), spared("push from a second directory"),
		attempt(f.Pull), spared("pull of another's push"))
}

const pushedFile = "files/conformance.txt"

// requireEmptyRoot skips a case unless the root is free of other people's records, which a
// move would take. The lease's probe and its check of ages do not count: they say nothing,
// and are made again wherever they are missing.
func (t *trial) requireEmptyRoot(ctx context.Context) (probed bool, err error) {
	keys, err := t.root.List(ctx, "")
	if err != nil {
		return false, fmt.Errorf("listing the root: %w", err)
	}
	probed = slices.Contains(keys, layout.Probe)
	if keys = slices.DeleteFunc(keys, func(key string) bool { return key == layout.Probe || key == layout.AgeCheck }); len(keys) > 0 {
		return probed, rootInUse(keys...)
	}
	return probed, nil
}

func rootInUse(keys ...string) error {
	return skip(fmt.Sprintf("the root already holds records (%s), which the move could take: use an empty prefix", text.Some(keys)))
}

// plant creates records at an empty root.
func (t *trial) plant(ctx context.Context, records []record) error {
	if _, err := t.requireEmptyRoot(ctx); err != nil {
		return err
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
			return rootInUse(r.key)
		}
	}
	return nil
}

// spared expects the datastore-wide records at the root and nowhere else. It asks the handle
// that was open before, as a holder would, and a new one, as the next writer would.
func (t *trial) spared(by string, namespace store, wide []record) step {
	return fixedBy("Wherever the sync moves, copies or hides root records, skip each key for which controlplane.IsDatastoreWide holds, or use migrate.RootToNamespace",
		func(ctx context.Context) error {
			fresh, err := t.newHandle(ctx)
			if err != nil {
				return err
			}
			var steps []step
			for _, root := range []store{fresh, t.root} {
				for _, r := range wide {
					steps = append(steps,
						explained("the "+by+" did not leave a datastore-wide record as it was", root.holds(r.key, r.data)),
						explained("after the "+by+", a datastore-wide record can be read but is not listed, so a held lease would look free", root.listsAmong(r.key)))
				}
			}
			return inOrder(ctx, append(steps, namespace.lacksDatastoreWide(by))...)
		})
}

// listsAmong expects a key in the listing of its top folder, and in that of everything.
func (s store) listsAmong(key string) step {
	return func(ctx context.Context) error {
		for _, prefix := range []string{key[:strings.Index(key, "/")+1], ""} {
			keys, err := s.List(ctx, prefix)
			if err == nil && !slices.Contains(keys, key) {
				err = fmt.Errorf("it lacks %q", key)
			}
			if err != nil {
				return fmt.Errorf("the List of %q in %s: %w", prefix, s.place, err)
			}
		}
		return nil
	}
}

func (s store) lacksDatastoreWide(by string) step {
	return func(ctx context.Context) error {
		keys, err := s.List(ctx, "")
		if err != nil {
			return fmt.Errorf("listing the namespace: %w", err)
		}
		if keys = slices.DeleteFunc(keys, func(key string) bool { return !controlplane.IsDatastoreWide(key) }); len(keys) > 0 {
			return fmt.Errorf("the %s copied datastore-wide records into the namespace: %s", by, text.Some(keys))
		}
		return nil
	}
}
