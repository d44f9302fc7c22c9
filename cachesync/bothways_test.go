package cachesync_test

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

var anyDeletions = cachesync.SyncOptions{MaxDelete: cachesync.DeleteAtMostPercent(100)}

func (c *cache) syncBothWays() cachesync.SyncResult {
	c.t.Helper()
	result, err := c.Sync(c.t.Context(), cachesync.SyncOptions{})
	require.NoError(c.t, err)
	return result
}

func (c *cache) status() cachesync.Status {
	c.t.Helper()
	status, err := c.Status(c.t.Context(), cachesync.StatusOptions{})
	require.NoError(c.t, err)
	return status
}

func TestASyncCarriesBothWaysAndGoesOnPastAConflict(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := memoryPair(t, site, files{"theirs": "0", "ours": "0", "contested": "0", "gone": "0"})
		a.write(files{"theirs": "a", "contested": "a"}).remove("gone").push()
		b.write(files{"ours": "b", "contested": "b"})

		before, bucket := b.everything(), site.Contents(t)
		planned, err := b.Sync(t.Context(), cachesync.SyncOptions{DryRun: true})
		require.ErrorIs(t, err, controlplane.ErrConflict)
		require.Equal(t, before, b.everything())
		require.Equal(t, bucket, site.Contents(t))

		result, err := b.Sync(t.Context(), cachesync.SyncOptions{})
		require.ErrorIs(t, err, controlplane.ErrConflict)
		require.Regexp(t, `to choose a side$`, err.Error())
		for _, r := range []cachesync.SyncResult{planned, result} {
			require.Equal(t, [][]string{{"theirs"}, {"gone"}, {"contested"}, {"ours"}, nil},
				[][]string{r.Pulled.Copied, r.Pulled.Deleted, r.Pulled.Conflicts, r.Pushed.Copied, r.Pushed.Conflicts})
		}
		requirePublished(t, site, files{"theirs": "a", "ours": "b", "contested": "a"})
	})
}

func TestASyncRefusesToDeleteMostFilesOnEitherSide(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, site *rig.Site) {
		all := numbered("docs", 20)
		a, b := memoryPair(t, site, all)
		requireRefused := func(c *cache, says string) {
			before, bucket := c.everything(), site.Contents(t)
			_, err := c.Sync(t.Context(), cachesync.SyncOptions{})
			require.ErrorIs(t, err, cachesync.ErrTooManyDeletions)
			require.ErrorContains(t, err, says)
			require.Equal(t, before, c.everything())
			require.Equal(t, bucket, site.Contents(t))
			require.ErrorIs(t, c.status().Warnings[0].Err, cachesync.ErrTooManyDeletions)
		}

		b.write(files{"news": "1"}).push() // which the refused sync must not pull either
		requireRefused(a.remove("docs"), "20 of 20 files are missing here")
		require.Len(t, a.status().Local.Deleted, 20)
		a.restore(cachesync.RestoreOptions{})
		require.Equal(t, b.files(), a.files())

		_, err := a.remove("docs").Sync(t.Context(), anyDeletions)
		require.NoError(t, err)
		requireRefused(b.write(files{"unsent": "1"}), "20 of 21 files have been deleted in the bucket")
		require.Len(t, b.status().Remote.Deleted, 20)
	})
}

func TestARenamedFolderIsWithinAnyLimit(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), numbered("old", 20))
	b.write(files{"news": "1"}).push()
	for _, c := range []*cache{a.rename("old", "new"), b} {
		_, err := c.Sync(t.Context(), cachesync.SyncOptions{MaxDelete: cachesync.DeleteAtMost(0)})
		require.NoError(t, err)
	}
	require.Equal(t, a.files(), b.files())
	require.Contains(t, b.files(), "new/000")
}

func TestADeletionThatBothSidesMadeIsWithinAnyLimit(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), numbered("docs", 20))
	a.remove("docs").push()
	require.Empty(t, b.remove("docs").status().Warnings)
	require.Zero(t, b.syncBothWays())
}

