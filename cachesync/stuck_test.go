package cachesync_test

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// requestsFor counts those of a watch's requests whose keys contain a text. With kinds, it counts only those.
func (w *watched) requestsFor(key string, kinds ...faultstore.Op) (n int) {
	for _, r := range w.handle.Requests() {
		if strings.Contains(r.Key, key) && (len(kinds) == 0 || r.Op == kinds[0]) {
			n++
		}
	}
	return n
}

// countOpens counts from now on how often the files with some text in their names are opened.
func (c *cache) countOpens(text string) *atomic.Int64 {
	var opens atomic.Int64
	c.memory.Before(func(op, name string) {
		if op == "open" && strings.Contains(name, text) {
			opens.Add(1)
		}
	})
	return &opens
}

func TestAStuckPathIsTriedAgainWithABackOffOrAsSoonAsItChanges(t *testing.T) {
	t.Parallel()
	const path = "data/app.db"
	for name, test := range map[string]struct {
		// jam returns what mends the trouble, in a way that the watch can tell for nothing.
		jam func(*watched) (mend func())
		is  error
	}{
		"an open database": {func(w *watched) func() {
			w.memory.LockRange(w.path(path), true)
			w.peer.write(files{path: database("theirs")}).push()
			return func() { w.memory.LockRange(w.path(path), false) }
		}, controlplane.ErrConflict},
		"an overwritten object": {func(w *watched) func() {
			w.peer.write(files{path: database("theirs")}).push()
			w.site.Plant(w.t, "infra/"+path, "junk")
			return func() { _, _ = w.peer.Repair(w.t.Context(), cachesync.RepairOptions{}) }
		}, cachesync.ErrNeedsRepair},
		"a refused upload": {func(w *watched) func() {
			allow := w.handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: path, Fault: faultstore.Deny()})
			w.edit(files{path: database("ours")})
			return func() { allow(); w.edit(files{path: database("ours again")}) }
		}, controlplane.ErrAccessDenied},
		"a conflict": {func(w *watched) func() {
			w.peer.write(files{path: database("theirs")}).push()
			w.edit(files{path: database("ours")})
			return func() { w.peer.write(files{path: database("0")}).push() }
		}, controlplane.ErrConflict},
		"an entry with no object": {func(w *watched) func() {
			w.peer.write(files{path: database("theirs")}).push()
			w.site.Remove(w.t, "infra/"+path)
			return func() { _, _ = w.peer.Repair(w.t.Context(), cachesync.RepairOptions{}) }
		}, nil},
		"a file in the way": {func(w *watched) func() {
			w.peer.write(files{"data/app.db.d/inner": "theirs"}).push()
			w.edit(files{"data/app.db.d": "ours"})
			return func() { w.peer.remove("data/app.db.d").push() }
		}, controlplane.ErrConflict},
	} {
		t.Run(name, func(t *testing.T) {
			underWatch(t, files{path: database("0"), "other": "0"}, roomy, func(t *testing.T, w *watched) {
				mend := test.jam(w)
				wait(time.Hour)

				opens := w.countOpens(path)
				before := w.requestsFor(path)
				listings := w.requestsFor("_index/", faultstore.List)
				shardReads := w.requestsFor("_index/data.json")
				for i := range 12 {
					w.edit(files{"other": fmt.Sprint(i + 1)})
					wait(5 * time.Minute)
				}
				w.memory.Before(nil)
				_, err := w.told()
				require.ErrorIs(t, err, test.is, "it is still reported")
				require.Positive(t, opens.Load(), "it is still tried")
				if name != "a file in the way" { // the pull looks at that path, and finds no file to read
					require.LessOrEqual(t, w.requestsFor(path)-before, 8*3, "in an hour of 720 polls")
				}
				require.Less(t, w.requestsFor("_index/", faultstore.List)-listings, 150)
				require.LessOrEqual(t, opens.Load(), int64(8*3))
				require.LessOrEqual(t, w.requestsFor("_index/data.json")-shardReads, 8*3)

				mend()
				wait(3 * poll)
				_, err = w.told()
				require.NoError(t, err)
				requirePublished(t, w.site, w.files())
			})
		})
	}
}

func TestWhatWasRefusedGoesByItselfOnceItIsAllowed(t *testing.T) {
	t.Parallel()
	version := func(v string) files { return files{"app.db": database(v), "app.db-wal": v, "app.db-shm": v} }
	for _, refused := range []faultstore.Op{faultstore.Write, faultstore.Read} {
		t.Run(string(refused), func(t *testing.T) {
			underWatch(t, version("0"), roomy, func(t *testing.T, w *watched) {
				allow := w.handle.Inject(faultstore.Rule{Op: refused, Key: "infra/app.db", Fault: faultstore.Deny()})
				if refused == faultstore.Write {
					w.edit(version("1"))
				} else {
					w.peer.write(version("1")).push()
				}
				wait(time.Hour)
				_, err := w.told()
				require.ErrorIs(t, err, controlplane.ErrAccessDenied)
				allow()
				wait(15*time.Minute + 2*poll)
				require.Equal(t, version("1"), w.files())
				requirePublished(t, w.site, version("1"))
			})
		})
	}
}

