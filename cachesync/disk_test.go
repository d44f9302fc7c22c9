package cachesync_test

import (
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// Here the disk, or another program that uses it, does something unusual.

func TestAnEditThatLeavesTheTimesAloneIsNotOverwritten(t *testing.T) {
	t.Parallel()
	for name, theirs := range map[string]func(*cache){
		"edited":  func(c *cache) { c.write(files{"f": "theirs"}) },
		"deleted": func(c *cache) { c.remove("f") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				site := rig.New(t, rig.Memory)
				a, b := memoryPair(t, site, files{"f": "0000"})
				time.Sleep(time.Minute)
				b.push() // its stamp is now trusted
				b.memory.Scribble(b.path("f"), "mine")
				theirs(a)
				a.push()

				_, err := b.Pull(t.Context(), plainly)
				require.ErrorIs(t, err, controlplane.ErrConflict)
				require.Equal(t, files{"f": "mine"}, b.files())
				_, err = b.Push(t.Context(), forced)
				require.NoError(t, err)
				requirePublished(t, site, files{"f": "mine"})
			})
		})
	}
}

var decompose = strings.NewReplacer("\u00e9", "e\u0301").Replace

func trimEnd(name string) string { return strings.TrimRight(name, ". ") }

func TestADiskThatFoldsNamesLeavesTheBucketAlone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fold, respell func(string) string
		bucket        files
	}{
		"two cases, equal bytes":   {strings.ToLower, nil, files{"README": "1", "readme": "1"}},
		"two cases, other bytes":   {strings.ToLower, nil, files{"README": "1", "readme": "2"}},
		"two cases of a folder":    {strings.ToLower, nil, files{"Docs/a": "1", "docs/b": "2"}},
		"two Unicode forms":        {decompose, nil, files{"caf\u00e9": "1", "cafe\u0301": "1"}},
		"a name is decomposed":     {decompose, decompose, files{"caf\u00e9": "1"}},
		"a folder is decomposed":   {decompose, decompose, files{"caf\u00e9/f": "1"}},
		"a final dot is dropped":   {trimEnd, trimEnd, files{"notes.": "1"}},
		"a final space is dropped": {trimEnd, trimEnd, files{"notes ": "1", "notes": "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			newMemoryCache(t, site.Open(t)).write(test.bucket).push()
			before := site.Contents(t)
			c := newMemoryCache(t, site.Open(t))
			c.memory.Fold, c.memory.Respell = test.fold, test.respell

			for range 2 {
				pulled, _ := c.Pull(t.Context(), plainly)
				pushed := c.push()
				require.Equal(t, before, site.Contents(t))
				require.NotZero(t, len(pulled.Failures)+len(pulled.Conflicts)+len(pushed.Warnings), "the path is reported")
			}
		})
	}
}

func TestAChangeOfCaseIsCarriedBetweenDisksThatFoldIt(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := newMemoryCache(t, site.Open(t)), newMemoryCache(t, site.Open(t))
	a.memory.Fold, b.memory.Fold = strings.ToLower, strings.ToLower
	share(a, b, files{"readme": "1", "docs/f": "2"})
	a.rename("readme", "README").rename("docs", "Docs").push()
	b.pull()
	require.Equal(t, files{"README": "1", "Docs/f": "2"}, b.files())
	requirePublished(t, site, b.files())
}

func TestAFileThatDoesNotFitTheDiskFailsAlone(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"edited": "0"})
	a.write(files{"edited": "1"}).push()
	b.pull()
	a.write(numbered("small", 100)).write(files{"large": strings.Repeat("x", 100_000)}).push()
	b.memory.Capacity = 50_000

	result, err := b.Pull(t.Context(), plainly)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, []string{"large"}, pathsOf(result.Failures))
	require.Len(t, result.Copied, 100)
	require.Equal(t, []string{"0"}, b.trash()["edited"], "the trash is not given up where that would not help")

	b.memory.Capacity = 0
	require.Equal(t, []string{"large"}, b.pull().Copied)
}

func TestAFileThatVanishesAfterTheScanIsSkipped(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t))
	c.write(files{"before-hashing": "1", "folder/f": "2", "before-upload": "3", "fine": "4"})
	c.memory.Before(func(_, name string) {
		if name == "before-hashing" || name == "folder" {
			c.remove(name)
		}
	})
	require.NoError(t, c.pushWhile(site, rig.Read, "_meta.json", func() { c.remove("before-upload") }))
	requirePublished(t, site, files{"fine": "4"})
}

