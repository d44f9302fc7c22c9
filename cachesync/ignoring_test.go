package cachesync_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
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
		b.memory.Before(func(_, name string) { assert.NotContains(t, name, "build") })

		require.Equal(t, cachesync.SyncResult{Pushed: cachesync.Result{Copied: []string{ignoreFile}, Bytes: 12}}, b.syncBothWays())
		b.memory.Before(nil)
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

func TestIgnoringARemovedPathOfAnUnfinishedPushDeletesItNowhere(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := memoryPair(t, site, files{"f": "0"})
	c.write(files{"f": "1"}).pushUntil(site, "_root.json")
	require.Empty(t, c.ignoring(site, "f").remove("f").push().Deleted)
	requirePublished(t, site, files{"f": "1"})
}

func TestRulesThatCouldNotBeCheckedAreNotPulled(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{ignoreFile: ".env\n"})
	peer.write(files{ignoreFile: "*.tmp\n"}).push()
	c.write(files{".env": "secret"})
	_, err := c.through(site, faultstore.Rule{Key: ignoreFile, Times: 1, Fault: faultstore.Deny()}).Sync(t.Context(), cachesync.SyncOptions{})
	require.ErrorIs(t, err, controlplane.ErrAccessDenied)
	require.Equal(t, ".env\n", c.files()[ignoreFile])
}

func TestANewHostSendsNothingThatTheBucketsRulesMayIgnore(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spoil  func(*cache, *rig.Site) *cache
		failed []string
	}{
		"they are refused": {func(c *cache, site *rig.Site) *cache {
			return c.through(site, faultstore.Rule{Key: ignoreFile, Fault: faultstore.Deny()})
		}, []string{".env", "notes"}},
		"their object is gone": {func(c *cache, site *rig.Site) *cache {
			site.Remove(t, "infra/"+ignoreFile)
			return c
		}, []string{".env", "notes"}},
		"it has others": {func(c *cache, _ *rig.Site) *cache { return c.write(files{ignoreFile: "*.tmp\n"}) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
				newMemoryCache(t, site.Open(t)).write(files{ignoreFile: ".env\n"}).push()
				c := test.spoil(newMemoryCache(t, site.Open(t)), site).write(files{".env": "secret", "notes": "1"})
				result, err := c.Sync(t.Context(), cachesync.SyncOptions{})
				require.NotContains(t, site.Keys(t), "infra/.env")
				require.Error(t, err)
				require.Equal(t, test.failed, pathsOf(result.Pushed.Failures))
				if test.failed == nil {
					requireWarned(t, result.Pushed, ".env", "held back")
					require.Equal(t, []string{"notes"}, result.Pushed.Copied)
				}
			})
		})
	}
}

func TestAPushGoesByTheBucketsRulesUntilItHasTakenThem(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		peer, c := memoryPair(t, site, files{"synced.log": "0"})
		peer.write(files{ignoreFile: "*.log\n.git/\n"}).push()
		result := c.write(files{"synced.log": "1", "new.log": "1", ".git/a": "1", ".git/b": "1"}).push()
		require.Equal(t, []string{"synced.log"}, result.Copied)
		require.Equal(t, []string{".git", "new.log"}, pathsOf(result.Warnings))

		c.pull()
		require.Contains(t, c.write(files{ignoreFile: ".git/\n"}).push().Copied, "new.log", "an edit here counts at once")
		own := newMemoryCache(t, site.Open(t)).write(files{ignoreFile: ignoreFile + "\n", ".git/c": "1"})
		require.Equal(t, []string{".git/c"}, own.push().Copied, "a file that lists itself is all that counts")
	})
}

func TestOnlyTheRulesThatWereJudgedAreInstalled(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{ignoreFile: ".env\n"})
	peer.write(files{ignoreFile: ".env\n*.tmp\n"}).push()
	c.write(files{".env": "secret"}).through(site, faultstore.Rule{Op: faultstore.Read, Key: ignoreFile, Times: 1,
		Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
			defer func() { peer.write(files{ignoreFile: "*.tmp\n"}).push() }()
			return send(ctx)
		}}).syncBothWays()
	require.NotContains(t, site.Keys(t), "infra/.env")
	require.Equal(t, ".env\n*.tmp\n", c.files()[ignoreFile])
}

func TestRulesThatArriveDuringTheScanHoldForIt(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := memoryPair(t, site, files{"seed": "0"})
	c.memory.Before(func(_, name string) {
		if name == "." {
			c.memory.Before(nil)
			c.write(files{ignoreFile: ".env\n", ".env": "secret"})
		}
	})
	require.Equal(t, []string{ignoreFile}, c.push().Copied)
}

