package cachesync_test

import (
	"context"
	"maps"
	"os"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

// A state is true only of the directory, the mounts and the index that it was made with.

func TestTheStateFolderIgnoresItself(t *testing.T) {
	t.Parallel()
	c := newCache(t, rig.New(t, rig.Memory))
	c.write(files{"f": "1"}).push()
	require.Equal(t, "*\n", c.everything()[".bucketplane/.gitignore"])
}

func TestACopiedStateDeletesNothingAndItsPullFetchesWhatIsMissing(t *testing.T) {
	t.Parallel()
	all := files{"tracked": "1", "data.bin": "2", "ignored/x": "3"}
	for name, steps := range map[string][]func(*cache){
		"pull first": {func(c *cache) { c.pull() }, func(c *cache) { c.push() }},
		"push first": {func(c *cache) { requireWarned(c.t, c.push(), ".bucketplane", `"data.bin", "ignored/x"`) }, func(c *cache) { c.pull() }},
	} {
		t.Run(name, func(t *testing.T) {
			eachIndex(t, func(t *testing.T, site *rig.Site) {
				original := newCache(t, site)
				original.write(all).push()
				clone := newCache(t, site).write(original.everything()).remove("data.bin", "ignored")
				for _, step := range steps {
					step(clone)
				}
				requirePublished(t, site, all)
				require.Equal(t, all, clone.files())
				require.Equal(t, []string{"data.bin"}, clone.remove("data.bin").push().Deleted, "the state is its own from then on")
			})
		})
	}
}

func TestAStateThatIsPutBackInAFreshDirectoryOfTheSameNameIsACopy(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newCache(t, site)
	c.write(files{"f": "1"}).push()
	backup := c.everything()
	time.Sleep(20 * time.Millisecond) // a file system's clock is coarse, and the inodes may be used again
	require.Empty(t, c.remove(".").write(backup).remove("f").push().Deleted)
}

func TestAStateOfTheFirstReleaseIsJudgedByItsStamps(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		c := newMemoryCache(t, site.Open(t)).write(files{"kept": "1", "missing": "2"})
		time.Sleep(time.Minute)
		c.push()
		c.write(files{statePath: regexp.MustCompile(`"directory":"[^"]*",`).ReplaceAllString(c.state(), "")}).remove("missing")

		clone := *c
		clone.dir = "/clone"
		require.Empty(t, clone.over(site.Open(t)).write(c.everything()).push().Deleted)
		require.Equal(t, []string{"missing"}, c.push().Deleted)
	})
}

// The first release stamps no file that it pulls.
func TestAStateOfTheFirstReleaseWithNoStampsIsJudgedByItsFolder(t *testing.T) {
	t.Parallel()
	for name, finish := range map[string]func(*cache, *rig.Site){
		"git, which carries no empty folder": func(*cache, *rig.Site) {},
		"git, and then a call for the wrong datastore": func(c *cache, _ *rig.Site) {
			_, err := c.over(localstore.OpenMemory()).Pull(c.t.Context(), plainly)
			require.Error(c.t, err)
		},
		"git, and then a call that the bucket refuses": func(c *cache, site *rig.Site) {
			_, err := c.over(rig.Intercept(site.Open(c.t), controlplane.Options{}, func(context.Context, rig.Call, func(context.Context) error) error {
				return controlplane.ErrAccessDenied
			})).Pull(c.t.Context(), plainly)
			require.ErrorIs(c.t, err, controlplane.ErrAccessDenied)
		},
		"a backup, which keeps the times": func(c *cache, _ *rig.Site) {
			require.NoError(c.t, c.disk.Mkdir(c.path(".bucketplane/tmp"), 0o777))
			yesterday := time.Now().Add(-24 * time.Hour)
			require.NoError(c.t, c.disk.Chtimes(c.path(statePath), yesterday, yesterday))
		},
	} {
		t.Run(name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			_, c := memoryPair(t, site, files{"kept": "1", "missing": "2"})
			c.write(files{statePath: regexp.MustCompile(`"(directory|stamp)":"[^"]*",`).ReplaceAllString(c.state(), "")}).remove("missing")
			require.NotContains(t, c.state(), "stamp")

			duplicate := newMemoryCache(t, site.Open(t)).write(c.everything())
			finish(duplicate, site)
			require.Empty(t, duplicate.push().Deleted)
			require.Equal(t, []string{"missing"}, duplicate.pull().Copied)
			require.Equal(t, []string{"missing"}, c.push().Deleted)
		})
	}
}

