package cachesync_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// Here peers go on changing the bucket between a run that failed and the next.

// pushUntil runs a push that stops at the first write of a matching key.
func (c *cache) pushUntil(site *rig.Site, keyPart string) {
	_, err := c.over(rig.Intercept(site.Open(c.t), controlplane.Options{Attempts: 1}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Is(rig.Write, keyPart) {
			return &driver.Error{Outcome: driver.MayHaveApplied, Message: "cut off"}
		}
		return do(ctx)
	})).Push(c.t.Context(), plainly)
	require.ErrorContains(c.t, err, "cut off")
}

func TestAPeersEqualBytesAreNotTakenForOurUnfinishedUpload(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"seed": "0"})
		a.write(files{"report": "text"}).pushUntil(site, "report")
		a.remove("report")
		b.write(files{"report": "text"}).push()

		require.Empty(t, a.push().Deleted)
		require.Equal(t, []string{"report"}, a.pull().Copied)
	})
}

func TestWhatAKilledPullDidIsNotTakenForTheUsersEdits(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"restored": "0", "edited": "0"})
		a.remove("restored").write(files{"edited": "1", "short-lived": "1"}).push()

		state := b.state()
		dying, err := cachesync.New(site.Open(t), cachesync.Config{Dir: b.dir, Namespace: "infra", Progress: func(p cachesync.Progress) {
			if p.Files == p.TotalFiles { // it never gets to save its state
				b.remove(statePath).write(files{statePath + "/in-the-way": ""})
			}
		}})
		require.NoError(t, err)
		_, err = dying.Pull(t.Context(), plainly)
		require.Error(t, err)
		require.Equal(t, a.files(), b.remove(statePath).write(files{statePath: state}).files())

		a.write(files{"restored": "0", "edited": "2"}).remove("short-lived").push()
		require.Zero(t, b.push())
		b.pull()
		require.Equal(t, files{"restored": "0", "edited": "2"}, b.files())
		require.NoFileExists(t, b.path(".bucketplane/pulling.jsonl"))
	})
}

func TestThePinnedPullLogIsReplayedAsFarAsTheFilesMatchIt(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := pair(t, site, files{"deleted": "0", "downloaded": "0", "not-yet": "0"})
	log, err := os.ReadFile("../testdata/sync-pull-log-v1.jsonl")
	require.NoError(t, err)
	require.Zero(t, c.remove("deleted").write(files{"downloaded": "1", ".bucketplane/pulling.jsonl": string(log)}).push())
}

func TestAnIndexThatWasStartedAgainDeletesNothing(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		a := newCache(t, site)
		a.write(files{"f": "1"}).push()
		a.write(files{"g": "2"}).push()
		for _, key := range site.Keys(t) {
			site.Remove(t, key)
		}
		newCache(t, site).write(files{"h": "3"}).push()

		_, err := a.Pull(t.Context(), forced)
		require.ErrorContains(t, err, "started again")
		a.remove(".bucketplane").pull()
		a.push()
		requirePublished(t, site, files{"f": "1", "g": "2", "h": "3"})
	})
}

func TestAConflictOverAnInheritedFileKeepsItsEntry(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "x", "0")
		plantIndex(t, site, "infra/", files{"x": "0"})
		a, b := pair(t, site, nil)
		a.pull()
		site.Plant(t, "x", "a solo writer's")

		_, err := a.write(files{"x": "1"}).Push(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrConflict)
		require.Empty(t, b.pull().Deleted)

		fresh := newCache(t, site).write(files{"x": "2"})
		fresh.pushUntil(site, "infra/x")
		fresh.ignoring(site, "x").push()
		require.Empty(t, b.pull().Deleted, "nor does a push that only finishes another")
	})
}

func TestACacheThatTookAnUnindexedUploadFollowsItsRevert(t *testing.T) {
	t.Parallel()
	inMemoryAndACloud(t, func(t *testing.T, site *rig.Site) {
		a, _ := pair(t, site, files{"f": "0"})
		a.write(files{"f": "1"}).pushUntil(site, "_root.json")
		c := newCache(t, site)
		c.pull()
		require.Equal(t, files{"f": "1"}, c.files())

		a.write(files{"f": "0"}).pushUntil(site, "_root.json")
		a.push()
		c.pull()
		require.Equal(t, files{"f": "0"}, c.files())
	})
}

