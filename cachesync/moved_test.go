package cachesync_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// downloadsOfPull pulls, and returns the files that were read from the bucket for that.
func (c *cache) downloadsOfPull(site *rig.Site) (paths []string) {
	handle := faultstore.Open(site.Open(c.t), controlplane.Options{})
	c.over(handle.Datastore).pull()
	for _, r := range handle.Requests() {
		if path, ok := strings.CutPrefix(r.Key, "infra/"); ok && r.Op == faultstore.Read && !strings.HasPrefix(path, "_") {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestAPullUsesTheBytesOfAFileThatWasOnlyMoved(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ before, after files }{
		"a folder":               {files{"old/a": "1", "old/b": "2"}, files{"new/a": "1", "newer/b": "2"}},
		"a copy":                 {files{"a": "1"}, files{"a": "1", "b": "1", "c/d": "1"}},
		"a swap":                 {files{"a": "1", "b": "2"}, files{"a": "2", "b": "1"}},
		"a file into its folder": {files{"a": "1"}, files{"a/a": "1"}},
		"a database":             {files{"a.db": database("1"), "a.db-wal": "2"}, files{"b.db": database("1"), "b.db-wal": "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, noTrash := range []bool{false, true} {
				site := rig.New(t, rig.Memory)
				a, b := pair(t, site, test.before)
				b.config.NoTrash = noTrash
				for path := range test.before {
					a.remove(paths.TopFolder(path + "/"))
				}
				a.write(test.after).push()

				require.Empty(t, b.downloadsOfPull(site))
				require.Equal(t, test.after, b.files())
				require.Empty(t, b.filesIn(".bucketplane/tmp/"))
				for path := range test.after {
					b.write(files{path: "edited"})
				}
				require.Empty(t, b.push().Conflicts, "it knows the objects' versions")
				for _, versions := range b.trash() {
					require.NotContains(t, versions, "edited")
				}
			}
		})
	}
}

func (c *cache) filesIn(folder string) files {
	found := c.everything()
	maps.DeleteFunc(found, func(name, _ string) bool { return !strings.HasPrefix(name, folder) })
	return found
}

func TestAPullDownloadsACopyIfEitherEndIsNoLongerWhatTheIndexSays(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"edited-here": "1", "kept": "2"})
	a.write(files{"first": "1", "second": "2"}).push()
	a.write(files{"second": "3"}).pushUntil(site, "_root.json")
	b.memory.Scribble(b.path("edited-here"), "4")

	require.ElementsMatch(t, []string{"first", "second"}, b.downloadsOfPull(site))
	require.Equal(t, files{"edited-here": "4", "kept": "2", "first": "1", "second": "3"}, b.files())
}

func TestAMovedFileIsDownloadedIfTheDiskHasNoRoomForTwo(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"old": strings.Repeat("1", 20_000)})
	b.config.NoTrash = true
	b.memory.SetCapacity(30_000)
	a.rename("old", "new").push()
	require.Equal(t, []string{"new"}, b.downloadsOfPull(site))
	require.Equal(t, a.files(), b.files())
}

func TestAPowerCutInThePullOfAMoveLosesNothing(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	memdisk.AtEveryPowerCut(t, func(t *testing.T, cut powerCut) {
		site := rig.New(t, rig.Memory)
		a, b := memoryPair(t, site, files{"old/f": "1"})
		b.memory.FlushAll()
		a.rename("old", "new").push()

		if cut(b.memory, func() { _, _ = b.Pull(t.Context(), plainly) }) {
			require.Equal(t, a.files(), b.files(), "a pull that has returned is durable")
		}
		b.push()
		requirePublished(t, site, a.files())
		b.pull()
		require.Equal(t, a.files(), b.files())
	})
}
