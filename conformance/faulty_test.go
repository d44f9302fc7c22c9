package conformance_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// More red checks: faults that show only in some records, at some times or in some syncs.

// altered is our own store with some methods replaced.
type altered struct {
	*controlplane.Store
	read    func(ctx context.Context, key string) (controlplane.Record, error)
	putOnce func(ctx context.Context, key string, data []byte) error
	create  func(ctx context.Context, key string, data []byte) (bool, error)
	list    func(ctx context.Context, prefix string) ([]string, error)
	delete  func(ctx context.Context, key string) error
}

func (s altered) Read(ctx context.Context, key string) (controlplane.Record, error) {
	return s.read(ctx, key)
}
func (s altered) PutOnce(ctx context.Context, key string, data []byte) error {
	return s.putOnce(ctx, key, data)
}
func (s altered) PutIfAbsent(ctx context.Context, key string, data []byte) (bool, error) {
	return s.create(ctx, key, data)
}
func (s altered) List(ctx context.Context, prefix string) ([]string, error) {
	return s.list(ctx, prefix)
}
func (s altered) Delete(ctx context.Context, key string) error { return s.delete(ctx, key) }

// faulty is a bucket in memory, and a harness that a test is making faulty.
type faulty struct {
	*testing.T
	site *rig.Site
	root *controlplane.Store
	conformance.Harness
	store *altered
}

func newFaulty(t *testing.T) *faulty {
	site := rig.New(t, rig.Memory)
	root := site.Open(t).Root()
	f := &faulty{T: t, site: site, root: root, store: &altered{root, root.Read, root.PutOnce, root.PutIfAbsent, root.List, root.Delete}}
	f.Harness = withProvider(harness(t, site), func(p *provider) { p.store = f.store })
	return f
}

func (f *faulty) changeAges(change func(key string, age time.Duration) time.Duration) {
	f.store.read = func(ctx context.Context, key string) (controlplane.Record, error) {
		record, err := f.root.Read(ctx, key)
		if err == nil {
			record.Age = change(key, record.Age)
		}
		return record, err
	}
}

func (f *faulty) hideFromListings(hidden func(key string) bool) {
	f.store.list = func(ctx context.Context, prefix string) ([]string, error) {
		keys, err := f.root.List(ctx, prefix)
		return slices.DeleteFunc(keys, hidden), err
	}
}

// move takes the root's records under a prefix into a namespace.
func (f *faulty) move(namespace, prefix string) {
	for key, data := range f.site.Contents(f.T) {
		if strings.HasPrefix(key, "_control/"+prefix) {
			f.site.Plant(f.T, namespace+"/"+key, data)
			f.site.Remove(f.T, key)
		}
	}
}

// afterSync calls harm after each sync, with all that its directory has done, as "pull push".
func (f *faulty) afterSync(harm func(namespace, history string)) {
	f.Harness = withFixture(f.Harness, func(fixture *conformance.SyncFixture, namespace string) {
		var history []string
		for name, sync := range map[string]*func(context.Context) error{"pull": &fixture.Pull, "push": &fixture.Push} {
			sound := *sync
			*sync = func(ctx context.Context) error {
				history = append(history, name)
				defer harm(namespace, strings.Join(history, " "))
				return sound(ctx)
			}
		}
	})
}

func (f *faulty) moveTheLeaseAfter(history string) {
	f.afterSync(func(namespace, sofar string) {
		if sofar == history {
			f.move(namespace, "writer/")
		}
	})
}