func TestARenameOrARebootIsNoCopy(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newCache(t, site)
	c.write(files{"a": "1", "b": "2"}).push()
	renamed := *c
	renamed.dir = t.TempDir() + "/renamed"
	require.NoError(t, os.Rename(c.dir, renamed.dir))
	require.Equal(t, []string{"a"}, renamed.over(site.Open(t)).remove("a").push().Deleted)

	rebooted, _ := cacheWithMount(t, site)
	rebooted.write(files{"mnt/f": "3", "mnt/g": "4"}).push()
	rebooted.memory.Reboot()
	require.Equal(t, []string{"mnt/f"}, rebooted.remove("mnt/f").push().Deleted)
}

func TestTwoCopiesOfAnUnfinishedPushConflict(t *testing.T) {
	t.Parallel()
	for name, duplicate := range map[string]func(*cache, *rig.Site) (second func() *cache){
		"a copy of the files": func(c *cache, site *rig.Site) func() *cache {
			other := newCache(c.t, site).write(c.everything())
			return func() *cache { return other }
		},
		"a snapshot, which keeps the inodes": func(c *cache, _ *rig.Site) func() *cache {
			snapshot := c.everything()
			return func() *cache { return c.write(snapshot) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachIndex(t, func(t *testing.T, site *rig.Site) {
				a, _ := pair(t, site, files{"f": "0"})
				a.write(files{"f": "1"}).pushUntil(site, ".json")
				second := duplicate(a, site)
				a.write(files{"f": "a's edit"}).push()

				_, err := second().write(files{"f": "b's edit"}).Push(t.Context(), plainly)
				require.ErrorIs(t, err, controlplane.ErrConflict)
				requirePublished(t, site, files{"f": "a's edit"})
			})
		})
	}
}

// cacheWithMount returns a cache whose folder "mnt" is a mount point.
func cacheWithMount(t *testing.T, site *rig.Site) (*cache, memdisk.Volume) {
	c := newMemoryCache(t, site.Open(t))
	require.NoError(t, c.disk.Mkdir(c.path("mnt"), 0o777))
	volume := c.memory.NewVolume()
	c.memory.Mount(c.path("mnt"), volume)
	return c, volume
}

func TestAnUnmountedFolderIsNamedAndLeftAloneUntilItIsBack(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, volume := cacheWithMount(t, site)
	_, peer := share(c, newMemoryCache(t, site.Open(t)), files{"mnt/f": "1", "mnt/deep/g": "2"})
	c.memory.Mount(c.path("mnt"), memdisk.Volume{})

	result, err := c.write(files{"other": "3"}).Push(t.Context(), forced)
	require.Empty(t, result.Deleted)
	require.ErrorContains(t, err, `"mnt" (it was a mount point`)
	require.Equal(t, []string{"other"}, result.Copied)

	peer.write(files{"mnt/f": "new"}).push()
	result, _ = c.Pull(t.Context(), forced)
	require.Equal(t, []string{"mnt"}, pathsOf(result.Failures))
	require.Equal(t, files{"other": "3"}, c.files(), "nothing goes into the bare mount point")

	c.memory.Mount(c.path("mnt"), volume)
	require.Zero(t, c.push())
	require.Equal(t, []string{"mnt/f"}, c.pull().Copied)
}

