package migrate_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/migrate"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	root  = "_control/"
	infra = "infra/_control/"
)

var (
	once     = controlplane.Options{Attempts: 1}
	wide     = []string{"datastore-format", "lineage/head", "writer/fence-000000000007"}
	ordinary = []string{"datastore-format.bak", "runs/1", "writers/x"}
)

// under returns records whose bytes are their own keys, by their place in the datastore.
func under(base string, keys ...string) map[string]string {
	records := map[string]string{}
	for _, key := range keys {
		records[base+key] = key
	}
	return records
}

func both(a, b map[string]string) map[string]string {
	maps.Copy(a, b)
	return a
}

// upgraded plants root records beside a namespace that will adopt them.
func upgraded(t *testing.T, site *rig.Site, keys ...string) {
	t.Helper()
	site.Upgrade(t, "infra")
	for key, data := range under(root, keys...) {
		site.Plant(t, key, data)
	}
}

func records(t *testing.T, site *rig.Site) map[string]string {
	t.Helper()
	all := site.Contents(t)
	maps.DeleteFunc(all, func(key, _ string) bool { return !layout.InControl(key) })
	return all
}

func move(t *testing.T, d *controlplane.Datastore, o migrate.Options) migrate.Report {
	t.Helper()
	report, err := migrate.RootToNamespace(t.Context(), d, "infra", o)
	require.NoError(t, err)
	return report
}

// watched returns a handle that calls before ahead of each request.
func watched(t *testing.T, site *rig.Site, before func(rig.Call) error) *controlplane.Datastore {
	return rig.Intercept(site.Open(t), once, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if err := before(call); err != nil {
			return err
		}
		return do(ctx)
	})
}

func TestOrdinaryRecordsMoveAndDatastoreWideOnesAreNeverEvenRead(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		upgraded(t, site, slices.Concat(wide, ordinary)...)
		site.Plant(t, "other/_control/runs/1", "runs/1")
		d := watched(t, site, func(call rig.Call) error {
			_, key, _ := strings.Cut(call.Key, root)
			assert.False(t, controlplane.IsDatastoreWide(key), "%v", call)
			return nil
		})
		require.Equal(t, migrate.Report{Moved: ordinary, Kept: wide}, move(t, d, migrate.Options{}))
		require.Equal(t, migrate.Report{Kept: wide}, move(t, d, migrate.Options{}))
		require.Equal(t, both(under("other/_control/", "runs/1"), both(under(root, wide...), under(infra, ordinary...))), records(t, site))
	})
}

func TestNothingMovesIntoANamespaceWithoutALegacyIndex(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		for _, key := range []string{root + "k", ".datastore-index.json", "infra/_index/_meta.json", "infra2/.datastore-index.json"} {
			site.Plant(t, key, "k")
		}
		require.Zero(t, move(t, site.Open(t), migrate.Options{}))
		require.Equal(t, under(root, "k"), records(t, site))
	})
}

func TestFailingToFindOutIsAnError(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		upgraded(t, site, "k")
		p := site.Proxy(t)
		for _, fault := range []func(*rig.Exchange){(*rig.Exchange).Deny, (*rig.Exchange).Drop, func(x *rig.Exchange) { x.WebPage(404) }} {
			p.Fault(rig.Forever, rig.Stat, layout.LegacyIndex, fault)
			_, err := migrate.RootToNamespace(t.Context(), p.OpenWith(t, once), "infra", migrate.Options{})
			require.ErrorContains(t, err, `whether the namespace "infra" was upgraded`)
		}
		require.Equal(t, under(root, "k"), records(t, site))
	})
}

func TestBadArgumentsAreRefusedBeforeAnyRequest(t *testing.T) {
	d := watched(t, rig.New(t, rig.Memory), func(rig.Call) error { return errors.New("sent") })
	_, err := migrate.RootToNamespace(t.Context(), d, "", migrate.Options{})
	require.ErrorIs(t, err, controlplane.ErrInvalidKey)
	_, err = migrate.RootToNamespace(t.Context(), d, "infra", migrate.Options{Concurrency: -1})
	require.ErrorContains(t, err, "Concurrency")
	_, err = migrate.RootToNamespace(t.Context(), nil, "infra", migrate.Options{})
	require.ErrorContains(t, err, "nil")
}

