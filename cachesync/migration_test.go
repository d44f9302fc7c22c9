package cachesync_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

var (
	wide     = files{"_control/writer/fence-000000000007": "7", "_control/lineage/x": "l", "_control/datastore-format": `{"format":2}`}
	ordinary = files{"_control/writers/x": "w", "_control/datastore-format.bak": "b", "_control/heartbeats/1": "h"}
)

func plantRecords(t *testing.T, site *rig.Site) {
	for _, records := range []files{wide, ordinary} {
		for key, data := range records {
			site.Plant(t, key, data)
		}
	}
}

func requireMoved(t *testing.T, site *rig.Site, moved bool) {
	t.Helper()
	bucket := site.Contents(t)
	require.Subset(t, bucket, wide)
	for key := range wide {
		require.NotContains(t, bucket, "infra/"+key)
	}
	for key, data := range ordinary {
		is, isNot := key, "infra/"+key
		if moved {
			is, isNot = isNot, is
		}
		require.Equal(t, data, bucket[is])
		require.NotContains(t, bucket, isNot)
	}
}

func TestOnlyAPushIntoAnUpgradedNamespaceMovesRecords(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		plantRecords(t, site)
		site.Upgrade(t, "infra")
		c := newCache(t, site)
		c.pull()
		requireMoved(t, site, false)

		require.Len(t, c.push().Migration.Moved, len(ordinary), "even with nothing to upload")
		requireMoved(t, site, true)

		site.Plant(t, "_control/later", "x")
		require.Zero(t, c.write(files{"f": "1"}).push().Migration, "it has succeeded once")
	})
}

func TestANamespaceThatWasNeverUpgradedAdoptsNothing(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		plantRecords(t, site)
		c := newCache(t, site)
		c.write(files{"f": "1"}).push()
		c.write(files{"f": "2"}).push()
		newCache(t, site).write(files{"g": "3"}).push() // it has only _index/ by now
		requireMoved(t, site, false)
	})
}

func TestAnUnusableLegacyIndexStopsThePushBeforeAnythingMoves(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		plantRecords(t, site)
		site.Plant(t, "infra/.datastore-index.json", "{}")
		before := site.Contents(t)
		for _, f := range []files{{}, {"f": "1"}} {
			_, err := newCache(t, site).write(f).Push(t.Context(), plainly)
			require.ErrorContains(t, err, "infra/.datastore-index.json")
			require.Equal(t, before, site.Contents(t))
		}
	})
}

func TestAFailedMoveIsTriedAgainAndAConflictOnlyWarns(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		site.Upgrade(t, "infra")
		site.Plant(t, "_control/r", "root's")
		site.Plant(t, "infra/_control/r", "namespace's")
		proxy := site.Proxy(t)
		c := newCache(t, proxy.Site).write(files{"f": "1"})
		proxy.Fault(1, rig.List, "_control/", (*rig.Exchange).Deny)
		_, err := c.Push(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrAccessDenied)

		result := c.push()
		require.Equal(t, []string{"r"}, result.Migration.Conflicts)
		require.Equal(t, []string{"f"}, result.Copied)
	})
}

func TestTheMarkerCanStopBothDirections(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		a, b := pair(t, proxy.Site, files{"f": "1"})
		a.write(files{"f": "2"}).push()
		b.write(files{"g": "3"})
		stopped := func(why string) {
			before := site.Contents(t)
			_, err := b.Pull(t.Context(), forced)
			require.ErrorContains(t, err, why)
			_, err = b.Push(t.Context(), forced)
			require.ErrorContains(t, err, why)
			require.Equal(t, before, site.Contents(t))
			require.Equal(t, files{"f": "1", "g": "3"}, b.files())
		}
		for marker, why := range map[string]string{`{"format":3}`: "format 3", `{"format":4,"minReaderFormat":3}`: "format 4", `{}`: "garbled"} {
			site.Plant(t, "_control/datastore-format", marker)
			stopped(why)
		}
		site.Plant(t, "_control/datastore-format", `{"format":3,"minReaderFormat":2}`)
		proxy.Fault(2, rig.Read, "datastore-format", (*rig.Exchange).Deny)
		stopped("access denied")
		require.Len(t, b.pull().Copied, 1)
	})
}
