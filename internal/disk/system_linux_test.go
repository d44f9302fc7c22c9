package disk_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bucketplane/bucketplane/internal/disk"
)

// The sync's tests of locks and mounts run on a disk in memory. These hold the real one to it.

func TestALockOnSomeOfAFileIsSeen(t *testing.T) {
	dir := t.TempDir()
	root, err := disk.System.Confine(dir)
	require.NoError(t, err)
	defer root.Close()
	f, err := os.Create(filepath.Join(dir, "app.db"))
	require.NoError(t, err)
	require.False(t, root.HasRangeLock("app.db"))

	// This kind of lock belongs to the open file, so it passes for another process's.
	require.NoError(t, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: 1 << 30, Len: 510}))
	require.True(t, root.HasRangeLock("app.db"))
	require.NoError(t, f.Close())
	require.False(t, root.HasRangeLock("app.db"))
}

func TestOnlyAFolderIsDescribedAndAMountShows(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "folder"), 0o777))
	require.NoError(t, os.Symlink("folder", filepath.Join(dir, "link")))
	throughLink, err := disk.System.Confine(filepath.Join(dir, "link"))
	require.NoError(t, err)
	defer throughLink.Close()

	direct, err := disk.System.DescribeFolder(filepath.Join(dir, "folder"))
	require.NoError(t, err)
	require.False(t, direct.MountPoint)
	confined, err := throughLink.DescribeFolder(".")
	require.NoError(t, err)
	require.Equal(t, direct, confined)
	_, err = disk.System.DescribeFolder(filepath.Join(dir, "link"))
	require.Error(t, err)

	top, err := disk.System.DescribeFolder("/")
	require.NoError(t, err)
	mounted, err := disk.System.DescribeFolder("/proc")
	require.NoError(t, err)
	require.NotEqual(t, top.Device, mounted.Device)
}
