package worktree

import (
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
)

// losingWrites reports a lost write at its first flush and never again, as Linux does.
type losingWrites struct {
	disk.File
	reported atomic.Bool
}

func (f *losingWrites) Sync() error {
	if !f.reported.Swap(true) {
		return syscall.EIO
	}
	return f.File.Sync()
}

type unreadable struct{ disk.File }

func (unreadable) ReadAt([]byte, int64) (int, error) { return 0, syscall.EIO }

func newStaged(t *testing.T) (*Tree, *Staged) {
	root := memdisk.New()
	require.NoError(t, disk.MakeFolders(root, paths.Temp, 0o777))
	tree := New(root, false)
	staged, err := tree.Stage("f", Local{})
	require.NoError(t, err)
	t.Cleanup(staged.Discard)
	return tree, staged
}

func TestADownloadWhoseEarlyFlushFailedStopsAndIsNotPutInPlace(t *testing.T) {
	tree, staged := newStaged(t)
	staged.file = &losingWrites{File: staged.file}
	_, err := staged.WriteAt(make([]byte, flushEvery), 0)
	require.NoError(t, err)

	_ = staged.earlyFlushes.Wait()
	_, err = staged.WriteAt([]byte("more"), flushEvery)
	require.ErrorIs(t, err, syscall.EIO)

	for range 2 {
		_, err = tree.Replace(t.Context(), Replacement{Path: "f", With: staged})
		require.ErrorIs(t, err, syscall.EIO, "the failed flush was forgotten")
	}
	_, err = tree.root.Lstat("f")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAFailedReadBackIsTheDisksErrorAndTheEndOfTheFileIsNot(t *testing.T) {
	_, staged := newStaged(t)
	_, err := staged.ReadAt(make([]byte, 1), 0)
	require.ErrorIs(t, err, io.EOF)
	require.NoError(t, staged.Err())

	staged.file = unreadable{staged.file}
	_, _ = staged.ReadAt(make([]byte, 1), 0)
	require.ErrorIs(t, staged.Err(), syscall.EIO)
}