var faults = map[string]struct {
	fails, says string
	plant       func(f *faulty)
}{
	"an age that an overwrite does not reset": {"record-age", "Age is not reset by Put", func(f *faulty) {
		var born sync.Map
		f.store.create = func(ctx context.Context, key string, data []byte) (bool, error) {
			born.LoadOrStore(key, time.Now())
			return f.root.PutIfAbsent(ctx, key, data)
		}
		f.changeAges(func(key string, age time.Duration) time.Duration {
			at, _ := born.LoadOrStore(key, time.Now().Add(-age))
			return max(time.Since(at.(time.Time)).Truncate(time.Second)-time.Second, 0) // as a cloud tells it
		})
	}},
	"an age that runs fast": {"record-age", "Age is overstated", func(f *faulty) {
		f.changeAges(func(_ string, age time.Duration) time.Duration { return age * 3 / 2 })
	}},
	"an age that is rounded up": {"record-age", "Age is overstated", func(f *faulty) {
		f.changeAges(func(_ string, age time.Duration) time.Duration { return (age + time.Second - 1).Truncate(time.Second) })
	}},
	"a PutOnce that fails": {"put-once", "PutOnce in the root: not implemented", func(f *faulty) {
		f.store.putOnce = func(context.Context, string, []byte) error { return errors.New("not implemented") }
	}},
	"a PutOnce that stores nothing": {"put-once", "PutOnce stored nothing", func(f *faulty) {
		f.store.putOnce = func(context.Context, string, []byte) error { return nil }
	}},
	"heartbeats that are dropped": {"writer-lease", "could not renew", func(f *faulty) {
		f.store.putOnce = func(ctx context.Context, key string, data []byte) error {
			if strings.HasPrefix(key, "writer/") {
				return nil
			}
			return f.root.PutOnce(ctx, key, data)
		}
	}},
	"a create that keeps 64 bytes": {"large-record", "PutIfAbsent did not keep a record of 64 KiB", func(f *faulty) {
		f.store.create = func(ctx context.Context, key string, data []byte) (bool, error) {
			return f.root.PutIfAbsent(ctx, key, data[:min(len(data), 64)])
		}
	}},
	"a listing that stops at 1,000": {"long-listing", "stops at 1000 of", func(f *faulty) {
		f.store.list = func(ctx context.Context, prefix string) ([]string, error) {
			keys, err := f.root.List(ctx, prefix)
			return keys[:min(len(keys), 1000)], err
		}
	}},
	"a prefix that ignores case": {"list-by-prefix", "the prefix ignores case", func(f *faulty) {
		f.store.list = func(ctx context.Context, prefix string) ([]string, error) {
			keys, err := f.root.List(ctx, "")
			return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(strings.ToLower(key), strings.ToLower(prefix)) }), err
		}
	}},
	"a listing that lags behind a create": {"list-after-write", "a listing lags behind PutIfAbsent", func(f *faulty) {
		var unindexed sync.Map
		f.store.create = func(ctx context.Context, key string, data []byte) (bool, error) {
			unindexed.Store(key, time.Now().Add(50*time.Millisecond))
			return f.root.PutIfAbsent(ctx, key, data)
		}
		f.hideFromListings(func(key string) bool {
			until, ok := unindexed.Load(key)
			return ok && time.Now().Before(until.(time.Time))
		})
	}},
	"a lease that is no longer listed after a push": {push, "can be read but is not listed", func(f *faulty) {
		f.afterSync(func(_, history string) {
			if history == "pull push" {
				f.hideFromListings(func(key string) bool { return strings.HasPrefix(key, "writer/") })
			}
		})
	}},
	"a create that looks into namespaces": {"namespace-isolation", "refused because the key exists in another place", func(f *faulty) {
		f.store.create = func(ctx context.Context, key string, data []byte) (bool, error) {
			if slices.ContainsFunc(f.site.Keys(f.T), func(other string) bool { return strings.HasSuffix(other, "/_control/"+key) }) {
				return false, ctx.Err()
			}
			return f.root.PutIfAbsent(ctx, key, data)
		}
	}},
	"a delete that fails for a key that was never written": {"missing-record", "deleting a key that was never written failed", func(f *faulty) {
		var deleted sync.Map
		f.store.delete = func(ctx context.Context, key string) error {
			if _, before := deleted.LoadOrStore(key, true); !before {
				if _, err := f.root.Get(ctx, key); err != nil {
					return err
				}
			}
			return f.root.Delete(ctx, key)
		}
	}},
	"a move that takes our own folder": {push, "lineage/bucketplane/", func(f *faulty) {
		f.afterSync(func(namespace, _ string) { f.move(namespace, "lineage/bucketplane/") })
	}},
	"a move at the second push":   {push, "the second push did not leave", func(f *faulty) { f.moveTheLeaseAfter("pull push push") }},
	"a move at the first pull":    {push, "the pull did not leave", func(f *faulty) { f.moveTheLeaseAfter("pull") }},
	"a move at a pull after that": {push, "the pull after a push did not leave", func(f *faulty) { f.moveTheLeaseAfter("pull push push push pull") }},
	"a move of real fences only": {"writer-lease", "the holder lost the lease", func(f *faulty) {
		f.afterSync(func(namespace, _ string) { f.move(namespace, "writer/fence-") })
	}},
	"a listing without real fences": {"writer-lease", "a free lease was not granted", func(f *faulty) {
		f.hideFromListings(func(key string) bool { return strings.HasPrefix(key, "writer/fence-") })
	}},
	"a lease that always looks released": {"writer-lease", "a rival was granted", func(f *faulty) {
		listings := 0
		f.store.list = func(ctx context.Context, prefix string) ([]string, error) {
			keys, err := f.root.List(ctx, prefix)
			if slices.Contains(keys, "writer/fence-000000000001") {
				if listings++; listings > 1 { // the first is the holder's own check
					keys = append(keys, "writer/released-000000000001")
				}
			}
			return keys, err
		}
	}},
	"a sync that carries no deletion": {"sync-changes", "a deletion was not carried", func(f *faulty) {
		f.Harness = withFixture(f.Harness, func(fixture *conformance.SyncFixture, _ string) {
			pull, dir := fixture.Pull, fixture.Dir
			fixture.Pull = func(ctx context.Context) error { // it keeps what it had
				path := filepath.Join(dir, "files", "inner", "deleted.txt")
				if data, err := os.ReadFile(path); err == nil {
					defer func() { _, _ = os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666) }()
				}
				return pull(ctx)
			}
		})
	}},
	"a swap that checks, then writes": {"driver-swap-race", "8 of 8 racers were told that they swapped", func(f *faulty) {
		f.Harness = overDriver(f.T, func(b driver.Bucket) driver.Bucket { return swapsInTwoSteps{b} })
	}},
}