func TestOtherBytesInTheNamespaceAreKeptAndReportedAsADryRunForetells(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		upgraded(t, site, "differs", "equal", "new", "writer/x")
		site.Plant(t, infra+"differs", "other bytes")
		site.Plant(t, infra+"equal", "equal")
		want := migrate.Report{Moved: []string{"equal", "new"}, Kept: []string{"writer/x"}, Conflicts: []string{"differs"}}

		readOnly := watched(t, site, func(call rig.Call) error {
			assert.False(t, call.Mutates(), "%v", call)
			return nil
		})
		require.Equal(t, want, move(t, readOnly, migrate.Options{DryRun: true}))
		require.Equal(t, want, move(t, site.Open(t), migrate.Options{}))
		after := both(under(root, "differs", "writer/x"), under(infra, "equal", "new"))
		after[infra+"differs"] = "other bytes"
		require.Equal(t, after, records(t, site))
	})
}

func TestARecordThatCannotMoveStaysAndStopsNoOther(t *testing.T) {
	site, long, huge := rig.New(t, rig.Memory), strings.Repeat("k", 1015), strings.Repeat("x", layout.MaxRecord+1)
	upgraded(t, site, "blocked", "fine", "foreign\b", long)
	site.Plant(t, root+"huge", huge)
	site.Plant(t, infra+"blocked", huge)
	for _, dryRun := range []bool{true, false} {
		require.Equal(t, migrate.Report{Moved: []string{"fine"}, Kept: []string{"foreign\b", "huge", long}, Conflicts: []string{"blocked"}},
			move(t, site.Open(t), migrate.Options{DryRun: dryRun}))
	}
	require.Len(t, site.Keys(t), 7)
}

func TestAChangeInMidMoveIsNeverLost(t *testing.T) {
	for name, c := range map[string]struct {
		rewrite   map[string]string // lands after the copy, before the delete
		want      map[string]string
		conflicts []string
	}{
		"the source": {map[string]string{root + "k": "new"}, map[string]string{infra + "k": "new"}, nil},
		"the source and the copy": {map[string]string{root + "k": "new", infra + "k": "theirs"},
			map[string]string{root + "k": "new", infra + "k": "theirs"}, []string{"k"}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, site *rig.Site) {
				upgraded(t, site, "k")
				var first sync.Once
				report := move(t, watched(t, site, func(call rig.Call) error {
					if call.Op == rig.Stat && call.Key == root+"k" {
						first.Do(func() {
							for key, data := range c.rewrite {
								site.Plant(t, key, data)
							}
						})
					}
					return nil
				}), migrate.Options{})
				require.Equal(t, c.conflicts, report.Conflicts)
				require.Equal(t, c.want, records(t, site))
			})
		})
	}
}

func TestASourceThatKeepsChangingEndsTheMoveAndStays(t *testing.T) {
	site, value := rig.New(t, rig.Memory), ""
	upgraded(t, site, "k")
	_, err := migrate.RootToNamespace(t.Context(), watched(t, site, func(call rig.Call) error {
		if call.Op == rig.Delete {
			value += "+"
			site.Plant(t, root+"k", value)
		}
		return nil
	}), "infra", migrate.Options{})
	require.ErrorContains(t, err, "keeps changing")
	require.Equal(t, value, records(t, site)[root+"k"])
}

func TestTheSourceStaysAfterAnUnknownOutcome(t *testing.T) {
	site := rig.New(t, rig.Memory)
	upgraded(t, site, "k")
	report, err := migrate.RootToNamespace(t.Context(), watched(t, site, func(call rig.Call) error {
		if strings.HasPrefix(call.Key, infra) {
			return errors.New("connection reset")
		}
		return nil
	}), "infra", migrate.Options{})
	require.ErrorIs(t, err, controlplane.ErrOutcomeUnknown)
	require.Zero(t, report)
	require.Equal(t, under(root, "k"), records(t, site))
}
