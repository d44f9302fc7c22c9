package conformance_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// The red checks: broken providers, each of which the suite must fail.

type store = controlplane.WritableControlPlaneStore

type provider struct {
	declared capability.Set
	store    store
}

func (provider) Type() string                        { return "broken" }
func (p provider) Capabilities() capability.Set      { return p.declared }
func (p provider) DatastoreControlPlaneStore() store { return p.store }

func withProvider(h conformance.Harness, change func(*provider)) conformance.Harness {
	open := h.Open
	h.Open = func(ctx context.Context) (controlplane.Provider, error) {
		good, err := open(ctx)
		if err != nil {
			return nil, err
		}
		p := provider{good.Capabilities(), good.DatastoreControlPlaneStore()}
		change(&p)
		return p, nil
	}
	return h
}

func undeclared(h conformance.Harness) conformance.Harness {
	return withProvider(h, func(p *provider) { p.declared = capability.Set{} })
}

func withFixture(h conformance.Harness, change func(f *conformance.SyncFixture, namespace string)) conformance.Harness {
	open := h.OpenNamespacedSyncFixture
	h.OpenNamespacedSyncFixture = func(ctx context.Context, namespace string) (conformance.SyncFixture, error) {
		f, err := open(ctx, namespace)
		change(&f, namespace)
		return f, err
	}
	return h
}

func afterPush(h conformance.Harness, extra func(namespace string)) conformance.Harness {
	return withFixture(h, func(f *conformance.SyncFixture, namespace string) {
		push := f.Push
		f.Push = func(ctx context.Context) error {
			defer extra(namespace)
			return push(ctx)
		}
	})
}

func TestAPushThatMovesEveryRootRecordFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		report := conformance.Check(t.Context(), afterPush(harness(t, site), func(namespace string) { site.MoveEverything(t, namespace) }))
		requireCase(t, report, push, conformance.Failed, "the push did not leave a datastore-wide record as it was")
		requireCase(t, report, "declaration", conformance.Failed, "datastoreWideLease")
		require.Empty(t, controlRecords(t, site))
	})
}

func TestAPushThatCopiesChangesOrDropsAnyDatastoreWideRecordFails(t *testing.T) {
	rig.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		for _, prefix := range []string{"_control/writer/", "_control/lineage/", "_control/datastore-format"} {
			site := rig.New(t, rig.Memory)
			for says, harm := range map[string]func(namespace, key, data string){
				"copied datastore-wide records": func(namespace, key, data string) { site.Plant(t, namespace+"/"+key, data) },
				"holds other bytes":             func(_, key, data string) { site.Plant(t, key, data+" ") },
				"should hold":                   func(_, key, _ string) { site.Remove(t, key) },
			} {
				requireCase(t, conformance.Check(t.Context(), afterPush(harness(t, site), func(namespace string) {
					for key, data := range site.Contents(t) {
						if strings.HasPrefix(key, prefix) {
							harm(namespace, key, data)
						}
					}
				})), push, conformance.Failed, says)
			}
		}
	})
}

func TestAHookThatDoesNotArmTheMoveFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := harness(t, rig.New(t, rig.Memory))
		h.MarkNamespaceUpgradedFromSolo = func(context.Context, string) error { return nil }
		requireCase(t, conformance.Check(t.Context(), h), push, conformance.Failed, "did not move an ordinary record")
	})
}

func TestDeclaringAndSkippingThePushCaseFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report := conformance.Check(t.Context(), conformance.Harness{Open: harness(t, rig.New(t, rig.Memory)).Open})
		requireCase(t, report, push, conformance.Skipped, "is not set")
		requireCase(t, report, "declaration", conformance.Failed, "declares datastoreWideLease")
	})
}

func TestASyncThatCarriesNoFilesFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := withFixture(harness(t, rig.New(t, rig.Memory)), func(f *conformance.SyncFixture, _ string) {
			f.Pull = func(context.Context) error { return nil }
		})
		requireCase(t, conformance.Check(t.Context(), h), push, conformance.Failed, "did not get the pushed file")
	})
}

