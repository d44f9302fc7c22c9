package cachesync_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// Here a watch meets something that is only half done, or that must not be taken at its word.

func (w *watched) delete(path string) {
	w.remove(path)
	w.notify(notify.Event{Path: path, Removed: true})
}

func TestAWatchSendsNoPartOfADeletionThatBeginsDuringItsPoll(t *testing.T) {
	all := numbered("docs", 40)
	for _, isNotified := range []bool{true, false} {
		t.Run(fmt.Sprint("notified ", isNotified), func(t *testing.T) {
			underWatch(t, all, roomy, func(t *testing.T, w *watched) {
				var deleting sync.WaitGroup
				w.handle.Inject(faultstore.Rule{Key: "_meta.json", Times: 1, Fault: after(func() {
					deleting.Go(func() {
						for path := range all {
							if w.remove(path); isNotified {
								w.notify(notify.Event{Path: path, Removed: true})
							}
							time.Sleep(50 * time.Millisecond)
						}
					})
					time.Sleep(100 * time.Millisecond)
				})})
				wait(3 * poll)
				deleting.Wait()
				requirePublished(t, w.site, all)
				_, err := w.told()
				require.ErrorContains(t, err, "40 of 40 files")
			})
		})
	}
}

func TestAQueueThatIsAlwaysBeingEmptiedHoldsUpOnlyDeletions(t *testing.T) {
	all := numbered("queue", 220)
	maps.Copy(all, numbered("docs", 300))
	underWatch(t, all, roomy, func(t *testing.T, w *watched) {
		for i := range 220 {
			w.delete(fmt.Sprintf("queue/%03d", i))
			switch i {
			case 5:
				w.edit(files{"ours": "1"})
				w.peer.write(files{"theirs": "1"}).push()
			case 15:
				require.Contains(t, w.site.Keys(t), "infra/ours")
				require.Contains(t, w.files(), "theirs")
			}
			time.Sleep(300 * time.Millisecond)
		}
		told, _ := w.told()
		requireWarned(t, told, ".", "have kept being deleted")
		wait(2 * time.Second)
		requirePublished(t, w.site, w.files())
	})
}

func TestAMoveThatTakesItsTimeIsNoMassDeletion(t *testing.T) {
	all := numbered("old", 30)
	underWatch(t, all, roomy, func(t *testing.T, w *watched) {
		for path, data := range all {
			w.edit(files{"new" + path: data})
			w.delete(path)
			time.Sleep(200 * time.Millisecond)
		}
		wait(poll)
		requirePublished(t, w.site, w.files())
	})
}

func TestAWatchKeepsTheRulesOfAnIgnoreFileThatVanishes(t *testing.T) {
	for name, test := range map[string]struct{ file, rules, secret string }{
		"it is synced":         {ignoreFile, ".env\n", ".env"},
		"it lists itself":      {ignoreFile, ".env\n" + ignoreFile + "\n", ".env"},
		"it is in a subfolder": {"api/" + ignoreFile, ".env\n", "api/.env"},
	} {
		t.Run(name, func(t *testing.T) {
			underWatch(t, files{"f": "0"}, roomy, func(t *testing.T, w *watched) {
				w.edit(files{test.file: test.rules, test.secret: "secret"})
				wait(2 * poll)
				before := w.site.Keys(t)
				w.delete(test.file)
				wait(10 * poll)
				require.NotContains(t, w.site.Keys(t), "infra/"+test.secret)
				told, err := w.told()
				require.NoError(t, err)
				requireWarned(t, told, test.file, "vanished")
				require.Equal(t, before, w.site.Keys(t))

				w.edit(files{test.file: ""})
				wait(3 * poll)
				require.Contains(t, w.site.Keys(t), "infra/"+test.secret, "an empty file ends that")
			})
		})
	}
}