func TestASubfoldersIgnoreFileHoldsBackOnlyWhatWasNeverSynced(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := memoryPair(t, site, files{ignoreFile: "*.tmp\n", "api/old.key": "0"})
	c.write(files{"api/" + ignoreFile: ".env\n*.key\n!*.tmp\n", "api/deep/.env": "secret", "api/old.key": "1", "api/a.tmp": "1", "api2/.env": "1"})
	result := c.push()
	require.Equal(t, []string{"api/" + ignoreFile, "api/old.key", "api2/.env"}, result.Copied)
	requireWarned(t, result, "api/deep/.env", `"api/.bucketplaneignore" ignores it`)

	result, err := c.write(files{"api/" + ignoreFile: "a\x00", "api/new": "1"}).Push(t.Context(), plainly)
	require.ErrorIs(t, err, cachesync.ErrFinishedInPart)
	require.Equal(t, []string{"api/deep/.env", "api/new"}, pathsOf(result.Failures))
}

func TestAPushWarnsThatTheIgnoreFileHasVanished(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{".env\n", ".env\n" + ignoreFile + "\n"} {
		c := newMemoryCache(t, rig.New(t, rig.Memory).Open(t)).write(files{ignoreFile: rules, ".env": "1", "f": "1"})
		c.push()
		result := c.remove(ignoreFile).push()
		requireWarned(t, result, ignoreFile, "vanished")
		require.Equal(t, []string{".env"}, result.Copied)
		require.Zero(t, c.push())
	}
}

func TestTheStateOfADirectoryInsideAnotherIsNotSynced(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t)).write(files{"a/inner/f": "1", "a/inner/.bucketplane/trash/secret": "1"})
	require.Equal(t, []string{"a/inner/f"}, c.push().Copied)

	const old = "a/inner/.bucketplane/trash/secret" // as an older program has synced it
	site.Plant(t, "infra/"+old, "1")
	c.write(files{statePath: strings.Replace(c.state(), `"files":{`, `"files":{"`+old+`":{"sha256":"`+hashOf("1")+`"},`, 1)})
	newMemoryCache(t, site.Open(t)).write(files{"a/news": "1"}).push()
	require.Equal(t, cachesync.SyncResult{Pulled: cachesync.Result{Copied: []string{"a/news"}, Bytes: 1}}, c.syncBothWays())
	require.Empty(t, c.damage())
}

func TestARestoreOfEverythingDoesNotEndTheIgnoringOfASecret(t *testing.T) {
	t.Parallel()
	for _, fromTrash := range []bool{false, true} {
		peer, c := memoryPair(t, rig.New(t, rig.Memory), files{ignoreFile: "old\n"})
		peer.write(files{ignoreFile: "newer\n"}).push()
		c.pull()
		c.write(files{ignoreFile: ".env\n", ".env": "secret"})
		result, err := c.Restore(t.Context(), cachesync.RestoreOptions{Paths: []string{"."}, FromTrash: fromTrash})
		require.ErrorIs(t, err, controlplane.ErrConflict)
		requireWarned(t, result, ignoreFile, `no longer ignore ".env"`)
		require.Equal(t, []string{ignoreFile}, c.restore(cachesync.RestoreOptions{Paths: []string{ignoreFile}, FromTrash: fromTrash}))
	}
}

func TestAPeersChangeOfASubfoldersRulesDoesNotUploadWhatTheyHoldBack(t *testing.T) {
	t.Parallel()
	const inner = "app/api/" + ignoreFile
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{ignoreFile: "*.tmp\n", inner: "/.env\n*.tmp\napi\n"})
	c.write(files{"app/api/.env": "secret", "app/api/a.tmp": "1"})
	peer.write(files{inner: "/.env\napi\n"}).push()
	require.Equal(t, []string{inner}, c.syncBothWays().Pulled.Copied, "a change that exposes nothing is taken")

	peer.write(files{inner: "api\n"}).push()
	result, err := c.Sync(t.Context(), cachesync.SyncOptions{})
	require.ErrorIs(t, err, controlplane.ErrConflict)
	requireWarned(t, result.Pulled, inner, `no longer ignore "app/api/.env"`)
	_, err = c.Resolve(t.Context(), cachesync.ResolveOptions{Paths: []string{"app/api/.env"}, Keep: cachesync.KeepLocal})
	require.ErrorIs(t, err, cachesync.ErrFinishedInPart)
	require.NotContains(t, site.Keys(t), "infra/app/api/.env")
}