func TestAStoreBoundToANamespaceFails(t *testing.T) {
	inFakeTime(t, "from the start", func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		infra, err := site.Open(t).Namespace("infra")
		require.NoError(t, err)
		h := withProvider(harness(t, site), func(p *provider) { p.store = infra })
		requireCase(t, conformance.Check(t.Context(), h), push, conformance.Failed, "the root must be able to hold")
	})
	inFakeTime(t, "by its first sync", func(t *testing.T) {
		h := harness(t, rig.New(t, rig.Memory))
		p, err := h.Open(t.Context())
		require.NoError(t, err)
		bound := &struct{ store }{p.DatastoreControlPlaneStore()}
		h = withProvider(h, func(p *provider) { p.store = bound })
		h = withFixture(h, func(f *conformance.SyncFixture, _ string) { bound.store = f.Store })
		report := conformance.Check(t.Context(), h)
		requireCase(t, report, push, conformance.Failed, "did not leave a datastore-wide record")
		requireCase(t, report, "namespace-isolation", conformance.Failed, "must not share records")
	})
}

type checksThenWrites struct{ store }

func (s checksThenWrites) PutIfAbsent(ctx context.Context, key string, data []byte) (bool, error) {
	if _, err := s.Get(ctx, key); !errors.Is(err, controlplane.ErrNotFound) {
		return false, err
	}
	time.Sleep(time.Millisecond) // the round trip between the two
	return true, s.Put(ctx, key, data)
}

type hidesEndedContext struct{ store }

func (s hidesEndedContext) Get(ctx context.Context, key string) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, controlplane.ErrNotFound
	}
	return s.store.Get(ctx, key)
}

type listsSiblings struct{ store }

func (s listsSiblings) List(ctx context.Context, prefix string) ([]string, error) {
	return s.store.List(ctx, strings.TrimSuffix(prefix, "/"))
}

type listsUnsorted struct{ store }

func (s listsUnsorted) List(ctx context.Context, prefix string) ([]string, error) {
	keys, err := s.store.List(ctx, prefix)
	slices.Reverse(keys)
	return keys, err
}

type losesEmptyRecords struct{ store }

func (s losesEmptyRecords) Get(ctx context.Context, key string) ([]byte, error) {
	data, err := s.store.Get(ctx, key)
	if err == nil && len(data) == 0 {
		return nil, controlplane.ErrNotFound
	}
	return data, err
}

func TestAStoreThatBreaksTheContractFails(t *testing.T) {
	rig.Slow(t)
	for name, c := range map[string]struct {
		wrap        func(store) store
		fails, says string
	}{
		"a create that checks, then writes": {func(s store) store { return checksThenWrites{s} }, "create-race", "8 of 8 racers"},
		"an ended context as not found":     {func(s store) store { return hidesEndedContext{s} }, "ended-context", "Get reports an ended context as ErrNotFound"},
		"a listing with siblings":           {func(s store) store { return listsSiblings{s} }, "list-by-prefix", "/a-b"},
		"an unsorted listing":               {func(s store) store { return listsUnsorted{s} }, "list-by-prefix", "out of order"},
		"an empty record as not found":      {func(s store) store { return losesEmptyRecords{s} }, "empty-record", "should hold"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = c.wrap(p.store) })
				requireCase(t, conformance.Check(t.Context(), h), c.fails, conformance.Failed, c.says)
			})
		})
	}
}

func TestEveryCaseThatMeetsAnUnsortedListingSaysToSortIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = listsUnsorted{p.store} })
		report := conformance.Check(t.Context(), h)
		for _, name := range []string{"list-by-prefix", "namespace-isolation", "unusual-keys", "long-listing"} {
			requireCase(t, report, name, conformance.Failed, "out of order. Fix: Sort the whole keys")
		}
		for _, c := range report.Cases {
			if c.Outcome == conformance.Failed && !strings.Contains(c.Reason, "Mend the other cases first") {
				require.Regexp(t, `^(List of|a listing of) .* as slices.Sort does$`, c.Reason, c.Name)
			}
		}
	})
}
