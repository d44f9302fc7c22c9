package cachesync_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func database(pages string) string { return "SQLite format 3\x00" + pages }

func TestAPullLeavesADatabaseThatIsInUseAlone(t *testing.T) {
	t.Parallel()
	closed := files{"app.db": database("0")}
	idle := files{"app.db": database("0"), "app.db-wal": "0", "app.db-shm": "0"}
	for name, test := range map[string]struct {
		synced, theirs files
		use            func(*cache)
	}{
		"it has a log of its own":        {closed, files{"app.db": database("1")}, func(c *cache) { c.write(files{"app.db-wal": "mine"}) }},
		"it has a hot journal":           {closed, files{"app.db": database("1")}, func(c *cache) { c.write(files{"app.db-journal": "mine"}) }},
		"it is open and idle":            {idle, files{"app.db": database("1"), "app.db-wal": "1"}, func(c *cache) { c.memory.LockRange(c.path("app.db-shm"), true) }},
		"a reader has locked it":         {closed, files{"app.db": database("1")}, func(c *cache) { c.memory.LockRange(c.path("app.db"), true) }},
		"the peer's log does not fit it": {closed, files{"app.db-wal": "theirs"}, func(c *cache) { c.write(files{"app.db": database("mine")}) }},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := memoryPair(t, rig.New(t, rig.Memory), test.synced)
			a.write(test.theirs).write(files{"other": "1"}).push()
			test.use(b)
			want := b.files()
			want["other"] = "1"

			result, err := b.Pull(t.Context(), forced)
			require.ErrorIs(t, err, controlplane.ErrConflict)
			require.Equal(t, want, b.files())
			require.Len(t, result.Conflicts, len(test.theirs))
			requireWarned(t, result, result.Conflicts[0], "close the program")
		})
	}
}

func TestADatabaseThatNobodyUsesIsSyncedWithItsSidecars(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"app.db": database("0"), "app.db-wal": "0"})
	a.write(files{"app.db": database("1"), "app.db-wal": "1"}).push()
	b.pull()
	require.Equal(t, a.files(), b.files())
	a.write(files{"app.db": database("2")}).remove("app.db-wal").push()
	b.pull()
	require.Equal(t, a.files(), b.files())
}

// pushWhile runs a push, and act just before its first request that matches.
func (c *cache) pushWhile(site *rig.Site, op rig.Op, keyPart string, act func()) error {
	first := make(chan struct{}, 1)
	_, err := c.over(rig.Intercept(site.Open(c.t), controlplane.Options{}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Is(op, keyPart) {
			select {
			case first <- struct{}{}:
				act()
			default:
			}
		}
		return do(ctx)
	})).Push(c.t.Context(), plainly)
	return err
}

func TestNoneOfAChangingDatabaseIsSent(t *testing.T) {
	t.Parallel()
	synced := files{"app.db": database("0"), "app.db-wal": "0"}
	for name, write := range map[string]files{
		"its log grows":     {"app.db-wal": "1 and more"},
		"it is written":     {"app.db": database("2")},
		"a journal appears": {"app.db-journal": "2"},
	} {
		t.Run(name, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			c, _ := memoryPair(t, site, synced)
			c.write(files{"app.db": database("1"), "app.db-wal": "1", "other": "1"})
			err := c.pushWhile(site, rig.Read, "_meta.json", func() { c.write(write) })
			want := maps.Clone(synced)
			want["other"] = "1"
			requirePublished(t, site, want)
			require.ErrorContains(t, err, "push a backup")
		})
	}
}

func TestADatabaseThatChangesOnceItsUploadHasBegunIsSentAsItWas(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	was := files{"app.db": database("1"), "app.db-wal": "1"}
	c := newMemoryCache(t, site.Open(t)).write(was)
	reads := 0
	c.memory.Before(func(op, name string) {
		if op == "open" && name == "app.db-wal" { // the scan, the snapshot, and then the upload
			if reads++; reads == 3 {
				c.write(files{"app.db-wal": "2"})
			}
		}
	})
	c.push()
	require.Equal(t, 3, reads)
	requirePublished(t, site, was)
}

func TestOurLogIsNotPutBesideAPeersDatabase(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	a, b := memoryPair(t, site, files{"app.db": database("0")})
	a.write(files{"app.db": database("1")}).push()
	_, err := b.write(files{"app.db-wal": "for the old one"}).Push(t.Context(), plainly)
	require.ErrorIs(t, err, controlplane.ErrConflict)
	requirePublished(t, site, a.files())
}

