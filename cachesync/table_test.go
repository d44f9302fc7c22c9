package cachesync_test

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// A large directory keeps its bases in a table beside the state.

// table returns the name of the cache's only table.
func (c *cache) table() string {
	c.t.Helper()
	tables := slices.Collect(maps.Keys(c.filesIn(".bucketplane/bases-")))
	require.Len(c.t, tables, 1)
	return tables[0]
}

func TestASyncOfOneFileAmongManyStoresOnlyThat(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a, b := memoryPair(t, rig.New(t, rig.Memory), numbered("docs", 1100))
		time.Sleep(time.Minute)
		a.push() // the files are old enough now for their stamps to be stored
		tables := []string{a.table(), b.table()}

		a.remove("docs/007").write(files{"docs/008": "edited", "new": "1"}).push()
		b.pull()
		require.Equal(t, a.files(), b.files())
		for i, c := range []*cache{a, b} {
			require.Zero(t, c.push())
			require.Zero(t, c.pull())
			require.Equal(t, tables[i], c.table())
			require.Less(t, len(c.state()), 1500)
		}
	})
}

func TestAStateWhoseTableIsDamagedIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(c *cache, table, data string){
		"missing":   func(c *cache, table, _ string) { c.remove(table) },
		"empty":     func(c *cache, table, _ string) { c.write(files{table: ""}) },
		"cut short": func(c *cache, table, data string) { c.write(files{table: data[:len(data)/2]}) },
		"a bit":     func(c *cache, table, data string) { c.write(files{table: data[:20] + string(data[20]^1) + data[21:]}) },
		"a folder":  func(c *cache, table, _ string) { c.remove(table).write(files{table + "/f": ""}) },
	} {
		t.Run(name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			c := newMemoryCache(t, site.Open(t))
			c.SetMostRecentBases(0)
			c.write(files{"a": "1", "b": "2"}).push()
			damage(c, c.table(), c.everything()[c.table()])
			before := c.state()

			_, err := c.Push(t.Context(), forced)
			require.ErrorIs(t, err, cachesync.ErrStateMismatch)
			require.ErrorContains(t, err, "damaged: remove it and pull")
			require.Equal(t, before, c.state())
			require.Zero(t, c.remove(statePath).pull(), "as the message advises")
			requirePublished(t, site, c.files())
		})
	}
}

func TestATableThatNoStateNamesDoesNotKeepTheDiskFull(t *testing.T) {
	t.Parallel()
	c := newMemoryCache(t, rig.New(t, rig.Memory).Open(t))
	c.SetMostRecentBases(10)
	c.write(numbered("docs", 200)).push()
	leftByAKill := ".bucketplane/bases-AAAAAAAAAAAAAAAAAAAAAAAAAA"
	c.write(files{leftByAKill: c.everything()[c.table()] + strings.Repeat(".", 20_000), "docs/000": "edited"})
	c.memory.SetCapacity(c.memory.Used())
	c.status()
	require.Contains(t, c.everything(), leftByAKill, "a status has no lock, and another run may be about to name it")
	require.Len(t, c.push().Copied, 1)
}

func TestAStatusThatIsOvertakenByANewTableReadsThat(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t))
	c.SetMostRecentBases(0)
	c.write(files{"f": "0"}).push()
	old := c.table()
	var overtaken atomic.Bool
	c.memory.Before(func(_, name string) {
		if name == old && !overtaken.Swap(true) {
			c.write(files{"f": "1"}).push()
		}
	})
	require.Zero(t, c.status().Local)
	require.NotEqual(t, old, c.table())
}

func TestAPowerCutWhileATableIsReplacedLeavesTheOldStateOrTheNew(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for _, direction := range []string{"pull", "push"} {
		t.Run(direction, func(t *testing.T) {
			memdisk.AtEveryPowerCut(t, func(t *testing.T, cut powerCut) {
				site := rig.New(t, rig.Memory)
				peer, c := newMemoryCache(t, site.Open(t)), newMemoryCache(t, site.Open(t))
				c.SetMostRecentBases(0)
				share(peer, c, files{"edited": "0", "kept": "0"})
				work := c.Pull
				if direction == "push" {
					work = c.Push
					c.write(files{"edited": "1"})
				} else {
					peer.write(files{"edited": "1"}).push()
				}
				c.memory.FlushAll()

				cut(c.memory, func() { _, _ = work(t.Context(), plainly) })
				_, err := c.remove("kept").Sync(t.Context(), cachesync.SyncOptions{}) // only its base makes that a deletion
				require.NoError(t, err)
				requirePublished(t, site, files{"edited": "1"})
				c.table()
			})
		})
	}
}
