//go:build bench

package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	namespace = "bench"
	fileSize  = 1 << 10
)

// tree is a set of files to sync. Each of its folders is one shard of the index.
type tree struct{ files, perFolder int }

func (f tree) path(dir string, i int) string {
	return filepath.Join(dir, "data", "type", fmt.Sprintf("model-%04d", i/f.perFolder), fmt.Sprintf("file-%06d", i))
}

// noise is an endless stream that depends only on its two numbers.
func noise(file, edition int) *rand.ChaCha8 {
	var seed [32]byte
	binary.LittleEndian.PutUint32(seed[:], uint32(file))
	binary.LittleEndian.PutUint32(seed[4:], uint32(edition))
	return rand.NewChaCha8(seed)
}

func fileContent(file, edition int) []byte {
	data := make([]byte, fileSize)
	_, _ = noise(file, edition).Read(data) // it never fails
	return data
}

// create writes the first edition of every file into a new directory.
func (f tree) create(t *testing.T) string { return f.createIn(t, t.TempDir()) }

func (f tree) createIn(t *testing.T, dir string) string {
	for i := range f.files {
		if i%f.perFolder == 0 {
			require.NoError(t, os.MkdirAll(filepath.Dir(f.path(dir, i)), 0o777))
		}
		f.edit(t, dir, i, 0)
	}
	flushDisks()
	return dir
}

// flushDisks keeps a measured fsync from paying for what was written before it.
func flushDisks() { syscall.Sync() }

func (f tree) edit(t *testing.T, dir string, file, edition int) {
	require.NoError(t, os.WriteFile(f.path(dir, file), fileContent(file, edition), 0o666))
}

func (f tree) requireFile(t *testing.T, dir string, file, edition int) {
	data, err := os.ReadFile(f.path(dir, file))
	require.NoError(t, err)
	require.True(t, bytes.Equal(fileContent(file, edition), data), "%s has other bytes", f.path(dir, file))
}

// requireCopy checks that a directory holds the first edition of each file, and no more.
func (f tree) requireCopy(t *testing.T, dir string) {
	for i := range f.files {
		f.requireFile(t, dir, i, 0)
	}
	found := 0
	require.NoError(t, filepath.WalkDir(filepath.Join(dir, "data"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found++
		}
		return err
	}))
	require.Equal(t, f.files, found)
}

// roomInMemory returns a folder in memory that has so many bytes free, or else "".
func roomInMemory(bytes uint64) string {
	const tmpfs = "/dev/shm"
	var space syscall.Statfs_t
	if syscall.Statfs(tmpfs, &space) != nil || space.Bavail*uint64(space.Bsize) < bytes {
		return ""
	}
	return tmpfs
}