func TestAWatchThatStartsWithoutItsIgnoreFileSendsNothingThatItMayHaveIgnored(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{"*.env\n", "*.env\n" + ignoreFile + "\n"} {
		synctest.Test(t, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			_, c := memoryPair(t, site, files{"once-synced.env": "placeholder", "f": "0"})
			c.write(files{ignoreFile: rules, "once-synced.env": "secret", ".env": "secret"}).push()
			w := startWatch(t, site, c.remove(ignoreFile).write(files{"f": "1", "new": "1"}), roomy)
			defer w.end()
			wait(3 * poll)
			require.NotContains(t, slices.Collect(maps.Values(site.Contents(t))), "secret")
			require.Equal(t, "1", site.Contents(t)["infra/f"])
			told, _ := w.told()
			require.Equal(t, []string{".env", "new"}, pathsOf(told.Failures))
			requireWarned(t, told, ignoreFile, "vanished before the watch began")

			w.edit(files{ignoreFile: rules})
			wait(poll)
			require.Contains(t, site.Keys(t), "infra/new")
		})
	}
}

func TestAWatchDropsTheRulesOfAnIgnoreFileThatItsPullDeletes(t *testing.T) {
	underWatch(t, files{ignoreFile: "*.log\n", "api/" + ignoreFile: "*.log\n"}, roomy, func(t *testing.T, w *watched) {
		w.peer.remove(ignoreFile, "api").push()
		wait(3 * poll)
		w.edit(files{"api/a.log": "1"})
		wait(poll)
		requirePublished(t, w.site, files{"api/a.log": "1"})
		told, _ := w.told()
		require.Empty(t, told.Warnings)
	})
}

func TestAWatchLeavesABareMountPointAloneUntilItsDiskIsBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		c := newMemoryCache(t, site.Open(t))
		volume := c.memory.NewVolume()
		c.memory.Mount(c.dir, volume)
		peer, _ := share(newMemoryCache(t, site.Open(t)), c, files{"f": "0"})
		w := startWatch(t, site, c, roomy)
		defer w.end()

		c.memory.Mount(c.dir, memdisk.Volume{})
		peer.write(files{"g": "1"}).push()
		wait(3 * poll)
		require.Empty(t, c.everything())
		_, err := w.told()
		require.ErrorContains(t, err, "unmounted")

		c.memory.Mount(c.dir, volume)
		c.memory.Reboot()
		wait(poll)
		require.Equal(t, peer.files(), c.files())
	})
}

func TestAWatchThatStartsOnAFullDiskWaits(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		_, c := memoryPair(t, site, files{"f": "0", "g": "0"})
		c.write(files{"f": "1"})
		c.memory.SetCapacity(c.memory.Used())
		w := startWatch(t, site, c, roomy)
		defer w.end()
		_, err := w.told()
		require.ErrorIs(t, err, syscall.ENOSPC)

		c.memory.SetCapacity(0)
		wait(poll)
		requirePublished(t, site, c.files())
	})
}

func TestAWatchAdvisesARepairOnlyOnceTheDamageHasLasted(t *testing.T) {
	underWatch(t, files{"f": "0"}, roomy, func(t *testing.T, w *watched) {
		w.peer.write(files{"added": "1"}).push()
		w.site.Remove(t, "infra/added") // as a push that deletes it does first
		wait(6 * poll)
		told, _ := w.told()
		require.Empty(t, told.Warnings)

		wait(3 * time.Minute)
		told, _ = w.told()
		require.Len(t, told.Warnings, 1)
		requireWarned(t, told, "added", "run repair")
	})
}

func TestAWatchGoesOnWhenAnEmptyIgnoreFileVanishes(t *testing.T) {
	underWatch(t, files{ignoreFile: ""}, roomy, func(t *testing.T, w *watched) {
		w.delete(ignoreFile)
		w.edit(files{"new": "1"})
		wait(poll)
		require.Contains(t, w.site.Keys(t), "infra/new")
	})
}
