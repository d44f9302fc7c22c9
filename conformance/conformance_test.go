package conformance_test

import (
	"context"
	"errors"
	"flag"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/probe"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMain(m *testing.M) { rig.MainSideBySide(m) }

const push = "namespaced-push"

func harness(t *testing.T, site *rig.Site) conformance.Harness {
	return conformance.ForDatastore(func(context.Context) (*controlplane.Datastore, error) { return site.Open(t), nil }, t.TempDir())
}

// hooked is a harness whose every driver call goes through hook.
func hooked(t *testing.T, site *rig.Site, hook rig.Hook) conformance.Harness {
	d := rig.Intercept(site.Open(t), controlplane.Options{Attempts: 1}, hook)
	return conformance.ForDatastore(func(context.Context) (*controlplane.Datastore, error) { return d, nil }, t.TempDir())
}

func requireCase(t *testing.T, r conformance.Report, name string, outcome conformance.Outcome, reason string) {
	t.Helper()
	for _, c := range r.Cases {
		if c.Name == name {
			require.Equal(t, outcome, c.Outcome, "%s: %s", name, c.Reason)
			require.Contains(t, c.Reason, reason)
			if outcome == conformance.Failed {
				require.ErrorContains(t, r.Err(), name+": "+c.Reason)
			}
			return
		}
	}
	require.Fail(t, "no such case", name)
}

func controlRecords(t *testing.T, site *rig.Site) (keys []string) {
	for _, key := range site.Keys(t) {
		if layout.InControl(key) && !strings.HasSuffix(key, "/") {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestEveryBackEndPassesEveryCaseAndNoRecordIsLeft(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		h := harness(t, site)
		h.EnforcesEveryCondition = site.Kind != rig.GCS && site.Kind != rig.Own
		report := conformance.Check(t.Context(), h)
		require.NoError(t, report.Err())
		requireCase(t, report, push, conformance.Passed, "")
		isDirectory := filepath.IsAbs(site.URL())
		for _, c := range report.Cases {
			if isDirectory && (c.Name == "driver-ranges" || c.Name == "driver-parts") {
				continue // it has no connection that could break
			}
			require.Equal(t, conformance.Case{Name: c.Name, Outcome: conformance.Passed}, c)
		}
		require.Empty(t, controlRecords(t, site))
	})
}

func TestRunMakesTheSameCasesSubtests(t *testing.T) {
	if strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		t.Skip("-run selects subtests, so the cases might not run")
	}
	t.Parallel()
	site := rig.New(t, rig.Memory)
	conformance.Run(t, harness(t, site))
	require.Contains(t, strings.Join(site.Keys(t), " "), "/files/conformance.txt", "nothing was pushed")
}

func TestThePushCaseRunsAgainAndBesideALeaseProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		require.NoError(t, probe.CreateOnly(t.Context(), site.Open(t).Root()))
		for range 2 {
			requireCase(t, conformance.Check(t.Context(), harness(t, site)), push, conformance.Passed, "")
		}
		require.Equal(t, []string{"_control/" + layout.Probe}, controlRecords(t, site))
	})
}

func TestWithoutAHookThePushCaseIsSkippedAndOnlyADeclarationFails(t *testing.T) {
	rig.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		for hook, remove := range map[string]func(*conformance.Harness){
			"OpenNamespacedSyncFixture":     func(h *conformance.Harness) { h.OpenNamespacedSyncFixture = nil },
			"MarkNamespaceUpgradedFromSolo": func(h *conformance.Harness) { h.MarkNamespaceUpgradedFromSolo = nil },
		} {
			h := harness(t, rig.New(t, rig.Memory))
			remove(&h)
			report := conformance.Check(t.Context(), h)
			requireCase(t, report, push, conformance.Skipped, hook)
			requireCase(t, report, "declaration", conformance.Failed, "declares datastoreWideLease, which needs the case namespaced-push to pass (skipped")
			requireCase(t, report, "declaration", conformance.Failed, "set Harness.NeverMigrates")

			neverMigrates := h
			neverMigrates.NeverMigrates = true
			for _, h := range []conformance.Harness{undeclared(h), neverMigrates} {
				report := conformance.Check(t.Context(), h)
				requireCase(t, report, push, conformance.Skipped, hook)
				require.NoError(t, report.Err())
			}
		}
	})
}

