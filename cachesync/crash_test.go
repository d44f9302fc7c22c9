package cachesync_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// crash stops a process at its nth request, before or after that takes effect.
type crash struct {
	n       int
	applied bool
}

// during runs a pull or push that dies at the crash, and reports whether it got that far.
// Nothing later reaches the bucket, or the cache's disk, which must be one in memory.
func (k crash) during(c *cache, d *controlplane.Datastore, work syncFunc) (crashed bool) {
	turn := make(chan struct{}, 1)
	var requests int
	dying := c.over(rig.Intercept(d, controlplane.Options{Attempts: 1}, func(ctx context.Context, _ rig.Call, do func(context.Context) error) error {
		turn <- struct{}{} // unlike a mutex, this lets fake time pass
		defer func() { <-turn }()
		if requests++; requests < k.n {
			return do(ctx)
		}
		if requests == k.n && k.applied {
			_ = do(ctx)
		}
		c.memory.Halt()
		return &driver.Error{Outcome: driver.MayHaveApplied, Message: "the process has died"}
	}))
	dying.SetLockTTL(300 * time.Millisecond)
	_, _ = work(dying.Service, c.t.Context(), plainly) // nobody is left to hear it
	return c.memory.Resume()
}

// atEveryRequest calls try with each crash in turn, on a fresh site, until the work gets
// through. It runs in memory and in fake time, and with onEmulators also once on each of those.
func atEveryRequest(t *testing.T, onEmulators bool, try func(*testing.T, *rig.Site, crash) (crashed bool)) {
	sweep := func(t *testing.T, kind rig.Kind, effects ...bool) {
		for n, crashed := 1, true; crashed; n++ {
			require.Less(t, n, 100)
			for _, applied := range effects {
				crashed = false
				t.Run(fmt.Sprintf("request %d applied %t", n, applied), func(t *testing.T) {
					once := func(t *testing.T) { crashed = try(t, rig.New(t, kind), crash{n, applied}) }
					if kind == rig.Memory {
						synctest.Test(t, once)
					} else {
						once(t)
					}
				})
			}
			require.True(t, crashed || n > 3, "the work was never stopped")
		}
	}
	t.Run("memory", func(t *testing.T) { sweep(t, rig.Memory, false, true) })
	if onEmulators && !testing.Short() {
		onEachCloud(t, func(t *testing.T, site *rig.Site) { sweep(t, site.Kind, true) })
	}
}

var (
	synced = files{"logs/edit": "0", "gone/delete": "0"}
	pushed = files{"logs/edit": "1", "logs/add": "1"}
)

// readyToPush returns a cache whose next push leaves the namespace holding pushed.
func readyToPush(t *testing.T, site *rig.Site, kind string) *cache {
	c := newMemoryCache(t, site.Open(t))
	if kind == "legacy" {
		site.Upgrade(t, "infra")
	}
	if kind != "fresh" {
		newMemoryCache(t, site.Open(t)).write(synced).push()
		c.pull()
	}
	site.Plant(t, "_control/record", "r")
	return c.remove("gone").write(pushed)
}

func TestAPushStoppedAtAnyRequestIsFinishedByTheNext(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for _, kind := range []string{"fresh", "sharded", "legacy"} {
		t.Run(kind, func(t *testing.T) {
			atEveryRequest(t, kind == "sharded", func(t *testing.T, site *rig.Site, k crash) bool {
				c := readyToPush(t, site, kind)
				crashed := k.during(c, site.Open(t), (*cachesync.Service).Push)
				c.push()
				requirePublished(t, site, pushed)
				stored := requireSoundIndex(t, site, "infra/")
				require.Equal(t, []string{"logs"}, stored.Partitions)
				if kind == "sharded" {
					require.Greater(t, *stored.CommitSeq, uint64(1), "peers would skip the change")
				}
				require.Equal(t, kind == "legacy", site.Contents(t)["infra/_control/record"] == "r")
				return crashed
			})
		})
	}
}

func TestAPusherThatNeverReturnsWedgesNobody(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for _, kind := range []string{"fresh", "sharded", "legacy"} {
		t.Run(kind, func(t *testing.T) {
			atEveryRequest(t, false, func(t *testing.T, site *rig.Site, k crash) bool {
				crashed := k.during(readyToPush(t, site, kind), site.Open(t), (*cachesync.Service).Push)

				other := newMemoryCache(t, site.Open(t))
				other.pull()
				for name, data := range other.files() {
					require.Contains(t, []string{synced[name], pushed[name]}, data)
				}
				theirs := files{"logs/edit": "2", "logs/add": "2", "gone/delete": "2", "logs/own": "2"}
				result, err := other.write(theirs).Push(t.Context(), plainly)
				require.Contains(t, result.Copied, "logs/own")
				if errors.Is(err, controlplane.ErrConflict) { // with the dead one's upload, which is an edit too
					require.Subset(t, []string{"logs/add", "logs/edit"}, result.Conflicts)
					_, err = other.Push(t.Context(), forced)
				}
				require.NoError(t, err)
				requirePublished(t, site, theirs)
				return crashed
			})
		})
	}
}

func TestAPullStoppedAtAnyRequestIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	atEveryRequest(t, true, func(t *testing.T, site *rig.Site, k crash) bool {
		a, b := memoryPair(t, site, synced)
		a.remove("gone").write(pushed).push()
		crashed := k.during(b.write(files{"own": "b"}), site.Open(t), (*cachesync.Service).Pull)

		want := maps.Clone(pushed)
		want["own"] = "b"
		require.Equal(t, []string{"own"}, b.push().Copied, "what was half pulled is not taken for an edit")
		b.pull()
		require.Equal(t, want, b.files())
		requirePublished(t, site, want)
		return crashed
	})
}

func TestAPullAfterAStoppedPushDoesNotMistakeItsOwnWrites(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := stoppedPush(t, site)
	_, err := newCache(t, site).write(files{"logs/edited": "4"}).Push(t.Context(), plainly) // a peer indexes our upload
	require.NoError(t, err)

	reverted := files{"kept": "1", "logs/edited": "2", "logs/deleted": "3"}
	c.write(reverted).pull()
	require.Equal(t, reverted, c.files())
	c.push()
	requirePublished(t, site, reverted)
}
