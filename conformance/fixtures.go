package conformance

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bucketplane/bucketplane/internal/layout"
)

// What the cases that need the provider's sync service share, and the case for its changes.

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

// upgradedFixture is fixture, with the move armed if the harness can do that.
func (t *trial) upgradedFixture(ctx context.Context) (SyncFixture, store, error) {
	if mark := t.harness.MarkNamespaceUpgradedFromSolo; mark != nil {
		if err := mark(ctx, t.name); err != nil {
			return SyncFixture{}, store{}, fmt.Errorf("Harness.MarkNamespaceUpgradedFromSolo: %w", err)
		}
	}
	return t.fixture(ctx)
}

// pullAndPush syncs a namespace, with the move armed, beside a folder of the trial's records.
// A provider that never migrates need not offer a fixture.
func (t *trial) pullAndPush(folder string) step {
	return func(ctx context.Context) error {
		if t.harness.OpenNamespacedSyncFixture == nil {
			return nil
		}
		f, namespace, err := t.upgradedFixture(ctx)
		if err != nil {
			return err
		}
		t.own(namespace, layout.Probe) // in case the push moves it, and the folder
		defer t.ownFolder(ctx, namespace, folder)
		// Whether the sync works is for the push case to judge.
		return inOrder(ctx, attempt(f.Pull), f.write(pushedFile, t.name), attempt(f.Push))
	}
}

// openAnother opens the same namespace in a second directory.
func (t *trial) openAnother(first SyncFixture, second *SyncFixture) step {
	return func(ctx context.Context) (err error) {
		if *second, _, err = t.fixture(ctx); err == nil && filepath.Clean(second.Dir) == filepath.Clean(first.Dir) {
			err = errors.New("each fixture needs a fresh Dir")
		}
		return err
	}
}

func (f SyncFixture) write(path, data string) step {
	return func(context.Context) error {
		file := filepath.Join(f.Dir, path)
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		return os.WriteFile(file, []byte(data), 0o666)
	}
}

func (f SyncFixture) remove(path string) step {
	return func(context.Context) error { return os.Remove(filepath.Join(f.Dir, path)) }
}

func (f SyncFixture) holds(path, want string) step {
	return func(context.Context) error {
		data, err := os.ReadFile(filepath.Join(f.Dir, path))
		if err == nil && string(data) != want {
			return fmt.Errorf("%s holds %.40q, and should hold %q", path, data, want)
		}
		return err
	}
}

func (f SyncFixture) lacks(path string) step {
	return func(context.Context) error {
		if _, err := os.Lstat(filepath.Join(f.Dir, path)); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is still there", path)
		}
		return nil
	}
}

func (t *trial) syncChanges(ctx context.Context) error {
	const notAsked skip = "Harness.SyncsChanges is not set"
	if t.harness.OpenNamespacedSyncFixture == nil {
		if t.harness.SyncsChanges {
			return errors.New("Harness.SyncsChanges needs Harness.OpenNamespacedSyncFixture")
		}
		return noFixture
	}
	if !t.harness.SyncsChanges && t.harness.backEnd == nil {
		return notAsked
	}
	// A datastore that is in use may rightly refuse a sync, as one in format 3 does.
	if _, err := t.requireEmptyRoot(ctx); err != nil {
		return err
	}
	here, _, err := t.fixture(ctx)
	if err != nil {
		return err
	}
	if !t.harness.SyncsChanges && !t.harness.backEnd.made(here) {
		return notAsked
	}
	var there, fresh SyncFixture
	if err := inOrder(ctx, t.openAnother(here, &there), t.openAnother(here, &fresh)); err != nil {
		return err
	}

	const edited, deleted, kept = "files/edited.txt", "files/inner/deleted.txt", "files/kept.txt"
	return inOrder(ctx,
		here.Pull, here.write(edited, "first"), here.write(deleted, "first"), here.write(kept, "first"),
		explained("a new file was not carried", here.Push, there.Pull, there.holds(edited, "first"), there.holds(deleted, "first")),
		explained("a repeated push failed, or changed a file", here.Push, here.Push, there.Pull, here.holds(kept, "first"), there.holds(kept, "first")),
		explained("an edit that kept the file's size was not carried", here.write(edited, "again"), here.Push, there.Pull, there.holds(edited, "again")),
		explained("a deletion was not carried", here.remove(deleted), here.Push, there.Pull, there.lacks(deleted), there.holds(kept, "first")),
		explained("an edit was not carried back", there.write(edited, "from there"), there.Push, here.Pull, here.holds(edited, "from there")),
		explained("a fresh directory did not get the result", fresh.Pull, fresh.holds(edited, "from there"), fresh.holds(kept, "first"), fresh.lacks(deleted)))
}
