package cachesync_test

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

type sample struct {
	Prefix, Namespace   string
	Objects, Files      files
	OtherNamespaceFiles map[string]files
}

func TestSwampsBucketsArePulledAndStayInTheirFormat(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	paths, err := filepath.Glob("../testdata/buckets/*.json")
	require.NoError(t, err)
	require.Len(t, paths, 7)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			var s sample
			require.NoError(t, json.Unmarshal(data, &s))
			inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) { shareSample(t, site, s) })
		})
	}
}

func shareSample(t *testing.T, site *rig.Site, s sample) {
	for key, data := range s.Objects {
		site.Plant(t, strings.TrimPrefix(key, s.Prefix+"/"), data)
	}
	before, base := site.Contents(t), strings.TrimPrefix(s.Namespace+"/", "/")
	c := newCacheIn(t, site, s.Namespace)
	require.Empty(t, c.pull().Warnings)
	require.Equal(t, s.Files, c.files())
	require.Empty(t, c.pull().Copied)
	require.Equal(t, before, site.Contents(t), "a pull writes nothing")

	const (
		added   = "data/acme/server/11111111-1111-4111-8111-111111111111/state/9/raw"
		edited  = "data/acme/server/11111111-1111-4111-8111-111111111111/state/latest"
		deleted = "definitions-evaluated/acme/server/web.yaml"
	)
	_, legacy := before[base+".datastore-index.json"]
	c.write(files{added: "new", edited: "9", "notes.txt": "<&>"}).remove(deleted)
	c.over(rig.Intercept(site.Open(t), controlplane.Options{}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Is(rig.Write, "index") && legacy {
			assert.Regexp(t, `^\{"holder":".+@.+","hostname":".+","pid":\d+,"acquiredAt":".+Z","ttlMs":30000,"nonce":".+"\}$`,
				site.Contents(t)[base+".datastore.lock"], "the lock is held while %s is written", call.Key)
		}
		assert.False(t, !legacy && strings.Contains(call.Key, ".datastore.lock"))
		return do(ctx)
	})).push()

	stored := requireSoundIndex(t, site, base)
	require.Equal(t, legacy, stored.Version == 1)
	require.ElementsMatch(t, slices.Collect(maps.Keys(c.files())), slices.Collect(maps.Keys(stored.entries)))
	require.NotContains(t, stored.Partitions, "definitions-evaluated--acme--server")
	everythingBefore := strings.Join(slices.Collect(maps.Values(before)), "\n")
	for path, entry := range stored.entries {
		if path != added && path != edited && path != "notes.txt" {
			require.Contains(t, everythingBefore, string(entry), "another writer's entry is untouched")
		}
	}
	after := site.Contents(t)
	require.Equal(t, legacy, after[base+".datastore-index.json"] != "")
	for key, data := range before {
		if !strings.HasPrefix(key, base) || strings.Contains(key, "_control/") || strings.HasSuffix(key, ".namespace.json") {
			require.Equal(t, data, after[key])
		}
	}

	for namespace, want := range mergedWith(s.OtherNamespaceFiles, s.Namespace, c.files()) {
		fresh := newCacheIn(t, site, namespace)
		fresh.pull()
		require.Equal(t, want, fresh.files())
	}
}

func mergedWith(others map[string]files, namespace string, f files) map[string]files {
	all := map[string]files{namespace: f}
	maps.Copy(all, others)
	return all
}

func TestAFreshNamespaceGetsItsMetaBeforeAnyUpload(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "infra/.namespace.json", "{}")
		site.Plant(t, "infra/_index/_meta.json", `{"version":1,"partitions":[]}`) // alone, this counts as no index
		proxy := site.Proxy(t)
		proxy.Fault(1, rig.Write, "infra/f", func(*rig.Exchange) {
			assert.JSONEq(t, `{"version":2,"partitions":[],"commitSeq":0}`, site.Contents(t)["infra/_index/_meta.json"])
		})
		c := newCache(t, proxy.Site)
		c.write(files{"f": "1"}).push()
		require.EqualValues(t, 1, *requireSoundIndex(t, site, "infra/").CommitSeq)

		c.remove("f").push()
		id := slices.IndexFunc(site.Keys(t), regexp.MustCompile(`^infra/_index/id-[A-Z2-7]{26}$`).MatchString)
		require.Equal(t, files{
			"infra/.namespace.json":   "{}",
			site.Keys(t)[id]:          "",
			"infra/_index/_meta.json": `{"commitSeq":2,"partitions":[],"version":2}`,
			"infra/_index/_root.json": `{"entries":{},"version":1}`,
		}, site.Contents(t))
	})
}

func TestCommitSeqHas64BitsAndUnknownFieldsStay(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "infra/_index/_meta.json", `{"version":2,"partitions":[],"commitSeq":9007199254740993,"extra":[1]}`)
		newCache(t, site).write(files{"f": "1"}).push()
		require.Equal(t, `{"commitSeq":9007199254740994,"extra":[1],"partitions":["_root"],"version":2}`, site.Contents(t)["infra/_index/_meta.json"])
	})
}

