//go:build unix

package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDeletingEverythingIsNamedOnBothSidesAndRestoreUndoesIt(t *testing.T) {
	all := files{}
	for i := range 20 {
		all[fmt.Sprint("docs/", i)] = fmt.Sprint(i)
	}
	url, here, peer, careless := t.TempDir(), tree(t, all), t.TempDir(), t.TempDir()
	succeed(t, url, "push", here)
	succeed(t, url, "pull", peer)
	succeed(t, url, "pull", careless)

	require.NoError(t, os.RemoveAll(filepath.Join(here, "docs")))
	assert.Equal(t, "restore   docs/7\n", succeed(t, url, "restore", "--dry-run", here, "docs/7"))
	succeed(t, url, "restore", here)
	require.Equal(t, all, read(t, here))

	require.NoError(t, os.RemoveAll(filepath.Join(here, "docs")))
	requireExit(t, run(t, url, "push", here), 0, "warning: this push deletes 20 of 20 files")
	requireExit(t, run(t, url, "pull", peer), 0, "this pull deletes 20 of 20 files")
	requireExit(t, run(t, url, "pull", "--no-trash", careless), 0, "the trash is off")
	assert.NoDirExists(t, filepath.Join(careless, ".bucketplane", "trash"))

	succeed(t, url, "restore", "--from-trash", peer)
	succeed(t, url, "push", peer)
	succeed(t, url, "pull", here)
	assert.Equal(t, all, read(t, here))
}

func TestRestoreNamesAWrongPath(t *testing.T) {
	url, dir := t.TempDir(), t.TempDir()
	requireExit(t, run(t, url, "restore", dir, "../x"), 2, `"../x" is not a path in the directory`)
	requireExit(t, run(t, url, "restore", "--from-trash", dir, "typo"), 1, "failed: typo: not found: the trash has nothing")
}
