package cachesync_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// Here a watch's user goes on working while a transfer takes its time.

const slowTransfer = 36 * time.Second

func takeLong(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
	if err := pace.Sleep(ctx, slowTransfer); err != nil {
		return err
	}
	return send(ctx)
}

// beginSlowUpload returns a few seconds after the transfer has begun. So does beginSlowDownload.
func (w *watched) beginSlowUpload(with files) {
	w.handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: "infra/film", Times: 1, Fault: takeLong})
	w.edit(files{"film": "1"})
	w.edit(with)
	wait(poll)
}

func (w *watched) beginSlowDownload(with files) {
	w.handle.Inject(faultstore.Rule{Op: faultstore.Read, Key: "infra/film", Times: 1, Fault: takeLong})
	w.peer.write(files{"film": "1"}).write(with).push()
	wait(poll)
}

var slowTransfers = map[string]func(*watched, files){"upload": (*watched).beginSlowUpload, "download": (*watched).beginSlowDownload}

// duringEachSlowTransfer also checks that everything is in step in the end.
func duringEachSlowTransfer(t *testing.T, synced files, test func(*testing.T, *watched)) {
	t.Parallel()
	for name, begin := range slowTransfers {
		t.Run(name, func(t *testing.T) {
			underWatch(t, synced, roomy, func(t *testing.T, w *watched) {
				begin(w, nil)
				test(t, w)
				require.NotEqual(t, w.files()["film"], w.site.Contents(t)["infra/film"], "the transfer is still under way")
				wait(slowTransfer + 2*poll)
				_, err := w.told()
				require.NoError(t, err)
				require.Equal(t, "1", w.files()["film"])
				require.NotContains(t, w.state(), "journal")
				require.Zero(t, w.status().Local)
				require.Zero(t, w.status().Remote)
			})
		})
	}
}

func TestSmallEditsGoBesideASlowTransfer(t *testing.T) {
	duringEachSlowTransfer(t, files{"notes": "0"}, func(t *testing.T, w *watched) {
		for i := range 3 {
			w.edit(files{"notes": fmt.Sprint(i + 1)})
			w.write(files{fmt.Sprint("new-", i, "/f"): "new"})
			w.notify(notify.Event{Path: fmt.Sprint("new-", i)})
			wait(time.Second)
			w.peer.pull()
			require.Equal(t, fmt.Sprint(i+1), w.peer.files()["notes"])
			require.Contains(t, w.peer.files(), fmt.Sprint("new-", i, "/f"))
		}
	})
}

func TestManyEditsGoBesideASlowTransferEvenAfterOneHasFailed(t *testing.T) {
	duringEachSlowTransfer(t, files{"docs/notes": "0"}, func(t *testing.T, w *watched) {
		w.handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: "_index/docs.json", Times: 1, Fault: faultstore.Deny()})
		w.edit(files{"docs/notes": "1"})
		wait(2 * time.Second)
		w.edit(numbered("new", 100))
		wait(poll)
		w.peer.pull()
		require.Subset(t, w.peer.files(), numbered("new", 100))
	})
}

func TestAPullsOwnDeletionsHoldNoNewFileBack(t *testing.T) {
	underWatch(t, files{"old/f": "0", "kept": "0"}, roomy, func(t *testing.T, w *watched) {
		w.peer.remove("old")
		w.beginSlowDownload(nil)
		w.notify(notify.Event{Path: "old/f", Removed: true})
		w.notify(notify.Event{Path: "old", Removed: true})
		w.edit(files{"new": "1"})
		wait(poll)
		require.Contains(t, w.site.Keys(t), "infra/new")
	})
}

func TestAFolderThatIsRenamedWhileAPullDeletesInItIsStillMoved(t *testing.T) {
	underWatch(t, numbered("docs", 3), roomy, func(t *testing.T, w *watched) {
		w.peer.remove("docs/000")
		w.beginSlowDownload(nil)
		w.rename("docs", "papers")
		w.notify(notify.Event{Path: "docs", Removed: true})
		w.notify(notify.Event{Path: "papers"})
		wait(poll)
		require.NotContains(t, w.site.Keys(t), "infra/papers/001", "it went as a new file, so its old name will count as lost")
		wait(5 * time.Minute)
		require.Contains(t, w.site.Keys(t), "infra/papers/001")
		require.NotContains(t, w.site.Keys(t), "infra/docs/001")
	})
}