func TestALogThatOnlyGrowsIsSentAsItWasHashed(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	log := strings.Repeat("a line\n", 100_000)
	c := newMemoryCache(t, site.Open(t)).write(files{"log": log})
	grown := log
	c.memory.Before(func(op, name string) {
		if op == "read" && name == "log" {
			grown += "another\n"
			c.write(files{"log": grown})
		}
	})
	c.push()
	requirePublished(t, site, files{"log": log})

	c.memory.Before(nil)
	c.push()
	requirePublished(t, site, files{"log": grown})
}

func TestFindersIconIsAWarning(t *testing.T) {
	t.Parallel()
	c := newMemoryCache(t, rig.New(t, rig.Memory).Open(t))
	requireWarned(t, c.write(files{"photos/Icon\r": "", "photos/f": "1"}).push(), "photos/Icon\r", "control character")
}

func TestAPullKeepsAFilesOwnerGroupAndMode(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"service/secret": "0"})
	for name, mode := range map[string]fs.FileMode{"service": fs.ModeSetgid | 0o770, "service/secret": 0o600} {
		require.NoError(t, b.disk.Lchown(b.path(name), 1000, 2000))
		require.NoError(t, b.disk.Chmod(b.path(name), mode))
	}
	a.write(files{"service/secret": "1", "service/new": "2"}).push()
	b.pull()

	access := func(name string) []int {
		info, err := b.disk.Lstat(b.path(name))
		require.NoError(t, err)
		return []int{disk.DetailsOf(info).UID, disk.DetailsOf(info).GID, int(info.Mode())}
	}
	require.Equal(t, []int{1000, 2000, 0o600}, access("service/secret"))
	require.Equal(t, []int{0, 2000, 0o644}, access("service/new"), "a new file takes the group of its setgid folder")
}

func TestAPullLeavesGitTheEmptyFolderThatItNeeds(t *testing.T) {
	t.Parallel()
	a, b := pair(t, rig.New(t, rig.Memory), files{".git/HEAD": "1", ".git/refs/heads/main": "2", "other/refs/f": "3"})
	a.remove(".git/refs/heads/main", "other").write(files{".git/packed-refs": "4"}).push()
	b.pull()
	require.DirExists(t, b.path(".git/refs"))
	require.NoDirExists(t, b.path("other"))
}

func TestAPackedGitRepositoryArrivesWithTheFoldersThatGitNeeds(t *testing.T) {
	t.Parallel()
	_, b := pair(t, rig.New(t, rig.Memory), files{
		"app/.git/HEAD": "1", "app/.git/config": "2", "app/.git/packed-refs": "3", "app/.git/logs/HEAD": "4", "other/config": "5",
		"app/.git/COMMIT_EDITMSG": "6",
	})
	require.DirExists(t, b.path("app/.git/refs"))
	require.DirExists(t, b.path("app/.git/objects"))
	require.NoDirExists(t, b.path("app/.git/logs/refs"))
	require.NoDirExists(t, b.path("other/refs"))
}

func TestAPullDeletesOnAFullDisk(t *testing.T) {
	t.Parallel()
	for _, noTrash := range []bool{false, true} {
		site := rig.New(t, rig.Memory)
		a, b := memoryPair(t, site, files{"large": strings.Repeat("x", 10_000), "kept": "0"})
		a.remove("large").write(files{"new": "1"}).push()
		b.config.NoTrash = noTrash
		b.memory.Capacity = b.memory.Used()
		require.Equal(t, []string{"large"}, b.over(site.Open(t)).pull().Deleted)
		b.pull()
		require.Equal(t, a.files(), b.files())
	}
}

func TestAPullGoesOnAfterOneThatHadNoRoomForItsState(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"large": strings.Repeat("x", 10_000), "small": "0", "kept": "0"})
	b.memory.Capacity = b.memory.Used() + 100
	a.remove("small").push()
	_, err := b.Pull(t.Context(), plainly)
	require.ErrorIs(t, err, syscall.ENOSPC)
	a.remove("large").push()
	require.Equal(t, []string{"large"}, b.pull().Deleted)
}

func TestAFileThatCannotFitIsNotDownloaded(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"seed": "0"})
	a.write(files{"large": strings.Repeat("x", 100_000)}).push()
	b.memory.Capacity = 50_000
	handle := slowly(t, site, 0)
	_, err := b.over(handle.Datastore).Pull(t.Context(), plainly)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Zero(t, countRequests(handle, "large"))
}

func TestASmallFileThatDoesNotFitIsTriedOnlyOnceMore(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"seed": "0"})
	a.write(files{"small": strings.Repeat("x", 10_000)}).push()
	b.memory.Capacity = b.memory.Used() + 5_000
	handle := slowly(t, site, 0)
	_, err := b.over(handle.Datastore).Pull(t.Context(), plainly)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, 2, countRequests(handle, "small"), "beside the other downloads, and then alone")
}
