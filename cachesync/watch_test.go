package cachesync_test

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const poll = 5 * time.Second

// watched is a cache in memory under a watch, in fake time, with notifications that the test sends.
type watched struct {
	*cache
	peer   *cache
	site   *rig.Site
	handle *faultstore.Handle
	stop   func() error

	mu      sync.Mutex
	deliver func(notify.Event)
	results []cachesync.SyncResult
	lastErr error
}

// source watches so many folders at most.
type source struct{ room int }

func (s *source) Watch(string) error {
	if s.room--; s.room < 0 {
		return syscall.ENOSPC
	}
	return nil
}
func (*source) Close() {}

func underWatch(t *testing.T, f files, room int, test func(*testing.T, *watched)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		site := rig.New(t, rig.Memory)
		peer, c := memoryPair(t, site, f)
		w := startWatch(t, site, c, room)
		w.peer = peer
		defer w.end()
		test(t, w)
	})
}

// startWatch returns a second after the watch has begun.
func startWatch(t *testing.T, site *rig.Site, c *cache, room int) *watched {
	w := &watched{site: site, handle: faultstore.Open(site.Open(t), controlplane.Options{AttemptTimeout: 2 * slowTransfer})}
	w.handle.Inject(faultstore.Rule{Fault: faultstore.Delay(20 * time.Millisecond)})
	w.cache = c.over(w.handle.Datastore)
	w.SetNotifications(func(_ string, deliver func(notify.Event)) (notify.Source, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.deliver = deliver
		return &source{room}, nil
	})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- w.Watch(ctx, cachesync.WatchOptions{Poll: poll, OnSync: func(r cachesync.SyncResult, err error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.results, w.lastErr = append(w.results, r), err
		}})
	}()
	w.stop = sync.OnceValue(func() error { cancel(); return <-ended })
	wait(time.Second)
	return w
}

func (w *watched) end() { require.ErrorIs(w.t, w.stop(), context.Canceled) }

const roomy = math.MaxInt

func wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *watched) notify(e notify.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deliver(e)
}

func (w *watched) edit(f files) {
	w.write(f)
	for path := range f {
		w.notify(notify.Event{Path: path, Written: true})
	}
}

// told returns all that the watch has reported so far, and its latest error.
func (w *watched) told() (all cachesync.Result, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.results {
		all.Conflicts = slices.Concat(all.Conflicts, r.Pulled.Conflicts, r.Pushed.Conflicts)
		all.Warnings = slices.Concat(all.Warnings, r.Pulled.Warnings, r.Pushed.Warnings)
		all.Failures = slices.Concat(all.Failures, r.Pulled.Failures, r.Pushed.Failures)
	}
	return all, w.lastErr
}

func (w *watched) commits() uint64 { return *requireSoundIndex(w.t, w.site, "infra/").CommitSeq }

func TestAWatchSendsAnEditWithoutAScanOfTheRestOrAReadOfTheState(t *testing.T) {
	underWatch(t, numbered("others", 30), roomy, func(t *testing.T, w *watched) {
		w.edit(files{"docs/f": "0"})
		wait(time.Second)
		w.memory.Before(func(op, name string) {
			assert.NotContains(t, name, "others")
			assert.False(t, op == "open" && name == statePath)
		})
		w.edit(files{"docs/f": "1", "docs/new": "2"})
		wait(200 * time.Millisecond)
		w.memory.Before(nil)
		requirePublished(t, w.site, w.files())
		require.Zero(t, w.status().Local, "another process finds it in the state")
	})
}

func TestABurstGoesInAFewCommits(t *testing.T) {
	underWatch(t, files{"seed": "0"}, roomy, func(t *testing.T, w *watched) {
		before := w.commits()
		for i := range 200 {
			w.edit(files{fmt.Sprint("burst/", i): "1"})
			time.Sleep(8 * time.Millisecond)
		}
		wait(2 * time.Second)
		require.Len(t, requireSoundIndex(t, w.site, "infra/").entries, 201)
		require.LessOrEqual(t, w.commits()-before, uint64(3))
	})
}