func TestFilesFromBeforeTheUpgradeAreReadFromTheRootAndLeftThere(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		old := files{"logs/kept": "1", "logs/edited": "2", "logs/deleted": "3"}
		for name, data := range old {
			site.Plant(t, name, data)
		}
		plantIndex(t, site, "infra/", old)
		a, b := newCache(t, site), newCache(t, site)
		a.pull()
		b.pull()
		require.Equal(t, old, a.files())

		_, err := newCache(t, site).write(files{"logs/kept": "shadow"}).Push(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrConflict)

		a.write(files{"logs/edited": "new"}).remove("logs/deleted").push()
		b.pull()
		require.Equal(t, files{"logs/kept": "1", "logs/edited": "new"}, b.files())
		require.Subset(t, site.Contents(t), old)

		site.Remove(t, "infra/logs/edited")
		require.Equal(t, []string{"logs/edited"}, pathsOf(newCache(t, site).pull().Warnings), "the root's outdated copy is not revived")
	})
}

func TestALegacyIndexBesideAShardedOneIsStale(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		a := newCache(t, site)
		a.write(files{"f": "1"}).push()
		plantIndex(t, site, "infra/", files{"stale": "x"})
		stale := site.Contents(t)["infra/.datastore-index.json"]

		newCache(t, site).write(files{"g": "2"}).push()
		requirePublished(t, site, files{"f": "1", "g": "2"})
		require.Equal(t, stale, site.Contents(t)["infra/.datastore-index.json"])
	})
}

func TestANamespaceShardedWhileWeWaitForTheLockIsNotTurnedBack(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		site.Upgrade(t, "infra")
		proxy := site.Proxy(t)
		proxy.Fault(1, rig.Write, ".datastore.lock", func(*rig.Exchange) {
			site.Plant(t, "infra/_index/_meta.json", `{"version":2,"partitions":[],"commitSeq":4}`)
		})
		newCache(t, proxy.Site).write(files{"f": "1"}).push()
		require.EqualValues(t, 5, *requireSoundIndex(t, site, "infra/").CommitSeq)
		requirePublished(t, site, files{"f": "1"})
	})
}

func TestAnEntryInAnUnusualShardIsChangedWhereItIs(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "infra/logs/f", "1")
		site.Plant(t, "infra/_index/odd.json", `{"version":1,"entries":{"logs/f":{"size":1}}}`)
		site.Plant(t, "infra/_index/_meta.json", `{"version":2,"partitions":["odd"],"commitSeq":1}`)
		c := newCache(t, site)
		c.pull()
		c.remove("logs/f").push()
		requirePublished(t, site, files{})
	})
}

func TestOddNamesRoundTrip(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		odd := files{"empty": ""}
		for _, name := range []string{"a b", "a+b", "100%", "%2F", "q?x=1&y#z", "é/ü ñ", "日本/語", `"quoted"`, "<a>&", "-rf", ".hidden/..x", "_root/f", "a--b/c", "data/shallow", "trailing "} {
			odd[name] = name
		}
		newCache(t, site).write(odd).push()
		requirePublished(t, site, odd)
		requireSoundIndex(t, site, "infra/")
	})
}

func TestSomeNamesAreNeverSyncedEitherWay(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		private := files{}
		for _, name := range []string{".push-queue.json", ".datastore-sync-state.json", "_control/writer/x", "_index/x.json", "_blobs/x", "_litestream/x",
			"a/.lock", "a/.namespace.json", "a/_catalog.db", "a/_catalog.db-wal", "a/.11111111-1111-4111-8111-111111111111.tmp", ".bucketplane/x"} {
			private[name] = "x"
		}
		synced := files{"a/.push-queue.json": "1", "a/_index/x": "2", "a/x.tmp": "3"}
		require.Len(t, newCache(t, site).write(private).write(synced).push().Copied, len(synced))
		requirePublished(t, site, synced)

		plantIndex(t, site, "other/", private)
		c := newCacheIn(t, site, "other")
		require.Empty(t, c.pull().Warnings)
		require.Empty(t, c.files())
	})
}

func TestASoloSyncStaysOutOfNamespaces(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		newCacheIn(t, site, "sharded").write(files{"f": "theirs"}).push()
		site.Upgrade(t, "legacy")
		site.Plant(t, "registered/.namespace.json", "{}")
		before := site.Contents(t)

		solo := newCacheIn(t, site, "")
		result := solo.write(files{"sharded/f": "x", "legacy/f": "x", "registered/f": "x", "plain/f": "1"}).push()
		require.Equal(t, []string{"plain/f"}, result.Copied)
		require.Equal(t, []string{"legacy/f", "registered/f", "sharded/f"}, pathsOf(result.Warnings))
		require.Subset(t, site.Contents(t), before)

		site.Plant(t, "plain/.namespace.json", "{}")
		fresh := newCacheIn(t, site, "")
		require.Equal(t, []string{"plain/f"}, pathsOf(fresh.pull().Warnings))
		require.Empty(t, fresh.files())
		require.Equal(t, []string{"plain/f"}, pathsOf(solo.remove("plain", "sharded", "legacy", "registered").push().Warnings))
		require.Contains(t, site.Keys(t), "plain/f")
	})
}

func TestANamespaceCannotStartUnderAReservedName(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		c := newCacheIn(t, site, "logs").write(files{"f": "1"})
		_, err := c.Push(t.Context(), plainly)
		require.ErrorContains(t, err, `cannot be named "logs"`)
		require.Empty(t, site.Keys(t))

		site.Upgrade(t, "logs")
		require.Len(t, c.push().Copied, 1, "one that exists keeps working")
	})
}
