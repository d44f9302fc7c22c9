package cachesync_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// What a sync costs when there is nothing to do.

// monthlyPrice is that of an hour's requests, at S3's prices.
func monthlyPrice(hour []faultstore.Request) (dollars float64) {
	for _, r := range hour {
		if r.Op == faultstore.Read || r.Op == faultstore.Stat {
			dollars += 0.0004 / 1000
		} else {
			dollars += 0.005 / 1000
		}
	}
	return dollars * 24 * 30
}

func TestAnIdleWatchCostsUnderADollarAMonth(t *testing.T) {
	underWatch(t, numbered("docs", 3), roomy, func(t *testing.T, w *watched) {
		wait(poll)
		before := len(w.handle.Requests())
		w.notify(notify.Event{Path: "docs/000"}) // as after a pull, or a touch
		wait(time.Hour)
		require.InDelta(t, 0.84, monthlyPrice(w.handle.Requests()[before:]), 0.02)
	})
}

func TestAWatchOfANamespaceThatIsStillEmptyCostsLittleMore(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		w := startWatch(t, site, newMemoryCache(t, site.Open(t)), roomy)
		defer w.end()
		wait(time.Hour)
		require.Less(t, monthlyPrice(w.handle.Requests()), 1.5)

		newMemoryCache(t, site.Open(t)).write(files{"f": "1"}).push()
		wait(poll + time.Second)
		require.Equal(t, files{"f": "1"}, w.files())
	})
}

func TestAWatchFindsEachCommitAtItsNextPollAndAPushThatDiedWithinHalfAMinute(t *testing.T) {
	underWatch(t, files{"f": "0"}, roomy, func(t *testing.T, w *watched) {
		for i := range 7 {
			wait(time.Duration(i) * poll)
			w.peer.write(files{"f": fmt.Sprint(i + 1)}).push()
			wait(poll + time.Second)
			require.Equal(t, w.peer.files(), w.files())
		}
		wait(2 * poll)
		w.peer.write(files{"f": "unannounced"}).pushUntil(w.site, "_meta.json")
		wait(30*time.Second + poll)
		require.Equal(t, w.peer.files(), w.files())
	})
}

// The index loses its id, as if it had been started again, and its meta stays as it is.
func TestAWatchListsTheIndexBeforeItActs(t *testing.T) {
	underWatch(t, files{"f": "0"}, roomy, func(t *testing.T, w *watched) {
		w.edit(files{"app.db": database("0")})
		w.memory.LockRange(w.path("app.db"), true)
		wait(poll)
		w.peer.pull()
		w.peer.write(files{"app.db": database("1")}).push()
		wait(time.Hour)
		listings := w.requestsFor("_index/", faultstore.List)
		for i := 0; i < 60 && w.requestsFor("_index/", faultstore.List) == listings; i++ { // so that the next is not due
			wait(time.Second)
		}
		wait(poll + time.Second)

		for _, key := range w.site.Keys(t) {
			if strings.HasPrefix(key, "infra/_index/id-") {
				w.site.Remove(t, key)
			}
		}
		w.memory.LockRange(w.path("app.db"), false)
		wait(poll + time.Second)
		_, err := w.told()
		require.ErrorIs(t, err, cachesync.ErrStateMismatch)
		require.Equal(t, database("0"), w.files()["app.db"])
	})
}

// listedBy has a cache count the keys in the listings that it gets.
func listedBy(t *testing.T, site *rig.Site, c *cache) (*cache, func() int) {
	handle := faultstore.Open(site.Open(t), controlplane.Options{})
	counted := 0
	return c.over(handle.Datastore), func() (keys int) {
		requests := handle.Requests()
		for _, r := range requests[counted:] {
			if r.Op == faultstore.List {
				objects, err := site.Open(t).Objects().List(t.Context(), r.Key)
				require.NoError(t, err)
				keys += len(objects)
			}
		}
		counted = len(requests)
		return keys
	}
}

func TestTopFoldersThatHaveComeAndGoneCostAPullNothing(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"docs/kept": "0", "docs/lost": "0", "gone/f": "0"})
	for i := range 1100 {
		site.Plant(t, fmt.Sprintf("infra/_index/folder-%d.json", i), `{"version":1,"entries":{}}`)
	}
	b, listed := listedBy(t, site, b)
	b.pull()
	require.Greater(t, listed(), 1100)
	require.Zero(t, b.pull())
	require.Equal(t, 1, listed(), "the index's id")

	a.remove("gone").write(files{"docs/kept": "1", "folder-7/f": "back"}).push()
	b.pull()
	require.Equal(t, a.files(), b.files())
	require.Equal(t, 1, listed())

	b.write(files{"docs/only-here": "1"}).push()
	site.Remove(t, "infra/_index/docs.json")
	site.Remove(t, "infra/docs/only-here")
	_, err := a.Repair(t.Context(), cachesync.RepairOptions{})
	require.NoError(t, err)
	shard := site.Contents(t)["infra/_index/docs.json"]
	site.Plant(t, "infra/_index/docs.json", regexp.MustCompile(`"rebuilt":"\w+",`).ReplaceAllString(shard, "")) // as swamp rewrites it
	b.pull()
	require.Contains(t, b.files(), "docs/only-here", "the repair's own key is still seen")
}

func TestALongTrashIsLookedThroughOnlyOnceAnHour(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a, b := memoryPair(t, rig.New(t, rig.Memory), files{"f": "first"})
		pullAnEdit := func(text string) {
			a.write(files{"f": text}).push()
			b.pull()
		}
		for i := range 101 {
			pullAnEdit(fmt.Sprint(i))
			time.Sleep(time.Second)
		}
		opens := b.countOpens(".bucketplane/trash/")
		pullAnEdit("later")
		require.Less(t, opens.Load(), int64(5))
		b.memory.Before(func(op, name string) { assert.NotEqual(t, ".bucketplane/trash", name, op) })
		require.Zero(t, b.pull())
		b.memory.Before(nil)
		pullAnEdit("at the same instant")
		require.Equal(t, []string{"100", "later"}, b.trash()["f"][101:])

		time.Sleep(7*24*time.Hour - time.Minute)
		b.pull()
		require.Less(t, len(b.trash()["f"]), 100)
	})
}

func TestALongTrashIsHeldToItsSizeOnceMuchHasBeenAdded(t *testing.T) {
	t.Parallel()
	a, b := pair(t, rig.New(t, rig.Memory), files{"f": "0", "large": "0"})
	oldest := b.plantInTrash(2*time.Hour, "large", 1<<30-1000)
	for i := range 100 {
		b.plantInTrash(time.Hour+time.Duration(i)*time.Second, "f", 1)
	}
	a.write(files{"f": "1", "large": "1"}).push()
	b.pull()
	require.FileExists(t, oldest)

	require.NoError(t, os.Truncate(b.path("large"), 64<<20))
	a.write(files{"large": "2"}).push()
	_, err := b.Pull(t.Context(), forced)
	require.NoError(t, err)
	require.NoFileExists(t, oldest)
}
