package cachesync_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestDeletingEverythingIsSaidOnBothSidesAndThePeersTrashHasEveryFile(t *testing.T) {
	t.Parallel()
	all := numbered("docs", 20)
	a, b := pair(t, rig.New(t, rig.Memory), all)
	requireWarned(t, a.remove("docs").push(), ".", "deletes 20 of 20 files")
	requireWarned(t, b.pull(), ".", "deletes 20 of 20 files; restore --from-trash")
	for name, data := range all {
		require.Equal(t, []string{data}, b.trash()[name])
	}
}

func TestARenamedFolderIsNoMassDeletion(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), numbered("old", 20))
	require.Empty(t, a.rename("old", "new").push().Warnings)
	require.Empty(t, b.pull().Warnings)
}

func TestWorkThatARestoredBucketTakesBackIsInTheTrash(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		a, colleague := pair(t, site, files{"report": "monday"})
		monday := site.Contents(t)
		a.write(files{"report": "tuesday", "notes": "tuesday's own"}).push()
		for _, key := range site.Keys(t) {
			site.Remove(t, key)
		}
		for key, data := range monday {
			site.Plant(t, key, data)
		}
		colleague.write(files{"other": "1"}).push()

		a.pull()
		require.Equal(t, map[string][]string{"report": {"tuesday"}, "notes": {"tuesday's own"}}, a.trash())
	})
}

func TestAForcedPullKeepsTheEditThatItOverwrites(t *testing.T) {
	t.Parallel()
	for _, noLinks := range []bool{false, true} {
		a, b := memoryPair(t, rig.New(t, rig.Memory), files{"f": "0"})
		a.write(files{"f": "theirs"}).push()
		b.memory.NoLinks = noLinks
		_, err := b.write(files{"f": "mine"}).Pull(t.Context(), forced)
		require.NoError(t, err)
		require.Equal(t, map[string][]string{"f": {"mine"}}, b.trash())
	}
}

func TestTheTrashIsPrivateAndCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"f": "0"})
	a.write(files{"f": "1"}).push()
	b.pull()
	for name := range b.everything() {
		if run, ok := strings.CutSuffix(name, "Z/f"); ok {
			info, err := b.disk.Lstat(b.path(run + "Z"))
			require.NoError(t, err)
			require.Equal(t, fs.FileMode(0o700), info.Mode().Perm())
		}
	}
	b.config.NoTrash = true
	a.remove("f").push()
	require.Len(t, b.over(site.Open(t)).pull().Deleted, 1)
	require.Equal(t, map[string][]string{"f": {"0"}}, b.trash())
}

func TestTheTrashKeepsARunForSevenDays(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a, b := memoryPair(t, rig.New(t, rig.Memory), files{"f": "0"})
		for _, next := range []string{"1", "2"} {
			a.write(files{"f": next}).push()
			b.pull()
			time.Sleep(3 * 24 * time.Hour)
		}
		b.pull()
		require.Equal(t, []string{"0", "1"}, b.trash()["f"])
		time.Sleep(25 * time.Hour)
		b.pull()
		require.Equal(t, []string{"1"}, b.trash()["f"])
	})
}

func TestAboveItsSizeTheTrashLosesItsOldestRunsButNeverTheLatest(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := pair(t, site, files{"f": "0"})
	oldest, older := b.plantInTrash(2*time.Hour, "large", 600<<20), b.plantInTrash(time.Hour, "large", 600<<20)
	a.write(files{"f": "1"}).push()
	b.pull()
	require.NoFileExists(t, oldest)
	require.FileExists(t, older)

	a.write(files{"f": "2"}).push()
	var latest []string
	growing, err := cachesync.New(site.Open(t), cachesync.Config{Dir: b.dir, Namespace: "infra", Progress: func(p cachesync.Progress) {
		if p.Files == p.TotalFiles {
			latest, _ = fs.Glob(os.DirFS(b.dir), ".bucketplane/trash/*/f")
			_ = os.Truncate(b.path(latest[len(latest)-1]), 2<<30)
		}
	}})
	require.NoError(t, err)
	_, err = growing.Pull(t.Context(), plainly)
	require.NoError(t, err)
	left, _ := fs.Glob(os.DirFS(b.dir), ".bucketplane/trash/*/*")
	require.Equal(t, latest[len(latest)-1:], left)
}

func TestOnAFullDiskTheTrashGivesWay(t *testing.T) {
	t.Parallel()
	for _, noLinks := range []bool{false, true} {
		large := func(s string) files { return files{"f": strings.Repeat(s, 10_000)} }
		a, b := memoryPair(t, rig.New(t, rig.Memory), large("0"))
		b.memory.NoLinks, b.memory.Capacity = noLinks, 25_000
		for _, next := range []string{"1", "2"} {
			a.write(large(next)).push()
			result := b.pull()
			require.Equal(t, large(next), b.files())
			switch {
			case noLinks:
				requireWarned(t, result, "f", "no copy of it is kept")
			case next == "2":
				requireWarned(t, result, ".bucketplane/trash", "the disk is full")
				require.Equal(t, []string{large("1")["f"]}, b.trash()["f"])
			}
		}
	}
}

func TestATrashThatCannotBeUsedFailsNoPull(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"f": "0"})
	a.write(files{"f": "1"}).push()
	requireWarned(t, b.write(files{".bucketplane/trash": "a file"}).pull(), "f", "no copy of it is kept")
	require.Equal(t, files{"f": "1"}, b.files())
}

// plantInTrash gives the trash a file that takes no room on the disk.
func (c *cache) plantInTrash(age time.Duration, path string, size int64) string {
	name := ".bucketplane/trash/" + time.Now().UTC().Add(-age).Format("20060102T150405.000000000Z") + "/" + path
	require.NoError(c.t, os.Truncate(c.write(files{name: ""}).path(name), size))
	return c.path(name)
}

func TestAFileThatKeepsChangingDoesNotPushADeletedOneOutOfTheTrash(t *testing.T) {
	t.Parallel()
	a, b := pair(t, rig.New(t, rig.Memory), files{"f": "0"})
	deleted := b.plantInTrash(time.Hour, "thesis", 1000)
	var logs []string
	for i := range 18 {
		logs = append(logs, b.plantInTrash(time.Duration(30-i)*time.Minute, "logs/app.log", 60<<20))
	}
	a.write(files{"f": "1"}).push()
	require.Empty(t, b.pull().Warnings)
	require.FileExists(t, deleted)
	require.NoDirExists(t, filepath.Dir(filepath.Dir(logs[0])))
	require.FileExists(t, logs[1])

	b.plantInTrash(time.Minute, "film", 1<<30-100)
	a.write(files{"f": "2"}).push()
	requireWarned(t, b.pull(), ".bucketplane/trash", `last copy of "thesis", "logs/app.log"`)
}

func TestADatabaseLeavesTheTrashTogetherWithItsLog(t *testing.T) {
	t.Parallel()
	a, b := pair(t, rig.New(t, rig.Memory), files{"f": "0"})
	log := b.plantInTrash(time.Hour, "app.db-wal", 600<<20)
	main := strings.TrimSuffix(log, "-wal")
	require.NoError(t, os.WriteFile(main, []byte("1"), 0o666))
	b.plantInTrash(time.Minute, "app.db-wal", 600<<20)
	a.write(files{"f": "1"}).push()
	requireWarned(t, b.pull(), ".bucketplane/trash", `"app.db"`)
	require.NoFileExists(t, main)
	require.NoFileExists(t, log)
}