func TestAFileThatIsStillBeingWrittenHoldsUpNoOtherAndIsNotSentEverySecond(t *testing.T) {
	underWatch(t, files{"seed": "0"}, roomy, func(t *testing.T, w *watched) {
		w.edit(files{"edit": "1"})
		for i := range 600 {
			w.edit(files{"growing": fmt.Sprint(i)})
			time.Sleep(5 * time.Millisecond)
			if i == 399 {
				require.Contains(t, w.site.Keys(t), "infra/edit")
			}
		}
		require.NotContains(t, w.site.Keys(t), "infra/growing")
		wait(time.Second)
		requirePublished(t, w.site, w.files())
	})
}

func TestAWatchOutlastsAnOutage(t *testing.T) {
	underWatch(t, files{"f": "0"}, roomy, func(t *testing.T, w *watched) {
		mend := w.handle.Inject(faultstore.Rule{Fault: faultstore.LoseRequest()})
		w.edit(files{"ours": "1"})
		w.peer.write(files{"theirs": "1"}).push()
		wait(10 * time.Minute)
		_, err := w.told()
		require.ErrorIs(t, err, cachesync.ErrBucketUnavailable)

		mend()
		wait(2 * poll)
		_, err = w.told()
		require.NoError(t, err)
		require.Len(t, w.files(), 3)
		requirePublished(t, w.site, w.files())
	})
}

func TestAWatchOutlastsALostNotification(t *testing.T) {
	underWatch(t, files{"edited": "0", "deleted": "0"}, roomy, func(t *testing.T, w *watched) {
		w.write(files{"edited": "1"}).remove("deleted")
		for i := range 6 { // other edits must not put the poll off
			w.edit(files{"busy": fmt.Sprint(i)})
			wait(poll / 5)
		}
		requirePublished(t, w.site, files{"edited": "1", "busy": "5"})
	})
}

func TestAWatchOfATreeThatIsTooLargeSaysSoOnceAndScans(t *testing.T) {
	underWatch(t, files{"a/f": "0", "b/f": "0"}, 2, func(t *testing.T, w *watched) {
		w.write(files{"b/f": "1"})
		wait(3 * poll)
		requirePublished(t, w.site, w.files())
		all, err := w.told()
		require.NoError(t, err)
		require.Len(t, all.Warnings, 1)
		requireWarned(t, all, ".", "scanned at each poll")
	})
}

func TestAWatchReportsAProblemOnceAndGoesOn(t *testing.T) {
	underWatch(t, files{"contested": "0"}, roomy, func(t *testing.T, w *watched) {
		for round := 1; round <= 2; round++ {
			w.peer.pull()
			w.peer.write(files{"contested": fmt.Sprint("peer ", round)}).push()
			w.edit(files{"contested": "ours", "bad\nname": "1", "Icon\r": ""})
			for i := range 3 {
				wait(poll)
				w.edit(files{"other": fmt.Sprint(round, i)})
				wait(time.Second)
				_, err := w.told()
				require.ErrorIs(t, err, controlplane.ErrConflict, "the error tells that it still stands")
				require.ErrorIs(t, err, cachesync.ErrFinishedInPart)
				require.Equal(t, w.files()["other"], w.site.Contents(t)["infra/other"])
			}
			all, _ := w.told()
			require.Equal(t, []int{round, 1, 1}, []int{len(all.Conflicts), len(all.Warnings), len(all.Failures)})

			_, err := w.over(w.site.Open(t)).Resolve(t.Context(), cachesync.ResolveOptions{Paths: []string{"contested"}, Keep: cachesync.KeepRemote})
			require.NoError(t, err, "another process can settle it between syncs")
			wait(poll)
			_, err = w.told()
			require.NotErrorIs(t, err, controlplane.ErrConflict)
		}
	})
}

