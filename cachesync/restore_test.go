package cachesync_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// restore also checks that a dry run says the same, and changes nothing.
func (c *cache) restore(o cachesync.RestoreOptions) []string {
	c.t.Helper()
	before := c.everything()
	o.DryRun = true
	planned, err := c.Restore(c.t.Context(), o)
	require.NoError(c.t, err)
	require.Equal(c.t, before, c.everything())
	o.DryRun = false
	result, err := c.Restore(c.t.Context(), o)
	require.NoError(c.t, err)
	require.Equal(c.t, planned, result)
	return result.Copied
}

func TestRestoreBringsBackWhatIsMissingAndReplacesOnlyWhatIsNamed(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		all := files{"deleted/f": "1", "docs/edited": "2", "docs/same": "3", "docs2": "4"}
		c := newCache(t, site)
		c.write(all).push()
		c.remove("deleted").write(files{"docs/edited": "mine", "docs2": "mine", "new": "mine"})
		bucket := site.Contents(t)

		require.Equal(t, []string{"deleted/f"}, c.restore(cachesync.RestoreOptions{}))
		require.Equal(t, []string{"docs/edited"}, c.restore(cachesync.RestoreOptions{Paths: []string{"./docs/"}}))
		require.Equal(t, files{"deleted/f": "1", "docs/edited": "2", "docs/same": "3", "docs2": "mine", "new": "mine"}, c.files())
		require.Equal(t, map[string][]string{"docs/edited": {"mine"}}, c.trash())
		require.Equal(t, bucket, site.Contents(t))
		require.Equal(t, cachesync.Result{Copied: []string{"docs2", "new"}, Bytes: 8}, c.push())
	})
}

func TestRestoreFromTheTrashUndoesPullsWithoutARequest(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := pair(t, site, files{"deep/deleted": "old", "edited": "old"})
	a.write(files{"deep/deleted": "latest"}).push()
	b.pull()
	a.remove("deep").write(files{"edited": "unwanted"}).push()
	b.pull()

	handle := faultstore.Open(site.Open(t), controlplane.Options{})
	offline := b.over(handle.Datastore)
	require.Equal(t, []string{"deep/deleted"}, offline.restore(cachesync.RestoreOptions{FromTrash: true}))
	require.Equal(t, []string{"edited"}, offline.restore(cachesync.RestoreOptions{FromTrash: true, Paths: []string{"edited"}}))
	require.Empty(t, handle.Requests())
	require.Equal(t, []string{"old", "unwanted"}, b.trash()["edited"])

	b.push()
	requirePublished(t, site, files{"deep/deleted": "latest", "edited": "old"})
}

func TestRestoreNamesAPathThatIsWrong(t *testing.T) {
	t.Parallel()
	_, c := pair(t, rig.New(t, rig.Memory), files{"f": "1"})
	for _, fromTrash := range []bool{false, true} {
		for path, want := range map[string]error{"typo": controlplane.ErrNotFound, "../f": controlplane.ErrInvalidKey, "/f": controlplane.ErrInvalidKey, "": controlplane.ErrInvalidKey} {
			_, err := c.Restore(t.Context(), cachesync.RestoreOptions{Paths: []string{path}, FromTrash: fromTrash})
			require.ErrorIs(t, err, want)
			require.ErrorContains(t, err, `"`+path+`"`)
		}
	}
}

func TestRestoreFromTheTrashOfAMissingDirectoryIsAnError(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newCache(t, site)
	c.dir = c.path("typo")
	for _, dryRun := range []bool{true, false} {
		_, err := c.over(site.Open(t)).Restore(t.Context(), cachesync.RestoreOptions{FromTrash: true, DryRun: dryRun})
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoDirExists(t, c.dir)
	}
}

func TestARestoreOfWhatIsMissingSparesAFileThatAppearsMeanwhile(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	site.Upgrade(t, "infra") // its id is asked for after the files have been picked
	_, c := memoryPair(t, site, files{"f": "0"})
	c.remove("f").through(site, faultstore.Rule{Op: faultstore.List, Fault: after(func() { c.write(files{"f": "mine"}) })}).
		restoreForReal(cachesync.RestoreOptions{})
	require.Equal(t, files{"f": "mine"}, c.files())
}

func (c *cache) restoreForReal(o cachesync.RestoreOptions) {
	_, err := c.Restore(c.t.Context(), o)
	require.NoError(c.t, err)
}

func TestARestoreFromTheTrashWritesNeitherOnABareMountPointNorAReservedName(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := cacheWithMount(t, site)
	peer, _ := share(newMemoryCache(t, site.Open(t)), c, files{"mnt/deleted": "0", "mnt/kept": "0"})
	peer.remove("mnt/deleted").push()
	c.pull()
	c.write(files{".bucketplane/trash/20000101T000000.000000000Z/_index/x": "1"}).memory.Mount(c.path("mnt"), memdisk.Volume{})
	for _, named := range [][]string{nil, {"."}} {
		_, err := c.Restore(t.Context(), cachesync.RestoreOptions{FromTrash: true, Paths: named})
		require.ErrorContains(t, err, "mount point")
		require.Empty(t, c.files())
	}
}
