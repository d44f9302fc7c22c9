package cachesync_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// Here something changes between the plan and the step that carries it out.

func TestAFileDoesNotTakeThePlaceOfOneWhoseDeletionFails(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"f": "0"})
	a.remove("f").write(files{"f/y": "1"})
	result, _ := a.through(site, faultstore.Rule{Op: faultstore.Delete, Fault: faultstore.Deny()}).Push(t.Context(), plainly)
	require.Equal(t, []string{"f/y"}, result.Conflicts)
	requirePublished(t, site, files{"f": "0"})

	a.push()
	edit := after(func() { b.write(files{"f": "mine"}) })
	result, _ = b.through(site, faultstore.Rule{Op: faultstore.Stat, Key: "infra/f", Fault: edit}).Pull(t.Context(), plainly)
	require.Equal(t, map[string]cachesync.ConflictKind{"f": cachesync.ConflictLocalEditedRemoteDeleted, "f/y": cachesync.ConflictBlocked}, result.ConflictKinds)
	require.Equal(t, files{"f": "mine"}, b.files())
}

func TestAFileThatIsDeletedDuringItsDownloadIsAConflict(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"f": "0"})
	a.write(files{"f": "1"}).push()
	result, _ := b.through(site, faultstore.Rule{Key: "infra/f", Fault: after(func() { b.remove("f") })}).Pull(t.Context(), plainly)
	require.Equal(t, map[string]cachesync.ConflictKind{"f": cachesync.ConflictLocalDeletedRemoteEdited}, result.ConflictKinds)
}

func TestAPathThatKeepsLosingRacesIsLeftForTheNextPush(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{"f": "0"})
	races := 0
	overtake := after(func() {
		races++
		peer.write(files{"f": fmt.Sprint("peer ", races)}).push()
	})
	result, _ := c.write(files{"f": "ours"}).through(site, faultstore.Rule{Op: faultstore.Write, Key: "infra/f", Fault: overtake}).Push(t.Context(), forced)
	require.Equal(t, []string{"f"}, result.Conflicts)
	require.Equal(t, 5, races)
	require.Contains(t, c.state(), `"journal":{"f":{}}`)
}

func TestADatabaseOfOneFileThatChangesDuringItsUploadSaysSo(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t)).write(files{"app.db": database("0"), "plain": "0"})
	scribble := after(func() {
		c.memory.Scribble(c.path("app.db"), database("1"))
		c.memory.Scribble(c.path("plain"), "1")
	})
	result, _ := c.through(site, faultstore.Rule{Op: faultstore.Write, Key: "_meta.json", Fault: scribble}).Push(t.Context(), plainly)
	require.ErrorContains(t, result.Failures[0].Err, "push a backup")
	require.ErrorContains(t, result.Failures[1].Err, "try again")
}

func TestADatabaseThatTheDiskHasNoRoomToCopySaysSo(t *testing.T) {
	t.Parallel()
	c := newMemoryCache(t, rig.New(t, rig.Memory).Open(t)).write(files{"app.db": database(rig.Noise(5000)), "app.db-wal": "0", "alone.db": database(rig.Noise(5000))})
	c.memory.Capacity = c.memory.Used() + 2000
	result, err := c.Push(t.Context(), plainly)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, []string{"app.db", "app.db-wal"}, pathsOf(result.Failures))
	require.Equal(t, []string{"alone.db"}, result.Copied, "one file needs no copy")
}

func TestAnOutageAmongTheDeletionsStopsThePush(t *testing.T) {
	t.Parallel()
	for _, written := range []files{{}, {"moved": "0"}, {"f/y": "1"}} {
		site := rig.New(t, rig.Memory)
		c, _ := memoryPair(t, site, files{"f": "0"})
		result, err := c.remove("f").write(written).through(site, faultstore.Rule{Op: faultstore.Delete, Fault: faultstore.LoseRequest()}).Push(t.Context(), plainly)
		require.ErrorIs(t, err, cachesync.ErrBucketUnavailable)
		require.Empty(t, result.Deleted)
		require.NotContains(t, c.state(), "failed")
	}
}