func TestTheLimitOnDeletionsHoldsInAPullAndInAPush(t *testing.T) {
	t.Parallel()
	for limit, allowed := range map[cachesync.DeleteLimit]bool{
		{}: true, cachesync.DeleteAtMost(3): true, cachesync.DeleteAtMost(2): false, cachesync.DeleteAtMost(-1): false,
		cachesync.DeleteAtMostPercent(30): true, cachesync.DeleteAtMostPercent(29): false,
	} {
		a, b := memoryPair(t, rig.New(t, rig.Memory), numbered("docs", 10))
		_, pushErr := a.remove("docs/000", "docs/001", "docs/002").Push(t.Context(), cachesync.Options{MaxDelete: limit})
		a.push()
		_, pullErr := b.Pull(t.Context(), cachesync.Options{MaxDelete: limit})
		for _, err := range []error{pushErr, pullErr} {
			if allowed {
				require.NoError(t, err, limit)
			} else {
				require.ErrorIs(t, err, cachesync.ErrTooManyDeletions, limit)
			}
		}
	}
}

var conflictKinds = map[string]cachesync.ConflictKind{
	"both": cachesync.ConflictBothEdited, "here": cachesync.ConflictLocalEditedRemoteDeleted, "there": cachesync.ConflictLocalDeletedRemoteEdited,
}

// conflicted returns two caches that conflict in each way. The first has pushed.
func conflicted(t *testing.T, site *rig.Site) (a, b *cache) {
	a, b = memoryPair(t, site, files{"both": "0", "here": "0", "there": "0"})
	a.write(files{"both": "a", "there": "a"}).remove("here").push()
	return a, b.write(files{"both": "b", "here": "b"}).remove("there")
}

func TestEachConflictSaysItsKindAndIsSettledAloneEitherWay(t *testing.T) {
	t.Parallel()
	for _, keep := range []cachesync.Resolution{cachesync.KeepLocal, cachesync.KeepRemote} {
		t.Run(string(keep), func(t *testing.T) {
			everywhere(t, func(t *testing.T, site *rig.Site) {
				a, b := conflicted(t, site)
				pulled, _ := b.Pull(t.Context(), plainly)
				pushed, _ := b.Push(t.Context(), plainly)
				require.Equal(t, conflictKinds, pulled.ConflictKinds)
				require.Equal(t, conflictKinds, pushed.ConflictKinds)

				want, left := a.files(), maps.Clone(conflictKinds)
				if keep == cachesync.KeepLocal {
					want = b.files()
				}
				a.write(files{"unpulled": "1"}).push()
				b.write(files{"unpushed": "1"})
				for path := range conflictKinds {
					_, err := b.Resolve(t.Context(), cachesync.ResolveOptions{Paths: []string{path}, Keep: keep})
					require.NoError(t, err)
					delete(left, path)
					status := b.status()
					require.Equal(t, left, status.ConflictKinds)
					require.Equal(t, [][]string{{"unpushed"}, {"unpulled"}}, [][]string{status.Local.Added, status.Remote.Added})
				}
				b.syncBothWays()
				want["unpulled"], want["unpushed"] = "1", "1"
				require.Equal(t, want, b.files())
				requirePublished(t, site, want)
			})
		})
	}
}

func TestSettlingOneConflictIsSafeAgainstAKill(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for path := range conflictKinds {
		for _, keep := range []cachesync.Resolution{cachesync.KeepLocal, cachesync.KeepRemote} {
			t.Run(fmt.Sprint(path, " ", keep), func(t *testing.T) {
				atEveryRequest(t, false, func(t *testing.T, site *rig.Site, k crash) bool {
					a, b := conflicted(t, site)
					want := map[cachesync.Resolution]string{cachesync.KeepLocal: b.files()[path], cachesync.KeepRemote: a.files()[path]}[keep]
					resolve := resolving(cachesync.ResolveOptions{Paths: []string{path}, Keep: keep})
					crashed := k.during(b, site.Open(t), resolve)

					if _, err := resolve(b.Service, t.Context(), plainly); err != nil { // only if it is gone from both sides already
						require.ErrorIs(t, err, controlplane.ErrNotFound)
						require.Empty(t, want)
					}
					left := maps.Clone(conflictKinds)
					delete(left, path)
					require.Equal(t, left, b.status().ConflictKinds, "the others are neither settled nor forgotten")
					a.pull()
					require.Equal(t, []string{want, want}, []string{a.files()[path], b.files()[path]})
					return crashed
				})
			})
		}
	}
}

