package cachesync_test

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestChangesOnOneSideAreCarriedOver(t *testing.T) {
	t.Parallel()
	eachIndexEverywhere(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"edit": "1", "deep/er/delete": "2", "keep": "3"})
		require.NoError(t, os.Chmod(b.path("edit"), 0o700))

		want := cachesync.Result{Copied: []string{"add", "edit"}, Deleted: []string{"deep/er/delete"}, Bytes: 5}
		require.Equal(t, want, a.write(files{"edit": "22", "add": "333"}).remove("deep").push())
		require.Equal(t, want, b.pull())
		require.Equal(t, a.files(), b.files())
		require.NoDirExists(t, b.path("deep"))
		info, err := os.Stat(b.path("edit"))
		require.NoError(t, err)
		require.EqualValues(t, 0o700, info.Mode().Perm())
		requireSoundIndex(t, site, "infra/")
	})
}

func TestAnEditOfTheSameSizeAndTimeIsSynced(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		c := newCache(t, site)
		for i, settle := range []time.Duration{0, 0, 100 * time.Millisecond, 0} {
			c.write(files{"f": fmt.Sprint(i)})
			require.NoError(t, os.Chtimes(c.path("f"), time.Unix(1e9, 0), time.Unix(1e9, 0)))
			time.Sleep(settle) // so that the file's stamp is trusted
			require.Equal(t, []string{"f"}, c.push().Copied)
		}
		requirePublished(t, site, files{"f": "3"})
	})
}

func TestUnpushedChangesSurviveAPull(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"edited": "1", "deleted": "2"})
		a.write(files{"theirs": "3"}).push()
		b.write(files{"edited": "mine", "new": "mine"}).remove("deleted")
		_, err := b.Pull(t.Context(), forced)
		require.NoError(t, err)
		require.Equal(t, files{"edited": "mine", "new": "mine", "theirs": "3"}, b.files())
	})
}

func TestChangesOnBothSidesAreLeftAloneUntilForced(t *testing.T) {
	t.Parallel()
	for _, winner := range []string{"pull", "push"} {
		t.Run(winner, func(t *testing.T) {
			eachIndex(t, func(t *testing.T, site *rig.Site) {
				a, b := pair(t, site, files{"edit-edit": "0", "edit-delete": "0", "delete-edit": "0", "same": "0", "both-delete": "0"})
				a.write(files{"edit-edit": "a", "edit-delete": "a", "add-add": "a", "same": "1"}).remove("delete-edit", "both-delete").push()
				b.write(files{"edit-edit": "b", "delete-edit": "b", "add-add": "b", "same": "1", "rest": "b"}).remove("edit-delete", "both-delete")
				mine, theirs := b.files(), a.files()
				theirs["rest"] = "b"

				for range 2 {
					pushed, pushErr := b.Push(t.Context(), plainly)
					pulled, pullErr := b.Pull(t.Context(), plainly)
					require.ErrorIs(t, pushErr, controlplane.ErrConflict)
					require.ErrorIs(t, pullErr, controlplane.ErrConflict)
					require.ErrorContains(t, pullErr, `"add-add"`)
					require.Equal(t, []string{"add-add", "delete-edit", "edit-delete", "edit-edit"}, pushed.Conflicts)
					require.Equal(t, pushed.Conflicts, pulled.Conflicts)
				}
				require.Equal(t, mine, b.files())
				requirePublished(t, site, theirs)

				force, want := b.Pull, theirs
				if winner == "push" {
					force, want = b.Push, mine
				}
				_, err := force(t.Context(), forced)
				require.NoError(t, err)
				a.pull()
				require.Equal(t, want, a.files())
				require.Equal(t, want, b.files())
				require.Zero(t, b.push())
				require.Zero(t, b.pull())
			})
		})
	}
}

func TestAFileThatAPeerDeletedStaysDeleted(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"f": "1", "g": "2"})
		a.remove("f").push()
		b.write(files{"g": "3"}).push()
		requirePublished(t, site, files{"g": "3"})
		require.Equal(t, []string{"f"}, b.pull().Deleted)
	})
}

