package cachesync_test

import (
	"io/fs"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func (c *cache) chmod(name string, mode fs.FileMode) *cache {
	require.NoError(c.t, c.disk.Chmod(c.path(name), mode))
	return c
}

func (c *cache) mode(name string) fs.FileMode {
	info, err := c.disk.Lstat(c.path(name))
	require.NoError(c.t, err)
	return info.Mode().Perm()
}

func (c *cache) canRun(name string) bool { return c.mode(name)&0o100 != 0 }

func TestTheExecutableBitIsCarriedWithTheBytesAndAlone(t *testing.T) {
	t.Parallel()
	eachIndexEverywhere(t, func(t *testing.T, site *rig.Site) {
		a, b := newMemoryCache(t, site.Open(t)), newMemoryCache(t, site.Open(t))
		a.write(files{"script": "0", "plain": "0"}).chmod("script", 0o755).push()
		b.pull()
		require.Equal(t, []bool{true, false}, []bool{b.canRun("script"), b.canRun("plain")})
		require.Zero(t, b.push())

		b.chmod("plain", 0o640).chmod("script", 0o750)
		require.Equal(t, []string{"plain", "script"}, a.chmod("plain", 0o700).chmod("script", 0o644).push().Copied)
		require.Equal(t, []string{"plain", "script"}, b.pull().Copied)
		require.Equal(t, []fs.FileMode{0o750, 0o640}, []fs.FileMode{b.mode("plain"), b.mode("script")}, "the other bits stay")
		require.Zero(t, a.syncBothWays())
		require.Zero(t, b.syncBothWays())
		requireSoundIndex(t, site, "infra/")
	})
}

func TestOneSidesBitAndTheOthersEditAreBothKept(t *testing.T) {
	t.Parallel()
	for _, editFirst := range []bool{true, false} {
		site := rig.New(t, rig.Memory)
		a, b := memoryPair(t, site, files{"f": "0"})
		order := []*cache{a.chmod("f", 0o755), b.write(files{"f": "1"})}
		if editFirst {
			slices.Reverse(order)
		}
		order[0].push()
		order[1].push()
		for _, c := range append(order, newMemoryCache(t, site.Open(t))) {
			c.pull()
			require.Equal(t, files{"f": "1"}, c.files())
			require.True(t, c.canRun("f"))
		}
	}
}

func TestAnEntryWithoutTheBitLeavesTheLocalOneAlone(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		site.Upgrade(t, "infra")
		c := newMemoryCache(t, site.Open(t)).write(files{"pushed": "0", "unpushed": "0"})
		c.chmod("pushed", 0o755).push()
		c.chmod("unpushed", 0o755)

		edits := files{"pushed": "1", "unpushed": "1"}
		for name, data := range edits {
			site.Plant(t, "infra/"+name, data)
		}
		plantIndex(t, site, "infra/", edits)
		c.pull()
		require.Equal(t, edits, c.files())
		require.Equal(t, []bool{true, true}, []bool{c.canRun("pushed"), c.canRun("unpushed")})
	})
}

// withoutModes is a disk that ignores every change of a mode, as FAT does.
type withoutModes struct{ disk.FS }

func (withoutModes) Chmod(string, fs.FileMode) error { return nil }

func (d withoutModes) Confine(folder string) (disk.FS, error) {
	confined, err := d.FS.Confine(folder)
	return withoutModes{confined}, err
}

func TestADiskWithoutModesTakesTheBitFromNobody(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := newMemoryCache(t, site.Open(t)), newMemoryCache(t, site.Open(t))
	b.SetDisk(withoutModes{b.disk})
	a.write(files{"script": "0"}).chmod("script", 0o755).push()
	b.pull()
	require.Zero(t, b.push())
	b.write(files{"script": "1"}).push()
	a.pull()
	require.True(t, a.canRun("script"))
}

func TestAPowerCutAfterAPullOfTheBitDoesNotTakeItBack(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"script": "0"})
	b.memory.FlushAll()
	a.chmod("script", 0o755).push()
	b.pull()
	b.memory.CutPower(forgetEverything)
	require.Zero(t, b.push())
}
