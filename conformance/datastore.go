package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// ForDatastore returns the whole harness for a back end that is built on package
// controlplane and synced by package cachesync. It adds cases for the driver: swaps
// and their races, metadata, listings by folder, and ranges and parts if it has them.
//
// open is called many times, and must give the same records each time. The suite
// never closes what open returns: in a test, have open register that with
// t.Cleanup. The fixtures' directories are made inside scratchDir, which is
// required, and are left there.
func ForDatastore(open func(context.Context) (*controlplane.Datastore, error), scratchDir string) Harness {
	b := &backEnd{open: open, scratchDir: scratchDir}
	return Harness{Open: b.provider, OpenNamespacedSyncFixture: b.fixture, MarkNamespaceUpgradedFromSolo: b.markUpgraded, backEnd: b}
}

type backEnd struct {
	open       func(context.Context) (*controlplane.Datastore, error)
	scratchDir string
	dirs       sync.Map // those of its fixtures, as keys
}

// made reports whether a fixture is ours, and so synced by cachesync. A user may have put
// their own sync service into the harness.
func (b *backEnd) made(f SyncFixture) bool {
	if b == nil {
		return false
	}
	_, ok := b.dirs.Load(f.Dir)
	return ok
}

func (b *backEnd) datastore(ctx context.Context) (*controlplane.Datastore, error) {
	if b.open == nil || b.scratchDir == "" {
		return nil, errors.New("ForDatastore needs an open function and a scratch directory")
	}
	d, err := b.open(ctx)
	if err == nil && d == nil {
		err = errors.New("open returned no datastore")
	}
	return d, err
}

func (b *backEnd) provider(ctx context.Context) (controlplane.Provider, error) {
	d, err := b.datastore(ctx)
	if err != nil {
		return nil, err
	}
	return d.Provider(), nil
}

func (b *backEnd) fixture(ctx context.Context, namespace string) (SyncFixture, error) {
	d, err := b.datastore(ctx)
	if err != nil {
		return SyncFixture{}, err
	}
	if err := os.MkdirAll(b.scratchDir, 0o777); err != nil {
		return SyncFixture{}, err
	}
	dir, err := os.MkdirTemp(b.scratchDir, "cache-")
	if err != nil {
		return SyncFixture{}, err
	}
	b.dirs.Store(dir, true)
	service, err := cachesync.New(d, cachesync.Config{Dir: dir, Namespace: namespace})
	if err != nil {
		return SyncFixture{}, err
	}
	return SyncFixture{Dir: dir, Pull: plainly(service.Pull), Push: plainly(service.Push), Store: service.ControlPlaneStore()}, nil
}

func plainly(run func(context.Context, cachesync.Options) (cachesync.Result, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := run(ctx, cachesync.Options{})
		return err
	}
}

// markUpgraded gives a namespace an empty legacy index, unless it has one.
func (b *backEnd) markUpgraded(ctx context.Context, namespace string) error {
	if err := layout.CheckNamespace(namespace); err != nil {
		return err
	}
	d, err := b.datastore(ctx)
	if err != nil {
		return err
	}
	index := body(fmt.Sprintf(`{"version":1,"lastPulled":%q,"entries":{}}`, layout.Timestamp(time.Now())))
	_, err = d.Objects().Create(ctx, layout.Base(namespace)+layout.LegacyIndex, index, nil)
	if errors.Is(err, controlplane.ErrConflict) {
		return nil
	}
	return err
}
