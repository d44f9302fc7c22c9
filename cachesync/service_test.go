package cachesync_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// Here the service, or another program that uses the bucket, does something unusual.

func TestAPushWarnsIfTheEndpointIgnoresConditions(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		proxy.Script((*rig.Exchange).IgnoreCondition)
		c := newCache(t, proxy.Site)
		for _, data := range []string{"1", "2"} {
			requireWarned(t, c.write(files{"f": data}).push(), ".", "conflicts cannot be seen")
		}
		proxy.Script(nil)
		require.Empty(t, c.write(files{"f": "3"}).push().Warnings)
	})
}

func TestAPolicyThatBarsTheIndexsIDStopsNoPush(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		proxy.Fault(rig.Forever, rig.Write, "_index/id-", (*rig.Exchange).Deny)
		require.Len(t, newCache(t, proxy.Site).write(files{"f": "1"}).push().Warnings, 1)
		requirePublished(t, site, files{"f": "1"})
	})
}

func TestAKeyThatAnswers400FailsAlone(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		newMemoryCache(t, site.Open(t)).write(numbered("d", 20)).push()
		proxy := site.Proxy(t)
		proxy.Fault(rig.Forever, rig.Read, "d/003", func(x *rig.Exchange) { x.Fail(http.StatusBadRequest, "InvalidRequest", "it needs a customer's key") })
		result, err := newMemoryCache(t, proxy.Open(t)).Pull(t.Context(), plainly)
		require.ErrorContains(t, err, "customer's key")
		require.Equal(t, []string{"d/003"}, pathsOf(result.Failures))
		require.Len(t, result.Copied, 19)
	})
}

func TestCredentialsThatExpireInMidSyncStopItAtOnce(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]func(*rig.Exchange){
		"the answer says so": func(x *rig.Exchange) {
			status := http.StatusUnauthorized
			if x.Request.Header.Get("X-Amz-Date") != "" {
				status = http.StatusBadRequest
			}
			x.Fail(status, "ExpiredToken", "The token has expired")
		},
		"the answer is a plain denial": (*rig.Exchange).Deny,
	} {
		t.Run(name, func(t *testing.T) {
			onEachCloud(t, func(t *testing.T, site *rig.Site) {
				proxy := site.Proxy(t)
				var expired atomic.Bool
				var refused atomic.Int32
				proxy.Script(func(x *rig.Exchange) {
					if strings.Contains(x.Key, "infra/d/") {
						expired.Store(true)
					}
					if expired.Load() {
						refused.Add(1)
						refuse(x)
					}
				})
				result, err := newMemoryCache(t, proxy.Open(t)).write(numbered("d", 300)).Push(t.Context(), plainly)
				require.ErrorIs(t, err, controlplane.ErrAccessDenied)
				require.Less(t, refused.Load(), int32(200))
				require.Empty(t, result.Failures, "no path is to blame")
			})
		})
	}
}

// hashless returns a legacy index whose entries have no hash.
func hashless(f files) string {
	var entries []string
	for name, data := range f {
		entries = append(entries, fmt.Sprintf(`%q:{"size":%d,"lastModified":"2026-12-02T12:00:00.000Z"}`, name, len(data)))
	}
	return `{"version":1,"entries":{` + strings.Join(entries, ",") + `}}`
}

func TestSwampsMoveOfRootDataDoesNotRevertOurEdit(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		old := files{"logs/edited": "old", "logs/untouched": "same"}
		for name, data := range old {
			site.Plant(t, name, data)
		}
		plantIndex(t, site, "infra/", old)
		editor, peer := newCache(t, site), newCache(t, site)
		editor.pull()
		peer.pull()
		pushed := editor.write(files{"logs/edited": "ours"}).push()
		peer.pull()

		for name, data := range old { // as swamp's push does
			site.Plant(t, "infra/"+name, data)
			site.Remove(t, name)
		}
		site.Plant(t, "infra/.datastore-index.json", hashless(old))
		for _, c := range []*cache{editor, editor, peer} {
			result, _ := c.Pull(t.Context(), plainly)
			require.Equal(t, "ours", c.files()["logs/edited"])
			require.Equal(t, []string{"logs/edited"}, result.Conflicts)
		}
		requireWarned(t, pushed, "logs/edited", "swamp's next push")
		_, err := editor.Push(t.Context(), forced)
		require.NoError(t, err)
		require.Empty(t, peer.pull().Copied)
		requirePublished(t, site, files{"logs/edited": "ours", "logs/untouched": "same"})
	})
}

func TestAnOldWritersEditWithNoHashIsStillPulled(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	site.Upgrade(t, "infra")
	c := newCache(t, site)
	require.Empty(t, c.write(files{"logs/f": "ours"}).push().Warnings)
	site.Plant(t, "infra/logs/f", "theirs")
	site.Plant(t, "infra/.datastore-index.json", hashless(files{"logs/f": "theirs"}))
	require.Equal(t, []string{"logs/f"}, c.pull().Copied)
}

func TestTheFallbackToTheRootNeverEntersAnotherNamespace(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		newCacheIn(t, site, "other").write(files{"payroll.csv": "secret"}).push()
		site.Plant(t, "plain/f", "shared")
		site.Plant(t, "t/.datastore-index.json", hashless(files{"other/payroll.csv": "secret", "plain/f": "shared"}))
		c := newCacheIn(t, site, "t")
		result := c.pull()
		require.Equal(t, files{"plain/f": "shared"}, c.files())
		requireWarned(t, result, "other/payroll.csv", "no object")
	})
}

func TestSwampsCatalogExportIsNoUnindexedFileAndItsMismatchAWarning(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "infra/.catalog-export.json", "1")
		newCache(t, site).write(files{"f": "1", ".catalog-export.json": "1"}).push()
		site.Plant(t, "infra/.catalog-export.json", "rewritten")
		requireWarned(t, newCache(t, site).pull(), ".catalog-export.json", "matches neither")
	})
}

func TestAnEntryWithAPathOfAMegabyteIsRefusedUnwalked(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	huge := strings.Repeat("a/", 1<<19) + "f"
	site.Plant(t, "infra/fine", "1")
	entries := numbered("no-object", 10) // in a smaller map, looking up each of its folders would cost little
	entries[huge], entries["fine"] = "1", "1"
	site.Plant(t, "infra/.datastore-index.json", hashless(entries))
	c := newMemoryCache(t, site.Open(t))

	result, err := c.Pull(t.Context(), plainly)
	require.ErrorIs(t, err, controlplane.ErrInvalidKey)
	require.Less(t, len(err.Error()), 1000)
	require.Equal(t, []string{"fine"}, result.Copied)
	require.Equal(t, cachesync.Result{Copied: []string{"new"}, Bytes: 1}, c.write(files{"new": "2"}).push())
}