func TestFilesThatAreOnlyNamedLikeADatabaseSyncApart(t *testing.T) {
	t.Parallel()
	a, b := memoryPair(t, rig.New(t, rig.Memory), files{"travel": "0", "travel-journal": "0"})
	a.write(files{"travel": "1"}).push()
	b.write(files{"travel-journal": "1"}).push()
	a.write(files{"travel": "2"}).pull()
	require.Equal(t, files{"travel": "2", "travel-journal": "1"}, a.files())
}

// checkpointed returns a cache whose trash has a log that its database has since taken in.
func checkpointed(t *testing.T, site *rig.Site) (peer, c *cache) {
	peer, c = memoryPair(t, site, files{"app.db": database("0"), "app.db-wal": "10 rows"})
	peer.write(files{"app.db": database("1,010 rows")}).remove("app.db-wal").push()
	c.pull()
	return peer, c
}

func TestARestoreFromTheTrashPutsNoOldLogBesideANewerDatabase(t *testing.T) {
	t.Parallel()
	_, c := checkpointed(t, rig.New(t, rig.Memory))
	want := c.files()
	result, err := c.Restore(t.Context(), cachesync.RestoreOptions{FromTrash: true})
	require.NoError(t, err)
	require.Equal(t, want, c.files())
	requireWarned(t, result, "app.db-wal", "would corrupt")

	_, err = c.Restore(t.Context(), cachesync.RestoreOptions{FromTrash: true, Paths: []string{"app.db-wal"}})
	require.ErrorIs(t, err, controlplane.ErrConflict)
	require.Equal(t, want, c.files())
}

func TestADatabaseComesBackFromTheTrashWithTheLogThatWentWithIt(t *testing.T) {
	t.Parallel()
	named := cachesync.RestoreOptions{FromTrash: true, Paths: []string{"app.db"}}
	_, c := checkpointed(t, rig.New(t, rig.Memory))
	require.Equal(t, []string{"app.db", "app.db-wal"}, c.restore(named))
	require.Equal(t, files{"app.db": database("0"), "app.db-wal": "10 rows"}, c.files())

	peer, c := checkpointed(t, rig.New(t, rig.Memory))
	peer.remove("app.db").push()
	c.pull()
	require.Equal(t, []string{"app.db"}, c.restore(cachesync.RestoreOptions{FromTrash: true}), "the log went in an earlier run")
}

func TestAnOldDatabaseIsNotRestoredBesideANewerLog(t *testing.T) {
	t.Parallel()
	peer, c := memoryPair(t, rig.New(t, rig.Memory), files{"app.db": database("0")})
	peer.write(files{"app.db": database("1"), "app.db-wal": "1"}).push()
	c.pull()
	result, err := c.Restore(t.Context(), cachesync.RestoreOptions{FromTrash: true, Paths: []string{"app.db"}})
	require.ErrorIs(t, err, controlplane.ErrConflict)
	requireWarned(t, result, "app.db", "move that away")
	require.Equal(t, peer.files(), c.files())
}

func TestARestoreFromTheTrashLeavesAnOpenDatabaseAlone(t *testing.T) {
	t.Parallel()
	peer, c := memoryPair(t, rig.New(t, rig.Memory), files{"app.db": database("0")})
	peer.write(files{"app.db": database("1")}).push()
	c.pull()
	c.memory.LockRange(c.path("app.db"), true)
	_, err := c.Restore(t.Context(), cachesync.RestoreOptions{FromTrash: true, Paths: []string{"app.db"}})
	require.ErrorIs(t, err, controlplane.ErrConflict)
	require.Equal(t, peer.files(), c.files())
}

// through returns the same directory with a fault in its way to the bucket.
func (c *cache) through(site *rig.Site, rule faultstore.Rule) *cache {
	handle := faultstore.Open(site.Open(c.t), controlplane.Options{Attempts: 1})
	handle.Inject(rule)
	return c.over(handle.Datastore)
}

// after returns a fault that only lets something happen before each request.
func after(act func()) faultstore.Fault {
	return func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
		act()
		return send(ctx)
	}
}