func TestResolveNamesAPathThatItCannotSettle(t *testing.T) {
	t.Parallel()
	_, b := conflicted(t, rig.New(t, rig.Memory))
	for _, keep := range []cachesync.Resolution{cachesync.KeepLocal, cachesync.KeepRemote} {
		for path, want := range map[string]error{"mistyped": controlplane.ErrNotFound, "../out": controlplane.ErrInvalidKey} {
			_, err := b.Resolve(t.Context(), cachesync.ResolveOptions{Paths: []string{path}, Keep: keep})
			require.ErrorIs(t, err, want)
		}
	}
	_, err := b.Resolve(t.Context(), cachesync.ResolveOptions{Paths: []string{"both"}})
	require.ErrorContains(t, err, "Keep")
	_, err = b.Resolve(t.Context(), cachesync.ResolveOptions{Keep: cachesync.KeepLocal})
	require.ErrorContains(t, err, "Paths is required")
	require.Equal(t, conflictKinds, b.status().ConflictKinds)
}

func TestAChecksumFindsAnEditThatLeavesTheTimesAlone(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	_, c := memoryPair(t, site, files{"mapped": "0"})
	c.memory.Scribble(c.path("mapped"), "1")
	require.Zero(t, c.push())
	c.config.Checksum = true
	require.Equal(t, []string{"mapped"}, c.over(site.Open(t)).push().Copied)
}

func resolving(o cachesync.ResolveOptions) syncFunc {
	return func(s *cachesync.Service, ctx context.Context, _ cachesync.Options) (cachesync.Result, error) {
		return s.Resolve(ctx, o)
	}
}

func TestARefusalNamesTheFolderThatMostDeletionsAreIn(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newMemoryCache(t, site.Open(t)).write(numbered("app/node_modules/a", 15)).write(numbered("app/node_modules/b", 15)).write(files{"app/f": "1"})
	c.push()
	_, err := c.remove("app/node_modules").Sync(t.Context(), cachesync.SyncOptions{})
	require.ErrorIs(t, err, cachesync.ErrTooManyDeletions)
	require.ErrorContains(t, err, `"app/node_modules": if that need not be synced, list it in .bucketplaneignore`)
	require.Equal(t, []string{ignoreFile}, c.write(files{ignoreFile: "node_modules\n"}).syncBothWays().Pushed.Copied)
}

func TestAPullBetweenTheTwoCommitsOfARenameTakesItAsAMove(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, numbered("old", 20))
	strictly := cachesync.SyncOptions{MaxDelete: cachesync.DeleteAtMost(10)}
	between := sync.OnceFunc(func() {
		result, err := b.Sync(t.Context(), strictly)
		assert.NoError(t, err)
		assert.Len(t, result.Pulled.Copied, 20)
	})
	a.rename("old", "new").through(site, faultstore.Rule{Key: "infra/old/", Fault: after(between)}).push()
	result, err := b.Sync(t.Context(), strictly)
	require.NoError(t, err)
	require.Empty(t, result.Pulled.Warnings)
	require.Equal(t, a.files(), b.files())

	a.remove("new").push()
	_, err = b.Sync(t.Context(), strictly)
	require.ErrorIs(t, err, cachesync.ErrTooManyDeletions, "a copy does not make up for itself")
}

func TestTheFirstSyncSaysThatTheNamespaceIsNew(t *testing.T) {
	t.Parallel()
	c := newMemoryCache(t, rig.New(t, rig.Memory).Open(t))
	requireWarned(t, cachesync.Result{Warnings: c.status().Warnings}, ".", "namespace is new")
	requireWarned(t, c.write(files{"f": "1"}).syncBothWays().Pulled, ".", "namespace is new")
	require.Zero(t, c.syncBothWays())
}
