package cachesync_test

import (
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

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
	c.memory.Before = func(op, name string) {
		if op == "open" && name == "app.db-wal" { // the scan, the snapshot, and then the upload
			if reads++; reads == 3 {
				c.write(files{"app.db-wal": "2"})
			}
		}
	}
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