func TestAPushLeavesWhatItNeverSawUntouched(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a := newCache(t, site)
		a.write(files{"logs/a": "1"}).push()
		require.NoError(t, a.ControlPlaneStore().Put(t.Context(), "record", []byte("r")))

		b := newCache(t, site)
		b.write(files{"logs/b": "2"}).push()
		requirePublished(t, site, files{"logs/a": "1", "logs/b": "2"})
		require.Equal(t, "r", site.Contents(t)["infra/_control/record"])
		require.Equal(t, []string{"logs/a"}, b.pull().Copied)
	})
}

// pushAtOnce returns the error of each cache's push.
func pushAtOnce(caches []*cache) []error {
	errs := make([]error, len(caches))
	var pushing sync.WaitGroup
	for i, c := range caches {
		pushing.Go(func() { _, errs[i] = c.Push(c.t.Context(), plainly) })
	}
	pushing.Wait()
	return errs
}

func TestEightCachesPushingIntoOneShardLoseNoEntry(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		all := files{}
		var caches []*cache
		for i := range 8 {
			own := files{fmt.Sprint("logs/a", i): "a", fmt.Sprint("logs/b", i): "b"}
			maps.Copy(all, own)
			caches = append(caches, newCache(t, site).write(own))
		}
		require.Equal(t, make([]error, 8), pushAtOnce(caches))
		requirePublished(t, site, all)
		require.Len(t, requireSoundIndex(t, site, "infra/").entries, 16)
	})
}

func TestOfTwoPushesOfOneFileOneWinsAndTheOtherIsTold(t *testing.T) {
	t.Parallel()
	eachIndexEverywhere(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"edited": "0"})
		for _, name := range []string{"edited", "added"} {
			errs := pushAtOnce([]*cache{a.write(files{name: "a"}), b.write(files{name: "b"})})
			winner, loser, told := a, b, errs[1]
			if errs[0] != nil {
				winner, loser, told = b, a, errs[0]
			}
			require.Contains(t, errs, error(nil))
			require.ErrorIs(t, told, controlplane.ErrConflict)
			requirePublished(t, site, winner.files())
			requireSoundIndex(t, site, "infra/")
			_, err := loser.Pull(t.Context(), forced)
			require.NoError(t, err)
		}
	})
}

func TestAnEntryThatAPeerChangedMeanwhileIsIndexedAsItsObjectNowIs(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"f": "0"})
		proxy := site.Proxy(t)
		proxy.Fault(1, rig.Write, "_root.json", func(*rig.Exchange) {
			_, err := b.write(files{"f": "later"}).Push(t.Context(), forced)
			assert.NoError(t, err)
		})
		a.write(files{"f": "earlier"}).over(proxy.Open(t)).push()
		requireSoundIndex(t, site, "infra/")
		a.pull()
		require.Equal(t, files{"f": "later"}, a.files())
	})
}

func TestAShardThatAPeerRefilledStaysListed(t *testing.T) {
	t.Parallel()
	for _, op := range []rig.Op{rig.Stat, rig.Write} { // before our check of the shard, and after it
		onEachCloud(t, func(t *testing.T, site *rig.Site) {
			a, b := pair(t, site, files{"logs/old": "0"})
			proxy := site.Proxy(t)
			proxy.Fault(1, op, map[rig.Op]string{rig.Stat: "logs.json", rig.Write: "_meta.json"}[op], func(*rig.Exchange) {
				_, err := b.write(files{"logs/new": "1"}).Push(t.Context(), plainly)
				assert.NoError(t, err)
			})
			a.remove("logs").over(proxy.Open(t)).push()
			requirePublished(t, site, files{"logs/new": "1"})
		})
	}
}

