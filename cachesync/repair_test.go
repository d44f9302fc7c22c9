package cachesync_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

var whole = files{"docs/deleted": "1", "docs/overwritten": "2", "docs/sound": "3", "logs/a": "4", "logs/b": "5"}

// damaged returns a directory that has all the files, after three kinds of damage behind its back.
func damaged(t *testing.T, site *rig.Site) *cache {
	_, c := memoryPair(t, site, whole)
	site.Remove(t, "infra/docs/deleted")
	site.Plant(t, "infra/docs/overwritten", "junk")
	site.Remove(t, "infra/_index/logs.json")
	return c
}

func (c *cache) repair() cachesync.RepairResult {
	c.t.Helper()
	result, err := c.Repair(c.t.Context(), cachesync.RepairOptions{})
	require.NoError(c.t, err)
	return result
}

func (c *cache) damage() []string {
	c.t.Helper()
	status, err := c.Status(c.t.Context(), cachesync.StatusOptions{Verify: true})
	if len(status.Damage) > 0 {
		require.ErrorIs(c.t, err, cachesync.ErrNeedsRepair)
	} else {
		require.NoError(c.t, err)
	}
	return pathsOf(status.Damage)
}

func TestDamageBehindOurBackIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		c := damaged(t, site)
		require.Equal(t, []string{"_index/logs.json", "docs/deleted", "docs/overwritten", "logs/a", "logs/b"}, c.damage())
		_, err := newMemoryCache(t, site.Open(t)).Pull(t.Context(), plainly)
		require.ErrorIs(t, err, cachesync.ErrNeedsRepair)
		require.ErrorContains(t, err, "run repair")

		before, bucket := c.everything(), site.Contents(t)
		planned, err := c.Repair(t.Context(), cachesync.RepairOptions{DryRun: true})
		require.NoError(t, err)
		require.Equal(t, before, c.everything())
		require.Equal(t, bucket, site.Contents(t))

		for _, r := range []cachesync.RepairResult{planned, c.repair()} {
			require.Equal(t, [][]string{{"docs/deleted", "docs/overwritten"}, {"logs/a", "logs/b"}, {"_index/logs.json"}}, [][]string{r.Uploaded, r.Indexed, r.Rebuilt})
		}
		requirePublished(t, site, whole)
		requireSoundIndex(t, site, "infra/")
		require.Equal(t, map[string][]string{"docs/overwritten": {"junk"}}, c.trash())
		require.Empty(t, c.damage())
		require.NotContains(t, c.state(), "pushId", "the repair has ended")

		bucket = site.Contents(t)
		require.Zero(t, c.repair())
		require.Zero(t, c.syncBothWays())
		require.Equal(t, bucket, site.Contents(t))
	})
}

func TestAPullSaysWhatToRunAboutALostOrOverwrittenObject(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		c, _ := memoryPair(t, site, whole)
		site.Remove(t, "infra/docs/deleted")
		site.Plant(t, "infra/docs/overwritten", "junk")
		result, err := newMemoryCache(t, site.Open(t)).Pull(t.Context(), plainly)
		requireWarned(t, result, "docs/deleted", "run repair")
		require.ErrorIs(t, err, cachesync.ErrNeedsRepair)
		require.ErrorContains(t, err, "run repair")
		c.repair()
		requirePublished(t, site, whole)
	})
}

func TestARepairNeverRevertsAPeersEditNorSendsOurOwn(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		peer, c := memoryPair(t, site, files{"logs/edited": "0", "logs/deleted": "0", "docs/lost": "0", "docs/deleted": "0", "docs/unindexed": "0", "docs/ours": "0", "data/shallow": "0"})
		peer.write(files{"logs/edited": "peer", "docs/lost": "peer"}).remove("docs/deleted").push()
		peer.write(files{"docs/unindexed": "peer"}).pushUntil(site, "docs.json")
		site.Plant(t, "infra/data/shallow", "swamp")
		for _, key := range []string{"_index/logs.json", "docs/lost", "docs/ours"} {
			site.Remove(t, "infra/"+key)
		}

		result, err := c.write(files{"docs/ours": "unpushed"}).Repair(t.Context(), cachesync.RepairOptions{})
		require.ErrorIs(t, err, cachesync.ErrNeedsRepair)
		require.Equal(t, []string{"docs/lost", "docs/ours"}, pathsOf(result.Failures))
		require.Empty(t, result.Uploaded)
		peer.repair()
		requirePublished(t, site, files{"logs/edited": "peer", "logs/deleted": "0", "docs/lost": "peer", "docs/unindexed": "peer", "docs/ours": "0", "data/shallow": "swamp"})
	})
}

func TestARepairYieldsToAPushThatOvertakesIt(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{"f": "0"})
	site.Remove(t, "infra/f")
	c.over(rig.Intercept(site.Open(t), controlplane.Options{}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Is(rig.Write, "infra/f") {
			_, err := peer.write(files{"f": "peer"}).Push(ctx, forced)
			assert.NoError(t, err)
		}
		return do(ctx)
	})).repair()
	requirePublished(t, site, files{"f": "peer"})
}

