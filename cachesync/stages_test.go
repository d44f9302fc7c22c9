package cachesync_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// slowly returns a handle whose requests each take so long.
func slowly(t *testing.T, site *rig.Site, d time.Duration) *faultstore.Handle {
	handle := faultstore.Open(site.Open(t), controlplane.Options{Attempts: 1})
	handle.Inject(faultstore.Rule{Fault: faultstore.Delay(d)})
	return handle
}

func countRequests(handle *faultstore.Handle, keyPart string) (n int) {
	for _, r := range handle.Requests() {
		if strings.Contains(r.Key, keyPart) {
			n++
		}
	}
	return n
}

func TestALongPushThatIsKilledHasPublishedMostOfItsWorkAndTheNextPaysForTheRest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site, all := rig.New(t, rig.Memory), numbered("docs", 200)
		c := newMemoryCache(t, site.Open(t)).write(all)
		c.config.Concurrency = 2
		c.config.Progress = func(p cachesync.Progress) {
			if p.Files == 180 {
				c.memory.Halt()
			}
		}
		_, err := c.over(slowly(t, site, 300*time.Millisecond).Datastore).Push(t.Context(), plainly)
		require.True(t, c.memory.Resume(), err)
		require.Greater(t, len(newMemoryCache(t, site.Open(t)).pull().Copied), 130)

		c.config.Progress = nil
		handle := slowly(t, site, 0)
		c.over(handle.Datastore).push()
		require.Less(t, countRequests(handle, "docs/"), 100)
		requirePublished(t, site, all)
	})
}

func TestAPushInStagesStoppedAtAnyRequestIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	after := files{"logs/edit": "1", "logs/add": "1", "gone": "a file in place of a folder", "top": "1"}
	atEveryRequest(t, false, func(t *testing.T, site *rig.Site, k crash) bool {
		c := readyToPush(t, site, "sharded").write(after)
		c.config.Concurrency = 2
		crashed := k.during(c, slowly(t, site, 10*time.Millisecond).Datastore, func(s *cachesync.Service, ctx context.Context, o cachesync.Options) (cachesync.Result, error) {
			s.SetStagePause(time.Millisecond)
			return s.Push(ctx, o)
		})
		peer := newMemoryCache(t, site.Open(t))
		peer.pull()
		c.write(files{"top": "2", "logs/edit": "2"}).push() // only the journal tells that an upload which is in no stage was ours
		peer.pull()
		require.Equal(t, c.files(), peer.files())
		require.True(t, *requireSoundIndex(t, site, "infra/").CommitSeq > 3 || crashed, "there was only one stage")
		return crashed
	})
}

func TestAPullWritesNoFileUntilTheIndexHasProvedSound(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		a, b := memoryPair(t, site, files{"quick/deleted": "0"})
		a.remove("quick").write(files{"quick/new": "1", "slow/new": "2"}).push()
		site.Plant(t, "infra/_index/slow.json", "{")
		handle := slowly(t, site, time.Millisecond)
		handle.Inject(faultstore.Rule{Key: "slow.json", Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
			time.Sleep(time.Second)
			return send(ctx)
		}})
		_, err := b.over(handle.Datastore).Pull(t.Context(), plainly)
		require.ErrorIs(t, err, cachesync.ErrNeedsRepair)
		require.Equal(t, files{"quick/deleted": "0"}, b.files())
	})
}

func TestTheFirstPushAfterAPullReadsNoFile(t *testing.T) {
	t.Parallel()
	_, c := memoryPair(t, rig.New(t, rig.Memory), numbered("docs", 40))
	c.memory.Before(func(_, name string) { assert.NotContains(t, name, "docs/") })
	require.Zero(t, c.push())
}

func TestAnEditRightAfterAPullIsSeen(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := newMemoryCache(t, site.Open(t)), newCache(t, site)
	b.config.Progress = func(p cachesync.Progress) {
		if _, err := os.Stat(b.path("f")); err == nil && p.Files == 1 && b.files()["f"] == "0" {
			b.write(files{"f": "1"})
		}
	}
	b = b.over(site.Open(t))
	a.write(files{"f": "0"}).push()
	b.pull()
	require.Equal(t, []string{"f"}, b.push().Copied)
}

func TestTheOldNamesOfManyMovedFilesTakeOneRequestEach(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.S3)
	proxy := site.Proxy(t)
	a := newMemoryCache(t, site.Open(t)).write(numbered("old", 64))
	a.push()

	a.over(proxy.Open(t)).remove("old").write(numbered("new", 64)).push()
	require.Len(t, slices.DeleteFunc(proxy.Calls(), func(c rig.Call) bool { return !strings.Contains(c.Key, "/old/") }), 64)
}

func TestManyDeletionsTakeOneRequestEachOnlyWhereTheServiceChecksThem(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		a := newMemoryCache(t, site.Open(t)).write(numbered("docs", 64))
		a.push()
		site.Plant(t, "infra/docs/007", "an edit that is not indexed yet")

		result, _ := a.over(proxy.Open(t)).remove("docs").Push(t.Context(), plainly)
		require.Equal(t, []string{"docs/007"}, result.Conflicts)
		require.Len(t, result.Deleted, 63)
		requests := map[rig.Kind]int{rig.S3: 64, rig.GCS: 2 * 64}[site.Kind] // fake-gcs-server ignores the condition
		require.InDelta(t, requests, len(slices.DeleteFunc(proxy.Calls(), func(c rig.Call) bool { return !strings.Contains(c.Key, "docs/") })), 4)
		require.NotContains(t, strings.Join(site.Keys(t), " "), "check-")
	})
}