func TestAFileBecomesAFolderAndBack(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"f": "file"})
		for _, next := range []files{{"f/x/y": "1", "f/z": "2"}, {"f": "again"}} {
			a.remove("f").write(next).push()
			planned, err := b.Pull(t.Context(), dryRun)
			require.NoError(t, err)
			require.Equal(t, planned, b.pull())
			require.Equal(t, next, b.files())
		}
	})
}

func TestAFileHereAndAFolderThereIsAConflict(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"seed": "0"})
		a.write(files{"f": "1", "g/y": "2"}).push()
		b.write(files{"f/y": "3", "g": "4"})

		pushed, err := b.Push(t.Context(), forced)
		require.ErrorContains(t, err, "clear what is in the way")
		require.Equal(t, []string{"f/y", "g"}, pushed.Conflicts)
		pulled, _ := b.Pull(t.Context(), forced)
		require.Equal(t, []string{"f", "g/y"}, pulled.Conflicts)
		require.Equal(t, files{"seed": "0", "f/y": "3", "g": "4"}, b.files())
		requirePublished(t, site, a.files())
	})
}

func TestADryRunSaysWhatWouldHappenAndChangesNothing(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		rehearse := func(c *cache, sync func(*cache) cachesync.Result, dry func(*cache) (cachesync.Result, error)) {
			here, there := c.everything(), site.Contents(t)
			planned, err := dry(c)
			require.NoError(t, err)
			require.NotZero(t, planned)
			require.Equal(t, here, c.everything())
			require.Equal(t, there, site.Contents(t))
			require.Equal(t, planned, sync(c))
		}
		dryPush := func(c *cache) (cachesync.Result, error) { return c.Push(t.Context(), dryRun) }
		dryPull := func(c *cache) (cachesync.Result, error) { return c.Pull(t.Context(), dryRun) }

		site.Plant(t, "_control/ordinary", "x")
		a, b := newCache(t, site), newCache(t, site)
		rehearse(a.write(files{"f": "1", "g": "2"}), (*cache).push, dryPush)
		_, err := dryPull(b.remove("."))
		require.NoError(t, err)
		require.NoDirExists(t, b.dir)
		b.pull()
		rehearse(a.write(files{"f": "3"}).remove("g"), (*cache).push, dryPush)
		rehearse(b, (*cache).pull, dryPull)
	})
}

func TestProgressCountsUpToItsTotals(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	var seen []cachesync.Progress
	config := cachesync.Config{Dir: newCache(t, site).write(files{"a": "12", "b": "34"}).dir, Progress: func(p cachesync.Progress) { seen = append(seen, p) }}
	service, err := cachesync.New(site.Open(t), config)
	require.NoError(t, err)
	_, err = service.Push(t.Context(), plainly)
	require.NoError(t, err)
	require.Equal(t, []cachesync.Progress{
		{TotalFiles: 2, TotalBytes: 4}, {Files: 1, TotalFiles: 2, Bytes: 2, TotalBytes: 4}, {Files: 2, TotalFiles: 2, Bytes: 4, TotalBytes: 4},
	}, seen)

	seen = nil
	_, err = service.Sync(t.Context(), cachesync.SyncOptions{})
	require.NoError(t, err)
	require.Empty(t, seen, "there was nothing to transfer")
}

func TestProgressMovesWithinALargeFile(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		source := newCache(t, site).write(files{"large": strings.Repeat("x", 2<<20)})
		for _, step := range []struct {
			dir  string
			work syncFunc
		}{{source.dir, (*cachesync.Service).Push}, {t.TempDir(), (*cachesync.Service).Pull}} {
			var bytes []int64
			service, err := cachesync.New(site.Open(t), cachesync.Config{Dir: step.dir, Progress: func(p cachesync.Progress) { bytes = append(bytes, p.Bytes) }})
			require.NoError(t, err)
			_, err = step.work(service, t.Context(), plainly)
			require.NoError(t, err)
			require.Greater(t, len(bytes), 6)
			require.IsIncreasing(t, bytes)
			require.EqualValues(t, 2<<20, bytes[len(bytes)-1])
		}
	})
}