func TestARepairPutsBackWhateverPartOfTheNamespaceIsLost(t *testing.T) {
	t.Parallel()
	for name, isLost := range map[string]func(key string) bool{
		"a shard with its objects": func(key string) bool { return strings.Contains(key, "logs") },
		"the meta":                 func(key string) bool { return strings.HasSuffix(key, "_meta.json") },
		"the whole index":          func(key string) bool { return strings.Contains(key, "_index/") },
		"everything":               func(string) bool { return true },
	} {
		t.Run(name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			c, _ := memoryPair(t, site, whole)
			c.chmod("logs/a", 0o755).push()
			for _, key := range slices.DeleteFunc(site.Keys(t), func(key string) bool { return !isLost(key) }) {
				site.Remove(t, key)
			}
			require.NotEmpty(t, c.damage())
			c.write(files{"logs/b": "edited"}).repair()
			c.syncBothWays()

			fresh := newMemoryCache(t, site.Open(t))
			fresh.pull()
			require.Equal(t, c.files(), fresh.files())
			require.Len(t, fresh.files(), len(whole))
			require.True(t, fresh.canRun("logs/a"))
			requireSoundIndex(t, site, "infra/")
		})
	}
}

func TestAPeerStillRefusesANamespaceThatWasWipedAndRepaired(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, whole)
	peer.write(files{"only-copy": "1"}).push()
	for _, key := range site.Keys(t) {
		site.Remove(t, key)
	}
	c.repair()
	_, err := peer.Pull(t.Context(), plainly)
	require.ErrorIs(t, err, cachesync.ErrStateMismatch)
	_, err = peer.Repair(t.Context(), cachesync.RepairOptions{})
	require.ErrorIs(t, err, cachesync.ErrStateMismatch)
}

func TestARepairNamesAGarbledShardAndLeavesIt(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := damaged(t, site)
	site.Plant(t, "infra/_index/logs.json", "{")
	result, err := c.Repair(t.Context(), cachesync.RepairOptions{})
	require.ErrorIs(t, err, cachesync.ErrNeedsRepair)
	require.Regexp(t, `^repair .*: failed for "_index/logs.json"`, err.Error())
	require.Equal(t, []string{"_index/logs.json"}, pathsOf(result.Failures))
	require.Equal(t, 1, strings.Count(result.Failures[0].Err.Error(), "run repair"), "the advice is given once")
	require.Len(t, result.Uploaded, 2)
	require.Equal(t, "{", site.Contents(t)["infra/_index/logs.json"])
}

func TestARepairStoppedAtAnyRequestIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	atEveryRequest(t, false, func(t *testing.T, site *rig.Site, k crash) bool {
		c := damaged(t, site)
		site.Remove(t, "infra/logs/b")
		crashed := k.during(c, site.Open(t), func(s *cachesync.Service, ctx context.Context, _ cachesync.Options) (cachesync.Result, error) {
			_, err := s.Repair(ctx, cachesync.RepairOptions{})
			return cachesync.Result{}, err
		})
		c.repair()
		c.syncBothWays()
		require.Equal(t, whole, c.files())
		requirePublished(t, site, whole)
		return crashed
	})
}

func TestAPowerCutAfterARepairKeepsTheObjectThatItReplaced(t *testing.T) {
	t.Parallel()
	c := damaged(t, rig.New(t, rig.Memory))
	c.repair()
	c.memory.CutPower(forgetEverything)
	require.Equal(t, map[string][]string{"docs/overwritten": {"junk"}}, c.trash())
}

func TestAShardRebuiltFromADirectoryThatIsBehindTakesNothingFromOneThatIsAhead(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	ahead, behind := memoryPair(t, site, files{"docs/edited": "0"})
	newest := files{"docs/edited": "1", "docs/added": "1", "logs/added": "1"}
	ahead.write(newest).push()
	for _, key := range []string{"_index/docs.json", "_index/logs.json", "docs/edited", "docs/added", "logs/added"} {
		site.Remove(t, "infra/"+key)
	}
	behind.repair()

	rehearsed, _ := ahead.Sync(t.Context(), cachesync.SyncOptions{DryRun: true})
	result, _ := ahead.Sync(t.Context(), cachesync.SyncOptions{})
	require.Equal(t, result.Pushed.Copied, rehearsed.Pushed.Copied)
	require.Equal(t, newest, ahead.files())
	require.Equal(t, []string{"docs/edited"}, result.Pulled.Conflicts)
	require.Equal(t, []string{"docs/added", "logs/added"}, result.Pushed.Copied)

	behind.pull()
	behind.write(files{"docs/added": "2"}).push()
	result, _ = ahead.Sync(t.Context(), cachesync.SyncOptions{})
	require.Equal(t, []string{"docs/added"}, result.Pulled.Copied, "the shard is trusted again")
}