func TestAWatchRefusesADeletionOfMostFilesThatTakesItsTime(t *testing.T) {
	all := numbered("docs", 30)
	underWatch(t, all, roomy, func(t *testing.T, w *watched) {
		for path := range all {
			w.remove(path)
			w.notify(notify.Event{Path: path, Removed: true})
			time.Sleep(300 * time.Millisecond)
		}
		wait(poll)
		_, err := w.told()
		require.ErrorIs(t, err, cachesync.ErrTooManyDeletions)
		requirePublished(t, w.site, all)

		w.restore(cachesync.RestoreOptions{})
		wait(poll)
		_, err = w.told()
		require.NoError(t, err)
	})
}

func TestAWatchTakesAMoveWithHalfOfItsNotificationsForAMove(t *testing.T) {
	underWatch(t, files{"old": "1"}, roomy, func(t *testing.T, w *watched) {
		w.rename("old", "new")
		w.notify(notify.Event{Path: "old"})
		wait(time.Second)
		requirePublished(t, w.site, files{"new": "1"})
	})
}

func TestAWatchIgnoresMoreAtOnceAndLessOnlyOnceTheRulesAreSteady(t *testing.T) {
	underWatch(t, files{"seed": "0"}, roomy, func(t *testing.T, w *watched) {
		w.edit(files{ignoreFile: ".env", ".env": "secret"})
		wait(time.Second)
		for range 5 { // a slow save, which empties the file first
			w.edit(files{ignoreFile: ""})
			wait(3 * time.Second)
			w.edit(files{ignoreFile: ".env"})
			wait(4 * time.Second)
		}
		require.NotContains(t, w.site.Keys(t), "infra/.env")
		w.edit(files{ignoreFile: ""})
		wait(3 * poll)
		requirePublished(t, w.site, w.files())
	})
}

func TestAnEditorsSaveIsNotWaitedForAsADeletionIs(t *testing.T) {
	underWatch(t, files{"f": "0"}, roomy, func(t *testing.T, w *watched) {
		w.notify(notify.Event{Path: "f", Removed: true})
		w.edit(files{"f": "1"})
		wait(200 * time.Millisecond)
		requirePublished(t, w.site, w.files())
	})
}

func TestAWatchDoesNotMakeADirectoryAgainThatHasVanished(t *testing.T) {
	underWatch(t, files{"f": "1"}, roomy, func(t *testing.T, w *watched) {
		require.NoError(t, w.disk.Rename(w.dir, "/elsewhere"))
		wait(poll)
		_, err := w.told()
		require.ErrorIs(t, err, fs.ErrNotExist)
		requirePublished(t, w.site, files{"f": "1"})
	})
}

func TestAWatchThatIsDeniedFromTheStartEnds(t *testing.T) {
	t.Parallel()
	handle := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{})
	handle.Inject(faultstore.Rule{Fault: faultstore.Deny()})
	require.ErrorIs(t, newCache(t, rig.New(t, rig.Memory)).over(handle.Datastore).Watch(t.Context(), cachesync.WatchOptions{}), controlplane.ErrAccessDenied)
}

// Only the state tells that the bucket's "1" is ours to replace.
func TestAPowerCutUnderAWatchForgetsNeitherTheJournalNorTheBase(t *testing.T) {
	for _, stopsAt := range []string{"_root.json", "nothing"} {
		t.Run(stopsAt, func(t *testing.T) {
			underWatch(t, numbered("others", 30), roomy, func(t *testing.T, w *watched) {
				w.handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: stopsAt, Fault: faultstore.Deny()})
				w.edit(files{"f": "1"})
				wait(time.Second)
				w.memory.Halt()
				require.Error(t, w.stop())
				w.memory.Resume()
				w.memory.CutPower(forgetEverything)
				w.over(w.site.Open(t)).write(files{"f": "2"}).push()
				requirePublished(t, w.site, w.files())
			})
		})
	}
}