func TestARootThatHoldsRecordsSkipsThePushCaseAndIsUntouched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, key := range []string{"runs/1", "writer/fence-000000000007", "datastore-format"} {
			site := rig.New(t, rig.Memory)
			site.Plant(t, "_control/"+key, `{"format":3}`)
			report := conformance.Check(t.Context(), harness(t, site))
			requireCase(t, report, push, conformance.Skipped, `the root already holds records ("`+key+`")`)
			requireCase(t, report, "declaration", conformance.Failed, "use an empty prefix")
			require.Equal(t, map[string]string{"_control/" + key: `{"format":3}`}, site.Contents(t))
			for _, c := range report.Cases {
				require.True(t, c.Outcome != conformance.Failed || c.Name == "declaration", "%s: %s", c.Name, c.Reason)
			}
		}
	})
}

func TestAMarkerThatAppearsMeanwhileIsNotTheSuitesToRemove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		report := conformance.Check(t.Context(), hooked(t, site, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Is(rig.Write, layout.Marker) {
				site.Plant(t, call.Key, `{"format":2,"writtenBy":"a rival"}`)
			}
			return do(ctx)
		}))
		requireCase(t, report, push, conformance.Skipped, layout.Marker)
		require.Contains(t, site.Contents(t)["_control/"+layout.Marker], "a rival")
	})
}

func TestNeverMigratesMustBeTrue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := harness(t, rig.New(t, rig.Memory))
		h.NeverMigrates = true
		requireCase(t, conformance.Check(t.Context(), h), push, conformance.Failed, "says NeverMigrates, but the push migrated")

		h.MarkNamespaceUpgradedFromSolo = func(context.Context, string) error { return nil }
		requireCase(t, conformance.Check(t.Context(), h), push, conformance.Passed, "")

		h.NeverMigrates = false
		requireCase(t, conformance.Check(t.Context(), h), push, conformance.Failed, "set Harness.NeverMigrates")
	})
}

func TestACancelledRunFailsAndStillRemovesItsRecords(t *testing.T) {
	site := rig.New(t, rig.Memory)
	ctx, cancel := context.WithCancel(t.Context())
	h := harness(t, site)
	h.MarkNamespaceUpgradedFromSolo = func(context.Context, string) error { cancel(); return ctx.Err() }
	for _, c := range conformance.Check(ctx, h).Cases {
		require.Equal(t, conformance.Failed, c.Outcome, c.Name)
	}
	require.Empty(t, controlRecords(t, site))
}

func TestASlowRaceIsRunOnceAndNoKeyIsAlsoAFolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		written := make(chan string, 5000)
		h := hooked(t, rig.New(t, rig.Memory), func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Op == rig.Write {
				written <- call.Key
			}
			if call.Is(rig.Write, "/created-") {
				time.Sleep(2 * time.Second)
			}
			return do(ctx)
		})
		h.Racers = 3
		require.NoError(t, conformance.Check(t.Context(), h).Err())
		close(written)
		var keys []string
		for key := range written {
			keys = append(keys, key)
		}
		all := strings.Join(keys, " ")
		require.Equal(t, 3, strings.Count(all, "/created-"))
		for _, key := range keys {
			require.False(t, strings.Contains(all, key+"/"), key)
		}
	})
}

func TestABadHarnessIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		good := harness(t, rig.New(t, rig.Memory))
		opens := func(p controlplane.Provider, err error) conformance.Harness {
			return conformance.Harness{Open: func(context.Context) (controlplane.Provider, error) { return p, err }}
		}
		for says, h := range map[string]conformance.Harness{
			"Harness.Open is required":   {},
			"Harness.Racers":             {Open: good.Open, Racers: 1},
			"Harness.Open: no route":     opens(nil, errors.New("no route")),
			"returned no provider":       opens(nil, nil),
			"has no control-plane store": opens(provider{}, nil),
			"needs an open function":     conformance.ForDatastore(nil, t.TempDir()),
			"a fixture needs Dir": {Open: good.Open, OpenNamespacedSyncFixture: func(context.Context, string) (conformance.SyncFixture, error) {
				return conformance.SyncFixture{}, nil
			}},
		} {
			require.ErrorContains(t, conformance.Check(t.Context(), h).Err(), says)
		}
	})
}
