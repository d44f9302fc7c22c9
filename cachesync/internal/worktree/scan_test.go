package worktree

import (
	"fmt"
	"io/fs"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
)

type countingOpens struct {
	disk.FS
	opens atomic.Int64
}

func (d *countingOpens) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	d.opens.Add(1)
	return d.FS.OpenFile(name, flag, perm)
}

func TestAScanListsFewLargeFoldersAheadAndMissesNone(t *testing.T) {
	const workers, folders = 2, 4
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(workers))
	root := &countingOpens{FS: memdisk.New()}
	for folder := range folders {
		require.NoError(t, root.Mkdir(fmt.Sprint(folder), 0o777))
		for file := range entriesAhead {
			f, err := disk.Create(root, fmt.Sprint(folder, "/", file), 0o666)
			require.NoError(t, err)
			require.NoError(t, f.Close())
		}
	}
	tree := New(root, false)
	root.opens.Store(0)

	found := map[string]bool{}
	require.NoError(t, tree.Scan(t.Context(), Scan{
		Skip:  func(string, bool) bool { return false },
		Enter: func(string) {},
		Visit: func(f Found) error {
			if len(found) == 0 {
				require.LessOrEqual(t, root.opens.Load(), int64(1+workers), "the top folder, and one for each worker")
			}
			found[f.Path] = true
			return f.Err
		},
	}))
	require.Len(t, found, folders*entriesAhead)
}
