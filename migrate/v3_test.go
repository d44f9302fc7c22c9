package migrate_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/migrate"
)

const markerKey = root + "datastore-format"

func enable(t *testing.T, d *controlplane.Datastore) error {
	return migrate.EnableV3(t.Context(), d.Provider(), d, migrate.V3Options{})
}

func TestEnableV3WritesTheMarkerOnce(t *testing.T) {
	const want = "{\n  \"format\": 3,\n  \"minReaderFormat\": 3,\n  \"writtenBy\": \"acme 1.0\"\n}\n"
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		for _, harmless := range []string{root + "writer/fence-000000000001", root + "lineage/head", infra + "k", "infra/_indexes/x", "emptied/_index/"} {
			site.Plant(t, harmless, "")
		}
		d := site.Open(t)
		require.NoError(t, migrate.EnableV3(t.Context(), d.Provider(), d, migrate.V3Options{WrittenBy: "acme 1.0"}))
		require.Equal(t, want, site.Contents(t)[markerKey])

		site.Plant(t, root+"written-since", "")
		var calls []rig.Call
		require.NoError(t, enable(t, watched(t, site, func(call rig.Call) error { calls = append(calls, call); return nil })))
		require.Equal(t, rig.Call{Op: rig.Read, Key: markerKey}, calls[0])
		require.Len(t, calls, 1)
	})
}

type undeclared struct{ controlplane.Provider }

func (undeclared) Capabilities() capability.Set { return capability.Set{} }

func TestEnableV3WithoutTheDeclarationMakesNoRequest(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		p := site.Proxy(t)
		d := p.Open(t)
		err := migrate.EnableV3(t.Context(), undeclared{d.Provider()}, d, migrate.V3Options{})
		require.ErrorAs(t, err, new(*capability.MissingError))
		require.ErrorContains(t, err, "datastoreWideLease")
		require.Zero(t, p.Connections())
	})
}

func TestEnableV3RefusesADatastoreInUseAndLeavesItUnchanged(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		d := site.Open(t)
		for _, c := range []struct{ key, data, says string }{
			{markerKey, `{"format":2}`, "marked as format 2"},
			{markerKey, `{"format":4,"minReaderFormat":3}`, "marked as format 4"},
			{markerKey, "", "is garbled"},
			{markerKey, `{"format":3,"pad":"` + strings.Repeat("x", 64<<10) + `"}`, "over 64 KiB"},
			{".datastore-index.json", "{}", "the root has a format-2 index (.datastore-index.json)"},
			{"_index/_meta.json", "{}", "the root has a format-2 index (_index/)"},
			{"infra/.datastore-index.json", "{}", `the namespace "infra" has a format-2 index (infra/.datastore-index.json)`},
			{"infra/_index/_meta.json", "{}", `the namespace "infra" has a format-2 index (infra/_index/)`},
			{root + "writers/x", "", `not datastore-wide ("writers/x")`},
		} {
			site.Plant(t, c.key, c.data)
			err := enable(t, d)
			require.ErrorIs(t, err, controlplane.ErrConflict, c.says)
			require.ErrorContains(t, err, c.says)
			require.Equal(t, map[string]string{c.key: c.data}, site.Contents(t))
			site.Remove(t, c.key)
		}
	})
}

func TestEnableV3WritesNothingAfterAFailedLook(t *testing.T) {
	broken := errors.New("server fault")
	for _, look := range []rig.Call{{Op: rig.Read, Key: markerKey}, {Op: rig.List}, {Op: rig.List, Key: "infra/"}, {Op: rig.List, Key: "infra/_index/"}, {Op: rig.List, Key: root}} {
		t.Run(fmt.Sprint(look), func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			site.Plant(t, "infra/_index/", "")
			require.ErrorIs(t, enable(t, watched(t, site, func(call rig.Call) error {
				if call == look {
					return broken
				}
				return nil
			})), broken)
			require.Equal(t, []string{"infra/_index/"}, site.Keys(t))
		})
	}
}

func TestEnableV3RefusesAnEndpointWithoutCreateOnly(t *testing.T) {
	for says, fault := range map[string]func(*rig.Exchange){
		"ignores create-only": (*rig.Exchange).IgnoreCondition,
		"has no create-only":  func(x *rig.Exchange) { x.Fail(http.StatusNotImplemented, "NotImplemented", "No") },
	} {
		rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
			p := site.Proxy(t)
			p.Fault(rig.Forever, rig.Write, "", fault)
			err := enable(t, p.Open(t))
			require.ErrorIs(t, err, controlplane.ErrUnsupported)
			require.ErrorContains(t, err, says)
			require.Empty(t, site.Keys(t))
		})
	}
}

func TestEnableV3NeverOverwritesARivalsMarker(t *testing.T) {
	for rival, want := range map[string]error{`{"format":3}`: nil, `{"format":2}`: controlplane.ErrConflict} {
		site := rig.New(t, rig.Memory)
		require.ErrorIs(t, enable(t, watched(t, site, func(call rig.Call) error {
			if call.Is(rig.Write, markerKey) {
				require.Equal(t, driver.IfAbsent, call.Condition)
				site.Plant(t, markerKey, rival)
			}
			return nil
		})), want)
		require.Equal(t, rival, site.Contents(t)[markerKey])
	}
}

func TestAProviderOfAnotherDatastoreIsRefused(t *testing.T) {
	upgraded, empty := rig.New(t, rig.Memory), rig.New(t, rig.Memory)
	upgraded.Upgrade(t, "infra")
	err := migrate.EnableV3(t.Context(), upgraded.Open(t).Provider(), empty.Open(t), migrate.V3Options{})
	require.ErrorContains(t, err, "must be the same")
	require.Len(t, upgraded.Keys(t), 1)
}

func TestEnableV3LeavesOnlyTheMarkerAndPassesALeftOverProbe(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		const leftOver = root + "conditional-write-probe-11111111-1111-4111-8111-111111111111"
		site.Plant(t, leftOver, "")
		require.NoError(t, enable(t, site.Open(t)))
		require.ElementsMatch(t, []string{leftOver, markerKey}, site.Keys(t))
	})
}