// garble gives an object other bytes, and leaves it the hash of those that were pushed.
func garble(t *testing.T, site *rig.Site, path, data string) {
	objects := site.Open(t).Objects()
	info, err := objects.Stat(t.Context(), "infra/"+path)
	require.NoError(t, err)
	_, err = objects.Put(t.Context(), "infra/"+path, rig.Body(data), info.Metadata)
	require.NoError(t, err)
}

func TestAnObjectWithWrongBytesAndItsMetadataIntactIsFoundAndRepaired(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		all := files{"cut": "all of it", "flipped": "right"}
		_, c := memoryPair(t, site, all)
		garble(t, site, "cut", "all")
		garble(t, site, "flipped", "wrong")
		require.Equal(t, []string{"cut"}, c.damage())
		require.Equal(t, []string{"cut"}, c.repair().Uploaded)

		c.config.Checksum = true
		c = c.over(site.Open(t))
		require.Equal(t, []string{"flipped"}, c.damage())
		require.Equal(t, []string{"flipped"}, c.repair().Uploaded)
		requirePublished(t, site, all)
	})
}

func TestWhatAFailedUploadHasStoredIsNotIndexed(t *testing.T) {
	t.Parallel()
	for _, stored := range []string{"cut", "wrong"} {
		site := rig.New(t, rig.Memory)
		c, other := memoryPair(t, site, files{"seed": "0"})
		_, err := c.write(files{"f": "right"}).through(site, faultstore.Rule{Op: faultstore.Write, Key: "infra/f",
			Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
				assert.NoError(t, send(ctx))
				garble(t, site, "f", stored)
				return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrOutcomeUnknown, Message: "it stored other bytes"}
			}}).Push(t.Context(), plainly)
		require.ErrorContains(t, err, "other bytes")

		result, _ := other.Repair(t.Context(), cachesync.RepairOptions{})
		require.Empty(t, result.Indexed)
		require.Equal(t, []string{"f"}, c.push().Copied)
		requirePublished(t, site, c.files())
	}
}

func TestARepairLeavesAPeersDeletionAlone(t *testing.T) {
	t.Parallel()
	for name, slow := range map[string]faultstore.Rule{
		"its commit is slow": {Op: faultstore.Write, Key: "docs.json", Fault: faultstore.Delay(5 * time.Second)},
		"it goes on":         {Op: faultstore.Delete, Fault: faultstore.Delay(900 * time.Millisecond)},
	} {
		synctest.Test(t, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			peer, c := memoryPair(t, site, numbered("docs", 20))
			peer.config.Concurrency = 1
			var pushing sync.WaitGroup
			pushing.Go(func() { peer.remove("docs").through(site, slow).push() })
			time.Sleep(3 * time.Second)

			c.SetRepairPause(10 * time.Second)
			result, _ := c.Repair(t.Context(), cachesync.RepairOptions{})
			pushing.Wait()
			require.Empty(t, result.Uploaded, name)
			requirePublished(t, site, files{})
		})
	}
}

func TestARebuiltShardIsDistrustedAfterSwampHasRewrittenIt(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	ahead, behind := memoryPair(t, site, files{"docs/old": "0"})
	ahead.write(files{"docs/only-copy": "1"}).push()
	site.Remove(t, "infra/_index/docs.json")
	site.Remove(t, "infra/docs/only-copy")
	behind.repair()
	shard := site.Contents(t)["infra/_index/docs.json"]
	require.Contains(t, shard, "rebuilt")
	site.Plant(t, "infra/_index/docs.json", regexp.MustCompile(`"rebuilt":"\w+",`).ReplaceAllString(shard, ""))

	require.Equal(t, []string{"docs/only-copy"}, ahead.syncBothWays().Pushed.Copied)
	behind.pull()
	behind.remove("docs/only-copy").push()
	require.Equal(t, []string{"docs/only-copy"}, ahead.pull().Deleted, "it is distrusted only once")
}

func TestAPowerCutAfterARepairKeepsTheFileThatItSent(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{"seed": "0"})
	same := files{"new/f": "1"}
	peer.write(same).push()
	site.Remove(t, "infra/new/f")
	require.Len(t, c.write(same).repair().Uploaded, 1)
	c.memory.CutPower(forgetEverything)
	c.push()
	requirePublished(t, site, peer.files())
}

func TestEachRepairMarksItsUploadsAsItsOwn(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	_, c := memoryPair(t, site, whole)
	metadataAfterRepair := func() map[string]string {
		site.Remove(t, "infra/logs/a")
		c.repair()
		info, err := site.Open(t).Objects().Stat(t.Context(), "infra/logs/a")
		require.NoError(t, err)
		return info.Metadata
	}
	first := metadataAfterRepair()
	require.NotEqual(t, first, metadataAfterRepair())
}
