package cachesync_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestRoundTripsAmongAHundredFiles(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		tree := files{}
		for i := range 100 {
			tree[fmt.Sprintf("folder-%d/%d", i%10, i)] = "0"
		}
		a, b := memoryPair(t, site, tree)
		proxy := site.Proxy(t)
		d := proxy.Open(t)
		a, b = a.over(d), b.over(d)
		a.pull() // the handle is in use, so a vague 404 needs no listing

		proxy.RequireRoundTrips(t, nil, func() { require.Zero(t, a.push()) })
		proxy.RequireRoundTrips(t, []int{3}, func() { require.Zero(t, a.pull()) }) // marker, meta, listing

		for _, name := range []string{"folder-7/7", "folder-7/new"} {
			a.write(files{name: "1"})
			proxy.RequireRoundTrips(t, []int{4, 1, 1, 1}, func() { require.Len(t, a.push().Copied, 1) }) // marker, meta, id, shard; object; shard; meta
			proxy.RequireRoundTrips(t, []int{3}, func() { require.Zero(t, a.pull()) })
			proxy.RequireRoundTrips(t, []int{3, 1, 1}, func() { require.Len(t, b.pull().Copied, 1) }) // as above; shard; object
		}
	})
}

func TestRoundTripsWhenSoloOrLegacy(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		a, b := newCacheIn(t, proxy.Site, ""), newCacheIn(t, proxy.Site, "")
		a.write(files{"folder/f": "0"}).push()
		b.pull()
		a.write(files{"folder/f": "1"})
		proxy.RequireRoundTrips(t, []int{4, 1, 1, 1}, func() { a.push() })
		proxy.RequireRoundTrips(t, []int{3, 1, 1}, func() { b.pull() })

		a.remove("folder/f").write(files{"other/f": "2"})
		proxy.Calls()
		a.push()
		for _, call := range proxy.Calls() { // it asks whether the folders are namespaces
			require.False(t, call.Op == rig.List && !call.Is(rig.List, "_index/") && strings.HasSuffix(call.Key, "/"), "it lists %s", call.Key)
		}

		site.Upgrade(t, "infra")
		legacy := newCache(t, proxy.Site)
		legacy.write(files{"f": "0"}).push()
		proxy.RequireRoundTrips(t, nil, func() { legacy.push() })
		proxy.RequireRoundTrips(t, []int{3}, func() { legacy.pull() }) // marker, meta, legacy index
	})
}
