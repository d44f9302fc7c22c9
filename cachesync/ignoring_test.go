package cachesync_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const ignoreFile = ".bucketplaneignore"

// ignoring returns the same directory with other patterns.
func (c cache) ignoring(site *rig.Site, patterns ...string) *cache {
	c.config.Ignore = patterns
	return c.over(site.Open(c.t))
}

func TestAnIgnoredPathIsNotWalkedSentFetchedOrTakenAsDeleted(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		all := files{"build/edited": "0", "build/removed": "0", "build/theirs": "0", "kept": "0"}
		a, b := memoryPair(t, site, all)
		b.write(files{ignoreFile: "build/\n.env\n", ".env": "secret", "build/edited": "b", "build/new": "b"}).remove("build/removed")
		a.write(files{"build/added": "a"}).remove("build/theirs").push()
		b.memory.Before = func(_, name string) { assert.NotContains(t, name, "build") }

		require.Equal(t, cachesync.SyncResult{Pushed: cachesync.Result{Copied: []string{ignoreFile}, Bytes: 12}}, b.syncBothWays())
		b.memory.Before = nil
		require.Equal(t, "0", b.files()["build/theirs"])
		requirePublished(t, site, files{ignoreFile: "build/\n.env\n", "build/edited": "0", "build/removed": "0", "build/added": "a", "kept": "0"})
	})
}

func TestCeasingToIgnoreLosesNoEdit(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		a, b := memoryPair(t, site, files{"x/ours": "0", "x/theirs": "0", "x/both": "0", "y/x/removed": "0", "x/deleted": "0"})
		ignoring := b.ignoring(site, "x")
		ignoring.syncBothWays()
		a.write(files{"x/theirs": "a", "x/both": "a", "x/added": "a"}).remove("x/deleted").push()
		require.Zero(t, ignoring.write(files{"x/ours": "b", "x/both": "b"}).remove("y/x/removed").syncBothWays())

		result, err := b.Sync(t.Context(), cachesync.SyncOptions{})
		require.ErrorIs(t, err, controlplane.ErrConflict)
		require.Equal(t, []string{"x/both"}, result.Pulled.Conflicts)
		want := files{"x/ours": "b", "x/theirs": "a", "x/both": "b", "y/x/removed": "0", "x/added": "a"}
		require.Equal(t, want, b.files())
		want["x/both"] = "a"
		requirePublished(t, site, want)
	})
}

func TestRulesThatASyncPullsHoldForItsPush(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	newMemoryCache(t, site.Open(t)).write(files{ignoreFile: ".env\n"}).push()
	c := newMemoryCache(t, site.Open(t)).write(files{".env": "secret"})
	require.Zero(t, c.status().Local, "and a dry run knows that")
	require.Zero(t, c.syncBothWays().Pushed)
}

func TestIgnoringAPathOfAnUnfinishedPushDeletesItNowhere(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := memoryPair(t, site, files{"f": "0"})
	c.write(files{"f": "1"}).pushUntil(site, "_root.json")
	c.ignoring(site, "f").push()
	requirePublished(t, site, files{"f": "1"})
	requireSoundIndex(t, site, "infra/")
}

func TestADatabaseIsSentWithoutItsIgnoredSidecars(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t)).write(files{"app.db": "SQLite format 3\x00", "app.db-shm": "1"})
	require.Equal(t, []string{"app.db"}, c.ignoring(site, "*-shm").push().Copied)
}

func TestAnIgnoreFileThatCannotBeReadStopsTheSync(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newCache(t, site).write(files{".env": "secret"})
	require.NoError(t, os.Symlink("missing", c.path(ignoreFile)))
	_, err := c.Push(t.Context(), plainly)
	require.ErrorIs(t, err, cachesync.ErrInvalidIgnore)
	require.Empty(t, site.Keys(t))
}

func TestAPeersChangeOfTheRulesDoesNotUploadWhatIsIgnoredHere(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*cache){
		"a deletion": func(c *cache) { c.remove(ignoreFile) },
		"an edit":    func(c *cache) { c.write(files{ignoreFile: "*.tmp\n"}) },
	} {
		t.Run(name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			peer, c := memoryPair(t, site, files{ignoreFile: ".env\n*.log\n"})
			peer.write(files{ignoreFile: ".env\n"}).push()
			require.Equal(t, []string{ignoreFile}, c.write(files{".env": "secret"}).syncBothWays().Pulled.Copied, "a change that exposes nothing is taken")

			change(peer)
			peer.push()
			for range 2 {
				result, err := c.Sync(t.Context(), cachesync.SyncOptions{})
				require.ErrorIs(t, err, controlplane.ErrConflict)
				requireWarned(t, result.Pulled, ignoreFile, `no longer ignore ".env"`)
				require.NotContains(t, site.Keys(t), "infra/.env")
			}
			_, err := c.Resolve(t.Context(), cachesync.ResolveOptions{Paths: []string{ignoreFile}, Keep: cachesync.KeepRemote})
			require.NoError(t, err)
			require.Equal(t, []string{".env"}, c.syncBothWays().Pushed.Copied)
		})
	}
}

func TestIgnoredFilesDoNotDiluteTheLimitOnDeletions(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t)).write(numbered("modules", 30)).write(numbered("src", 20))
	c.push()
	_, err := c.ignoring(site, "modules").remove("modules", "src").Sync(t.Context(), cachesync.SyncOptions{})
	require.ErrorContains(t, err, "20 of 20 files")
}
