package worktree

import (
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

func TestADownloadWhoseEarlyFlushFailedIsNotPutInPlace(t *testing.T) {
	root := memdisk.New()
	require.NoError(t, disk.MakeFolders(root, paths.Temp, 0o777))
	tree := New(root, false)
	staged, err := tree.Stage("f", Local{})
	require.NoError(t, err)
	defer staged.Discard()
	staged.file = &losingWrites{File: staged.file}
	_, err = staged.WriteAt(make([]byte, flushEvery), 0)
	require.NoError(t, err)

	_, err = tree.Replace(t.Context(), Replacement{Path: "f", With: staged})
	require.ErrorIs(t, err, syscall.EIO, "the failed flush was forgotten")
	_, err = root.Lstat("f")
	require.ErrorIs(t, err, fs.ErrNotExist)
}