// lockedFolder refuses to put a file in the folder "locked", as one without the right to write does.
type lockedFolder struct{ disk.FS }

func (d lockedFolder) Confine(dir string) (disk.FS, error) {
	root, err := d.FS.Confine(dir)
	return lockedFolder{root}, err
}

func (d lockedFolder) Rename(from, to string) error {
	if strings.HasPrefix(to, "locked/") {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: syscall.EACCES}
	}
	return d.FS.Rename(from, to)
}

func TestAFileThatCannotBeReplacedRestsAndIsReportedOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		peer, c := memoryPair(t, site, files{"locked/film": "0"})
		c.disk = lockedFolder{c.disk}
		w := startWatch(t, site, c, roomy)
		defer w.end()
		peer.write(files{"locked/film": "1"}).push()
		wait(time.Hour)
		require.Less(t, w.requestsFor("infra/locked/film", faultstore.Read), 15)
		told, _ := w.told()
		require.Len(t, told.Failures, 1)
	})
}

func TestAPathThatRestsInTheJournalStaysThereForNothing(t *testing.T) {
	underWatch(t, files{"f": "0", "others/f": "0"}, roomy, func(t *testing.T, w *watched) {
		allowCommits := w.handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: "_index/_root.json", Fault: faultstore.Deny()})
		w.edit(files{"f": "1"})
		wait(time.Second)
		allowObject := w.handle.Inject(faultstore.Rule{Key: "infra/f", Fault: faultstore.Deny()})
		allowCommits()
		saves := w.countOpens("tmp/state.json")
		wait(time.Hour)
		w.memory.Before(nil)
		require.Less(t, saves.Load(), int64(30))

		allowObject()
		w.edit(files{"f": "2"}) // only the journal tells that "1" is ours to replace
		wait(poll)
		requirePublished(t, w.site, w.files())
	})
}

// A write through a memory map leaves a file's times alone.
// lookedAtDisk tells of each look at a path, once that is over.
type lookedAtDisk struct {
	disk.FS
	afterLook func(name string)
}

func (d lookedAtDisk) Confine(dir string) (disk.FS, error) {
	root, err := d.FS.Confine(dir)
	return lookedAtDisk{root, d.afterLook}, err
}

func (d lookedAtDisk) Lstat(name string) (fs.FileInfo, error) {
	defer d.afterLook(name)
	return d.FS.Lstat(name)
}

func TestAFileInTheJournalThatMovesDuringAScanKeepsItsOldNameUntilTheNewIsSent(t *testing.T) {
	t.Parallel()
	for looksBeforeMove := int32(1); looksBeforeMove <= 2; looksBeforeMove++ {
		synctest.Test(t, func(t *testing.T) {
			site := rig.New(t, rig.Memory)
			_, c := memoryPair(t, site, files{"f": "0", "others/g": "0"})
			var looksLeft atomic.Int32
			c.disk = lookedAtDisk{c.disk, func(name string) {
				if name == "f" && looksLeft.Add(-1) == 0 {
					c.rename("f", "moved")
				}
			}}
			w := startWatch(t, site, c, roomy)
			defer w.end()
			allow := w.handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: "_index/_root.json", Fault: faultstore.Deny()})
			w.edit(files{"f": "1"})
			wait(time.Second)
			allow()

			w.handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: "infra/moved", Fault: faultstore.Deny()})
			looksLeft.Store(looksBeforeMove)
			w.edit(files{"others/g": "1"})
			wait(time.Minute)
			require.Contains(t, w.files(), "moved")
			require.Contains(t, site.Keys(t), "infra/f", "the bucket has neither name")
		})
	}
}

func TestWhatAWatchRemembersOfAStuckFileNeverLetsItBeReplaced(t *testing.T) {
	underWatch(t, files{"app.db": database("0")}, roomy, func(t *testing.T, w *watched) {
		w.memory.LockRange(w.path("app.db"), true)
		w.peer.write(files{"app.db-wal": "theirs"}).push()
		wait(time.Minute)
		w.memory.Scribble(w.path("app.db"), database("1"))
		w.memory.LockRange(w.path("app.db"), false)
		wait(2 * poll)
		require.Equal(t, files{"app.db": database("1")}, w.files())
	})
}