func TestAnUploadThatAPeerIndexedAndDeletedIsNotIndexedAgain(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"seed": "0"})
		proxy := site.Proxy(t)
		proxy.Fault(1, rig.Write, "_root.json", func(*rig.Exchange) {
			_, err := b.write(files{"x": "1", "seed": "1"}).Push(t.Context(), plainly)
			assert.NoError(t, err)
			_, err = b.remove("x").Push(t.Context(), plainly)
			assert.NoError(t, err)
		})
		a.write(files{"x": "1"}).over(proxy.Open(t)).push()
		requirePublished(t, site, files{"seed": "1"})
	})
}

func TestOneKeyThatTheBucketRefusesSparesTheRest(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		proxy.Fault(rig.Forever, rig.Write, "forbidden", (*rig.Exchange).Deny)
		result, err := newCache(t, proxy.Site).write(files{"forbidden": "1", "fine": "2"}).Push(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrAccessDenied)
		require.Equal(t, []string{"forbidden"}, pathsOf(result.Failures))
		requirePublished(t, site, files{"fine": "2"})
	})
}

func TestAKeyThatCannotEvenBeReadSparesTheRest(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		a, b := pair(t, proxy.Site, files{"barred/edited": "0", "barred/deleted": "0", "barred/stopped": "0"})
		a.write(files{"barred/stopped": "1"}).pushUntil(site, ".json")
		proxy.Script(func(x *rig.Exchange) {
			if strings.Contains(x.Key, "infra/barred/") {
				x.Deny()
			}
		})

		a.write(files{"barred/edited": "1", "barred/new": "1", "barred/stopped": "0", "fine": "1"}).remove("barred/deleted")
		result, err := a.Push(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrAccessDenied)
		require.Equal(t, []string{"barred/deleted", "barred/edited", "barred/new", "barred/stopped"}, pathsOf(result.Failures))
		require.Equal(t, []string{"fine"}, b.pull().Copied)

		result, err = newCache(t, proxy.Site).Pull(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrAccessDenied)
		require.Equal(t, []string{"barred/deleted", "barred/edited", "barred/stopped"}, pathsOf(result.Failures), "no entry was dropped")
		require.Equal(t, []string{"fine"}, result.Copied)

		a.over(site.Open(t)).push()
		requirePublished(t, site, a.files())
	})
}

func TestWhatAPullWasDeniedIsLeftForTheNext(t *testing.T) {
	t.Parallel()
	onEachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		before := files{"d/edited": "0", "e/deleted": "0", "e/kept": "0"}
		a, b := pair(t, proxy.Site, before)
		a.write(files{"d/edited": "1", "d/new": "1"}).remove("e/deleted").push()
		proxy.Script(func(x *rig.Exchange) { // as if the credentials expired once the index was read
			if strings.Contains(x.Key, "infra/d/") || strings.Contains(x.Key, "infra/e/") {
				x.Deny()
			}
		})

		result, err := b.Pull(t.Context(), plainly)
		require.ErrorIs(t, err, controlplane.ErrAccessDenied)
		require.Equal(t, []string{"d/edited", "d/new", "e/deleted"}, pathsOf(result.Failures))
		require.Equal(t, before, b.files())

		b.over(site.Open(t)).pull()
		require.Equal(t, a.files(), b.files(), "a denied path was forgotten")
	})
}

func TestAPushDoesNotIndexAFileBesideAFolderThatAPeerMadeOfIt(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := pair(t, site, files{"folder/y": "0", "file": "0"})
		a.remove("folder", "file").write(files{"folder": "1", "file/y": "1"}).push()
		result, _ := b.write(files{"folder/z": "2", "file": "2"}).Push(t.Context(), forced)
		require.Equal(t, []string{"file", "folder/z"}, result.Conflicts)
		requirePublished(t, site, a.files())
	})
}

func TestASoloPushCannotMakeItsOwnFolderANamespace(t *testing.T) {
	t.Parallel()
	result, err := newCacheIn(t, rig.New(t, rig.Memory), "").
		write(files{"docs/_index/p": "1", "docs/.datastore-index.json": "2", "docs/r": "3", "_blobs": "a file"}).Push(t.Context(), plainly)
	require.ErrorContains(t, err, "a namespace")
	require.Equal(t, []string{"_blobs", "docs/r"}, result.Copied)
}
