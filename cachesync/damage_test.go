package cachesync_test

import (
	"context"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAnIndexThatCannotBeReadDeletesNothing(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for name, fault := range map[string]func(*rig.Exchange){
		"504":       func(x *rig.Exchange) { x.Fail(http.StatusGatewayTimeout, "GatewayTimeout", "upstream") },
		"cut short": (*rig.Exchange).Cut,
		"half":      func(x *rig.Exchange) { r := x.Forward(); r.Body = r.Body[:len(r.Body)/2]; x.Send(r) },
		"a page":    func(x *rig.Exchange) { x.WebPage(http.StatusOK) },
		"a 404":     func(x *rig.Exchange) { x.WebPage(http.StatusNotFound) },
		"denied":    (*rig.Exchange).Deny,
	} {
		t.Run(name, func(t *testing.T) {
			for _, part := range []string{"_meta.json", "logs.json", ".datastore-index.json"} {
				onACloud(t, part, func(t *testing.T, site *rig.Site) {
					if part == ".datastore-index.json" {
						site.Upgrade(t, "infra")
					}
					held := files{"logs/a": "1", "logs/b": "2", "top": "3"}
					a, b := memoryPair(t, site, held)
					a.remove("logs/a", "top").push()

					proxy := site.Proxy(t)
					proxy.Fault(rig.Forever, rig.Read, part, fault)
					_, err := b.over(proxy.OpenWith(t, controlplane.Options{Attempts: 2})).Pull(t.Context(), forced)
					require.ErrorContains(t, err, part)
					require.Equal(t, held, b.files())
				})
			}
		})
	}
}

func TestADamagedIndexIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]files{
		"a bare meta":      {"_meta.json": "{}"},
		"an unknown meta":  {"_meta.json": `{"version":3,"partitions":[],"commitSeq":1}`},
		"an escaping meta": {"_meta.json": `{"version":2,"partitions":["../../x"],"commitSeq":1}`},
		"a bare shard":     {"logs.json": "{}"},
		"null entries":     {"logs.json": `{"version":1,"entries":null}`},
		"a missing shard":  {"logs.json": ""},
		"a missing meta":   {"_meta.json": ""},
	} {
		t.Run(name, func(t *testing.T) {
			inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
				a, b := pair(t, site, files{"logs/a": "1"})
				for key, data := range damage {
					if site.Plant(t, "infra/_index/"+key, data); data == "" {
						site.Remove(t, "infra/_index/"+key)
					}
				}
				before := site.Contents(t)
				for _, c := range []*cache{a, newCache(t, site)} {
					_, err := c.write(files{"logs/b": "2"}).Push(t.Context(), forced)
					require.ErrorContains(t, err, "index")
				}
				_, err := b.Pull(t.Context(), forced)
				require.ErrorContains(t, err, "index")
				require.Equal(t, before, site.Contents(t))
				require.Equal(t, files{"logs/a": "1"}, b.files())
			})
		})
	}
}

func TestAMissingIndexOrDirectoryIsNoMassDeletion(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"f": "1"})
		_, err := a.remove(".").Push(t.Context(), forced)
		require.ErrorContains(t, err, "directory is missing")
		requirePublished(t, site, files{"f": "1"})

		for _, key := range site.Keys(t) {
			site.Remove(t, key)
		}
		_, err = b.Pull(t.Context(), forced)
		require.ErrorContains(t, err, "is missing")
		require.Equal(t, files{"f": "1"}, b.files())
	})
}

func TestFilesWithoutAnIndexAreNotHiddenBehindAnEmptyOne(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "infra/logs/old", "1")
		_, err := newCache(t, site).write(files{"f": "1"}).Push(t.Context(), plainly)
		require.ErrorContains(t, err, `"logs/old"`)
		require.Len(t, site.Keys(t), 1)
	})
}

func TestAnEntryWithoutItsObjectOrUnlikeItSparesTheRest(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		_, b := pair(t, site, files{"orphan": "0"})
		newCache(t, site).write(files{"missing": "1", "tampered": "2", "ahead": "3", "fine": "4"}).push()
		site.Remove(t, "infra/missing")
		site.Plant(t, "infra/tampered", "x")
		_, err := site.Open(t).Objects().Put(t.Context(), "infra/ahead", rig.Body("newer"), files{"sha256": hashOf("newer")})
		require.NoError(t, err)
		shard := site.Contents(t)["infra/_index/_root.json"]
		site.Plant(t, "infra/_index/_root.json", strings.Replace(shard, `"orphan":`, `".lock":`, 1))

		result, err := b.Pull(t.Context(), plainly)
		require.ErrorContains(t, err, `"tampered"`)
		require.Equal(t, []string{"missing", "orphan"}, pathsOf(result.Warnings))
		require.Equal(t, files{"ahead": "newer", "fine": "4", "orphan": "0"}, b.files())

		site.Plant(t, "infra/tampered", "2")
		require.Equal(t, []string{"tampered"}, b.pull().Copied, "the shard is read again, though it has not changed")
	})
}

func TestAHugeIndexIsRefusedUnread(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes 128 MiB")
	}
	site := rig.New(t, rig.Directory)
	site.Plant(t, "infra/.datastore-index.json", strings.Repeat(" ", 128<<20+1))
	c := newCache(t, site)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := c.Pull(t.Context(), plainly)
	runtime.ReadMemStats(&after)
	require.ErrorIs(t, err, controlplane.ErrTooLarge)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20))
}

func TestTheSyncLockIsWaitedForRenewedAndTakenOnlyWhenStale(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		site.Upgrade(t, "infra")
		const foreign = `{"holder":"peer@host","hostname":"host","pid":1,"acquiredAt":"2099-01-01T00:00:00.000Z","ttlMs":45000,"nonce":"n"}`
		for _, at := range []time.Duration{0, 40 * time.Second} {
			time.AfterFunc(at, func() { site.Plant(t, "infra/.datastore.lock", foreign) })
		}
		synctest.Wait()

		start := time.Now()
		slow := rig.Intercept(site.Open(t), controlplane.Options{AttemptTimeout: time.Hour}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
			if call.Is(rig.Write, ".datastore-index.json") {
				require.InDelta(t, 86, time.Since(start).Seconds(), 1, "the holder's TTL after its last write")
				time.Sleep(100 * time.Second)
				lock, err := site.Open(t).Objects().Stat(ctx, "infra/.datastore.lock")
				require.NoError(t, err)
				require.LessOrEqual(t, lock.Age, 10*time.Second)
				site.Plant(t, "infra/.datastore.lock", foreign)
				time.Sleep(15 * time.Second)
			}
			return do(ctx)
		})
		_, err := newCache(t, site).write(files{"f": "1"}).over(slow).Push(t.Context(), plainly)
		require.ErrorContains(t, err, "took the sync lock")
		require.Equal(t, foreign, site.Contents(t)["infra/.datastore.lock"], "a lock that is no longer ours is not released")
	})
}