func TestNoCallLeavesATemporaryFile(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"app.db": database("0"), "app.db-wal": "0"})
	require.NotContains(t, fmt.Sprint(a.everything()), "/tmp/")
	a.write(files{"app.db": database("1"), "app.db-wal": "1"}).push()
	_, err := b.through(site, faultstore.Rule{Key: "-wal", Fault: faultstore.Deny()}).Pull(t.Context(), plainly)
	require.Error(t, err)
	require.NotContains(t, fmt.Sprint(b.everything()), "/tmp/")
}

func TestAPullInACopiedDirectoryWritesItsStateOnce(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"f": "0"})
	a.write(files{"f": "1"}).push()
	require.Contains(t, b.state(), `"directory":"`)
	b.write(files{".bucketplane/state.json": strings.Replace(b.state(), `"directory":"`, `"directory":"another`, 1)})
	writes := 0
	b.memory.Before(func(op, name string) {
		if op == "open" && name == ".bucketplane/tmp/state.json" {
			writes++
		}
	})
	b.pull()
	require.Equal(t, 1, writes)
}

func TestOnACrowdedDiskTheSmallerFileGetsTheRoom(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"seed": "0"})
	a.write(files{"a-large": rig.Noise(9000), "b-small": rig.Noise(6000), "c-large": rig.Noise(8000)}).push()
	b.memory.Capacity = b.memory.Used() + 7500
	result, err := b.Pull(t.Context(), plainly)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, []string{"b-small"}, result.Copied)
}

func TestARestoreFromTheTrashThatDoesNotFitKeepsTheTrash(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"f": rig.Noise(5000)})
	a.remove("f").push()
	b.pull()
	b.memory.Capacity = b.memory.Used() + 1000
	_, err := b.Restore(t.Context(), cachesync.RestoreOptions{FromTrash: true})
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Len(t, b.trash()["f"], 1)
}

func TestARepairSendsNothingThatIsIgnored(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := memoryPair(t, site, files{"f": "0"})
	site.Remove(t, "infra/f")
	_, err := c.ignoring(site, "f").Repair(t.Context(), cachesync.RepairOptions{})
	require.ErrorIs(t, err, cachesync.ErrNeedsRepair)
	require.NotContains(t, site.Keys(t), "infra/f")
}

func TestARepairReplacesNoObjectThatItCouldNotKeep(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := memoryPair(t, site, files{"f": "0"})
	site.Plant(t, "infra/f", rig.Noise(5000))
	c.memory.Capacity = c.memory.Used() + 2000
	result, err := c.Repair(t.Context(), cachesync.RepairOptions{})
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, []string{"f"}, pathsOf(result.Failures))

	c.config.NoTrash = true
	require.Equal(t, cachesync.RepairResult{Uploaded: []string{"f"}}, c.over(site.Open(t)).repair())
}

func TestThePathsThatAPullLeavesAloneCountInItsProgress(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"deleted": "0", "contested": "0"})
	a.remove("deleted").write(files{"new": "123", "contested": "a"}).push()
	var seen []cachesync.Progress
	b.config.Progress = func(p cachesync.Progress) { seen = append(seen, p) }
	_, _ = b.write(files{"contested": "b"}).over(site.Open(t)).Pull(t.Context(), plainly)
	require.Equal(t, cachesync.Progress{TotalFiles: 3, TotalBytes: 3}, seen[0])
	require.Equal(t, cachesync.Progress{Files: 3, TotalFiles: 3, Bytes: 3, TotalBytes: 3}, seen[len(seen)-1])
}

func TestAFileEditedDuringAPullKeepsOutTheFolderThatWouldReplaceIt(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"x": "0", "kept": "0"})
	a.remove("x").write(files{"x/y": "1"}).push()
	b.config.Progress = func(p cachesync.Progress) {
		if p.Files == 0 {
			b.write(files{"x": "edited"})
		}
	}
	result, err := b.over(site.Open(t)).Pull(t.Context(), plainly)
	require.Error(t, err)
	require.Empty(t, result.Copied)
	require.Equal(t, files{"x": "edited", "kept": "0"}, b.files())
	require.Equal(t, []string{"x", "x/y"}, result.Conflicts)
	require.Empty(t, result.Failures)
}

func TestAPullForgetsAShardThatIsGone(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"logs/f": "0", "kept": "0"})
	a.remove("logs").push()
	b.pull()
	require.NotContains(t, b.state(), "logs", "a shard that is gone is not one that we have caught up with")
}