type swapsInTwoSteps struct{ driver.Bucket }

func (b swapsInTwoSteps) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	if o.Condition.Kind == driver.IfVersion {
		if now, err := b.Stat(ctx, key); err != nil || now.Version != o.Condition.Version {
			return driver.Attrs{}, driver.ErrConflict
		}
		time.Sleep(time.Millisecond) // the round trip between the two
		o.Condition = driver.Condition{}
	}
	return b.Bucket.Write(ctx, key, body, o)
}

func TestAFaultIsNamedWithItsFix(t *testing.T) {
	rig.Slow(t)
	for name, c := range faults {
		inFakeTime(t, name, func(t *testing.T) {
			f := newFaulty(t)
			c.plant(f)
			report := conformance.Check(t.Context(), f.Harness)
			requireCase(t, report, c.fails, conformance.Failed, c.says)
			requireCase(t, report, c.fails, conformance.Failed, ". Fix: ")
		})
	}
	inFakeTime(t, "no fault", func(t *testing.T) { require.NoError(t, conformance.Check(t.Context(), newFaulty(t).Harness).Err()) })
}

func inFakeTime(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestChangesAreCheckedOnlyForOurSyncOrOnRequest(t *testing.T) {
	for name, asks := range map[string]bool{"not asked": false, "asked": true} {
		inFakeTime(t, name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			h := harness(t, site) // ForDatastore's, with a sync service that knows no deletions
			h.SyncsChanges, h.OpenNamespacedSyncFixture = asks, func(_ context.Context, namespace string) (conformance.SyncFixture, error) {
				sync := acmeSync{site.Open(t), namespace, t.TempDir()}
				store, err := sync.datastore.Namespace(namespace)
				return conformance.SyncFixture{Dir: sync.dir, Pull: sync.Pull, Push: sync.Push, Store: store}, err
			}
			if report := conformance.Check(t.Context(), h); asks {
				requireCase(t, report, "sync-changes", conformance.Failed, "a deletion was not carried")
			} else {
				requireCase(t, report, "sync-changes", conformance.Skipped, "SyncsChanges")
				require.NoError(t, report.Err())
			}
		})
	}
}

func TestAStoreWithOnlyTheFiveMethodsPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report := conformance.Check(t.Context(), withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = struct{ store }{p.store} }))
		require.NoError(t, report.Err())
		requireCase(t, report, "writer-lease", conformance.Passed, "")
		requireCase(t, report, "record-age", conformance.Skipped, "AgeReader")
	})
}