func TestAPullReplacesNoFileOfADatabaseUnlessItHasThemAll(t *testing.T) {
	t.Parallel()
	old := files{"app.db": database("0"), "app.db-wal": "0"}
	for name, fault := range map[string]func(*cache) faultstore.Fault{
		"its log is refused": func(*cache) faultstore.Fault { return faultstore.Deny() },
		"it is opened meanwhile": func(c *cache) faultstore.Fault {
			return after(func() { c.memory.LockRange(c.path("app.db"), true) })
		},
		"a journal appears meanwhile": func(c *cache) faultstore.Fault {
			return after(func() { c.write(files{"app.db-journal": "hot"}) })
		},
	} {
		site := rig.New(t, rig.Memory)
		peer, c := memoryPair(t, site, old)
		peer.write(files{"app.db": database("1"), "app.db-wal": "1"}).push()
		_, err := c.through(site, faultstore.Rule{Key: "app.db-wal", Fault: fault(c)}).Pull(t.Context(), plainly)
		require.Error(t, err, name)
		require.Subset(t, c.files(), old, name)
	}
}

func TestALogIsNotSentOnceItsDatabaseHasLostARace(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{"app.db": database("0")})
	c.write(files{"app.db": database("ours"), "app.db-wal": "ours"})
	overtake := after(func() { peer.write(files{"app.db": database("theirs")}).push() })
	result, _ := c.through(site, faultstore.Rule{Op: faultstore.Write, Key: "app.db", Times: 1, Fault: overtake}).Push(t.Context(), plainly)
	require.Equal(t, []string{"app.db", "app.db-wal"}, result.Conflicts)
	requirePublished(t, site, peer.files())
}

func TestAStageIndexesNoPartOfADatabase(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		c := newMemoryCache(t, site.Open(t)).write(files{"app.db": database("0"), "app.db-wal": "0", "other": "1"})
		c.through(site, faultstore.Rule{Op: faultstore.Write, Key: "app.db-wal", Fault: after(func() {
			time.Sleep(5 * time.Second)
			assert.Equal(t, []string{"other"}, slices.Collect(maps.Keys(requireSoundIndex(t, site, "infra/").entries)))
		})}).push()
	})
}

func TestADatabaseThatIsNotHereYetComesWithItsLogOrNotAtAll(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	all := files{"app.db": database("0"), "app.db-wal": "0"}
	newMemoryCache(t, site.Open(t)).write(all).push()
	c := newMemoryCache(t, site.Open(t))
	result, _ := c.through(site, faultstore.Rule{Key: "app.db-wal", Fault: faultstore.Deny()}).Pull(t.Context(), plainly)
	require.Equal(t, []string{"app.db", "app.db-wal"}, pathsOf(result.Failures))
	require.Empty(t, c.files())

	c.restore(cachesync.RestoreOptions{Paths: []string{"app.db"}})
	require.Equal(t, all, c.files())
}

func TestADatabaseIsNotPutBesideTheLogOfOneThatWasRemoved(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{"app.db": database("0")})
	peer.write(files{"app.db": database("1")}).push()
	c.write(files{"app.db-wal": "for the old one"}).remove("app.db")
	_, err := c.Restore(t.Context(), cachesync.RestoreOptions{})
	require.ErrorIs(t, err, controlplane.ErrConflict)
	require.NotContains(t, err.Error(), "force")
	_, err = c.Sync(t.Context(), cachesync.SyncOptions{})
	require.ErrorIs(t, err, controlplane.ErrConflict)
	require.NotContains(t, c.files(), "app.db")
	requirePublished(t, site, peer.files())
}

func TestDeletingADatabaseConflictsWithAPeersNewLog(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	peer, c := memoryPair(t, site, files{"app.db": database("0")})
	peer.write(files{"app.db-wal": "1"}).push()
	_, err := c.remove("app.db").Sync(t.Context(), cachesync.SyncOptions{})
	require.ErrorIs(t, err, controlplane.ErrConflict)
	require.Empty(t, c.files())
	requirePublished(t, site, peer.files())
}

func TestADiskThatFillsBetweenTheFilesOfADatabaseMakesNoConflict(t *testing.T) {
	t.Parallel()
	for room := 0; room < 1000; room += 10 {
		peer, c := memoryPair(t, rig.New(t, rig.Memory), files{"app.db": database("0"), "app.db-wal": "0"})
		peer.write(files{"app.db": database("1"), "app.db-wal": "1"}).push()
		c.memory.Capacity = c.memory.Used() + room
		result, _ := c.Pull(t.Context(), plainly)
		require.Empty(t, result.Conflicts, "with %d bytes free", room)
		c.memory.Capacity = 0
		c.pull()
		require.Equal(t, peer.files(), c.files())
	}
}