func TestAFolderThatIsUnmountedDuringTheScanDeletesNothing(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := cacheWithMount(t, site)
	c.write(files{"mnt/f": "1"}).push()
	c.memory.Before(func(_, name string) {
		if name == "." {
			c.memory.Mount(c.path("mnt"), memdisk.Volume{})
		}
	})
	_, err := c.Push(t.Context(), plainly)
	require.ErrorContains(t, err, `"mnt" was unmounted`)
	requirePublished(t, site, files{"mnt/f": "1"})
}

func TestAnotherFileSystemInAFolderNeitherDeletesNorReverts(t *testing.T) {
	t.Parallel()
	for _, folder := range []string{"mnt", "plain"} {
		site := rig.New(t, rig.Memory)
		c, _ := cacheWithMount(t, site)
		all := files{folder + "/missing": "1", folder + "/older": "2", folder + "/same": "3"}
		c.write(all).push()
		c.memory.Mount(c.path(folder), c.memory.NewVolume())

		result, _ := c.write(files{folder + "/older": "stale", folder + "/same": "3"}).Push(t.Context(), plainly)
		requirePublished(t, site, all)
		requireWarned(t, result, folder, "another file system")
		require.Equal(t, []string{folder + "/older"}, result.Conflicts)
		_, err := c.Pull(t.Context(), forced)
		require.NoError(t, err)
		require.Equal(t, all, c.files())
	}
}

func TestAPullWorksInAMountedFolder(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := cacheWithMount(t, site)
	c.write(files{"mnt/.b0c4e791-a9e0-4000-8000-000000000000.tmp": "left by a pull that died"})
	peer, _ := share(newMemoryCache(t, site.Open(t)), c, files{"mnt/edited": "1", "mnt/deep/deleted": "2"})
	peer.write(files{"mnt/edited": "3"}).remove("mnt/deep").push()
	c.pull()
	require.Equal(t, files{"mnt/edited": "3"}, c.files())
	require.Equal(t, map[string][]string{"mnt/edited": {"1"}, "mnt/deep/deleted": {"2"}}, c.trash())

	c.memory.Mount(c.path("mnt"), memdisk.Volume{})
	result, _ := c.Push(t.Context(), plainly)
	require.Empty(t, result.Deleted, "a pull remembers the mount too")
}

func TestAnotherIndexUnderTheSameNameIsRefusedWithTheWayToMerge(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		pusher, puller := pair(t, site, files{"last-copy": "1"})
		for _, key := range site.Keys(t) {
			site.Remove(t, key)
		}
		newCache(t, site).write(files{"colleague": "2"}).push()

		for _, c := range []*cache{pusher, puller} {
			before := site.Contents(t)
			_, err := c.Pull(t.Context(), forced)
			require.ErrorContains(t, err, "remove .bucketplane/state.json in every directory")
			_, err = c.write(files{"new": "3"}).Push(t.Context(), forced)
			require.ErrorContains(t, err, "not the one that this directory was synced with")
			require.Equal(t, files{"last-copy": "1", "new": "3"}, c.files())
			require.Equal(t, before, site.Contents(t))
		}
		puller.remove(statePath).pull()
		puller.push()
		requirePublished(t, site, files{"last-copy": "1", "colleague": "2", "new": "3"})
	})
}

func TestTheIndexIsKnownByItsIDsAndNotByItsEndpoint(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"f": "1"})
		first := idKeys(site.Contents(t))
		require.Len(t, first, 1)
		site.Plant(t, "infra/_index/id-OFARACER", "")
		b = b.over(site.Proxy(t).Open(t))
		b.pull()
		for key := range first {
			site.Remove(t, key)
		}
		require.Equal(t, []string{"f"}, b.remove("f").push().Deleted, "one id that it remembers is enough")
		_, err := a.Pull(t.Context(), plainly)
		require.ErrorContains(t, err, "not the one")
	})
}

func idKeys(bucket files) files {
	maps.DeleteFunc(bucket, func(key, _ string) bool { return !regexp.MustCompile(`_index/id-\w+$`).MatchString(key) })
	return bucket
}
