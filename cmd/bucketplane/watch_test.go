//go:build unix

package main_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// converge waits until both directories hold the files.
func converge(t *testing.T, want files, dirs ...string) {
	t.Helper()
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(dirs, func(dir string) bool {
			entries := files{}
			_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error { // files come and go meanwhile
				if path == ".bucketplane" {
					return fs.SkipDir
				}
				if data, readErr := os.ReadFile(filepath.Join(dir, path)); err == nil && readErr == nil && entry.Type().IsRegular() {
					entries[path] = string(data)
				}
				return nil
			})
			return !maps.Equal(want, entries)
		})
	}, patience, 50*time.Millisecond)
}

func TestTwoWatchesConvergeNameEachProblemOnceAndStopOnASignal(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		want := files{"edited": "0", "deleted": "1", "old/deep/f": "2", "contested": "3"}
		a, b := tree(t, want), t.TempDir()
		require.NoError(t, os.Symlink("nowhere", filepath.Join(a, "link")))
		watch := func(dir string) *process {
			return start(t, site.URL(), "--namespace", "infra", "--json", "sync", "--watch", "--poll", "300ms", dir)
		}
		first, second := watch(a), watch(b)
		converge(t, want, a, b)

		write(t, a, files{"edited": "a"})
		require.NoError(t, os.Remove(filepath.Join(b, "deleted")))
		require.NoError(t, os.Rename(filepath.Join(b, "old"), filepath.Join(b, "new")))
		want = files{"edited": "a", "new/deep/f": "2", "contested": "3"}
		converge(t, want, a, b)

		first.signal(syscall.SIGTERM)
		require.Equal(t, 143, first.wait().status)
		require.Equal(t, 1, strings.Count(first.output("stderr"), "warning: link"))
		write(t, a, files{"contested": "a"})
		write(t, b, files{"contested": "b"})
		second.await("stdout", `"pushed":{"dryRun":false,"copied":["contested"]`)
		first = watch(a)
		first.await("stderr", "conflict: contested\n  edited both here and in the bucket")
		write(t, a, files{"after": "4"})
		want["after"], want["contested"] = "4", "b"
		converge(t, want, b)

		require.Eventually(t, func() bool { // the directory is locked during each sync
			return run(t, site.URL(), "--namespace", "infra", "pull", "--force", "--path", "contested", a).status == 0
		}, patience, 50*time.Millisecond)
		converge(t, want, a)
		require.Equal(t, 1, strings.Count(first.output("stderr"), "conflict: contested"))
	})
}

// With no poll to fall back on, only the system's notifications can bring these about.
func TestAWatchIsNotifiedOfChangesInNewAndRenamedFolders(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		dir := tree(t, files{"seed": "0"})
		watch := start(t, site.URL(), "--namespace", "infra", "--json", "sync", "--watch", "--poll", "1h", dir)
		sent := func(path string) { watch.await("stdout", `"copied":["`+path+`"]`) }
		sent("seed")
		write(t, dir, files{"old/deep/f": "1"})
		sent("old/deep/f")
		require.NoError(t, os.Rename(filepath.Join(dir, "old"), filepath.Join(dir, "new")))
		sent("new/deep/f")
		write(t, dir, files{"new/deep/g": "2"})
		sent("new/deep/g")
	})
}