func TestEditsThatWentBesideAnUploadAreInItsResultAndTheUploadIsNotRepeated(t *testing.T) {
	underWatch(t, files{"notes": "0"}, roomy, func(t *testing.T, w *watched) {
		w.beginSlowUpload(files{"notes": "1"})
		w.edit(files{"notes": "2", "new": "1"})
		wait(time.Second)
		require.Equal(t, "2", w.site.Contents(t)["infra/notes"], "although the same push has sent it before")
		wait(slowTransfer)
		require.Equal(t, []string{"film", "new", "notes"}, w.results[1].Pushed.Copied)
		require.Equal(t, 1, w.requestsFor("infra/film", faultstore.Write))
		requirePublished(t, w.site, w.files())
	})
}

func TestWhatNeedsALookAtOtherFilesWaitsForASlowTransfer(t *testing.T) {
	synced := files{"app.db": database("0"), "app.db-wal": "0", "moved": "bytes", "settings": "0"}
	for name, act := range map[string]func(*watched){
		"a database":   func(w *watched) { w.edit(files{"app.db": database("1"), "app.db-wal": "1"}) },
		"a checkpoint": func(w *watched) { w.remove("app.db-wal"); w.edit(files{"app.db": database("1")}) },
		"a move":       func(w *watched) { w.delete("moved"); w.edit(files{"elsewhere": "bytes"}) },
		"new rules":    func(w *watched) { w.edit(files{ignoreFile: "settings\n", "settings": "a secret"}) },
	} {
		t.Run(name, func(t *testing.T) {
			duringEachSlowTransfer(t, synced, func(t *testing.T, w *watched) {
				before := w.site.Contents(t)
				act(w)
				wait(2 * poll)
				require.Equal(t, before, w.site.Contents(t))
			})
		})
	}
}

func TestAnEditOfAFileThatIsOnItsWayWaitsForIt(t *testing.T) {
	underWatch(t, files{"seed": "0"}, roomy, func(t *testing.T, w *watched) {
		w.beginSlowUpload(nil)
		w.edit(files{"film": "2"})
		wait(poll)
		require.NotContains(t, w.site.Keys(t), "infra/film")
		wait(slowTransfer + poll)
		requirePublished(t, w.site, files{"seed": "0", "film": "2"})
	})
}

func TestAnEditThatFailsBesideAnUploadStaysInTheJournal(t *testing.T) {
	underWatch(t, files{"docs/notes": "0"}, roomy, func(t *testing.T, w *watched) {
		w.beginSlowUpload(files{"docs/notes": "1"})
		w.handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: "_index/docs.json", Times: 1, Fault: faultstore.Deny()})
		w.edit(files{"docs/notes": "2"})
		wait(poll)
		w.edit(files{"docs/notes": "3"}) // only the journal tells that "2" is ours to replace
		wait(slowTransfer + poll)
		requirePublished(t, w.site, files{"docs/notes": "3", "film": "1"})
	})
}

func TestAPowerCutBesideASlowTransferLosesNothingAndMakesNoConflict(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for name, begin := range slowTransfers {
		t.Run(name, func(t *testing.T) {
			memdisk.AtEveryPowerCut(t, func(t *testing.T, cut powerCut) {
				synctest.Test(t, func(t *testing.T) {
					site := rig.New(t, rig.Memory)
					peer, c := memoryPair(t, site, files{"docs/notes": "0", "early": "0", "deleted": "0"})
					w := startWatch(t, site, c, roomy)
					w.peer = peer
					if name == "download" {
						peer.remove("deleted")
					}
					begin(w, files{"early": "1"})
					w.edit(files{"docs/notes": "1"})
					w.memory.FlushAll()

					cut(w.memory, func() {
						wait(time.Second)
						require.ErrorIs(t, w.stopWithoutSaving(), context.Canceled)
					})
					peer.pull()
					peer.write(files{"deleted": "back"}).push() // a forgotten deletion would now be a conflict
					c.write(files{"docs/notes": "2"})
					_, err := c.Sync(t.Context(), cachesync.SyncOptions{})
					require.NoError(t, err)
					requirePublished(t, site, files{"docs/notes": "2", "early": "1", "film": "1", "deleted": "back"})
				})
			})
		})
	}
}

// stopWithoutSaving ends the watch as a kill would. It leaves the disk halted only if it was before.
func (w *watched) stopWithoutSaving() error {
	wasHalted := w.memory.Resume()
	w.memory.Halt()
	err := w.stop()
	if !wasHalted {
		w.memory.Resume()
	}
	return err
}
