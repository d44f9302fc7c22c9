package commitlog_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
)

func (w world) catchUp(log *commitlog.Log, after int64) (string, error) {
	return wordsOf(log.CatchUp(w.Context(), after), after)
}

func (w world) requireCaughtUp(log *commitlog.Log, after int64, want string) {
	w.Helper()
	got, err := w.catchUp(log, after)
	require.NoError(w, err)
	require.Equal(w, want, got)
}

func TestCatchUpWithNothingNewIsAReadAndThenAListing(t *testing.T) {
	everywhere(t, func(w world) {
		log, process := w.process()
		w.requireCaughtUp(log, 0, "")
		writer, _ := w.writer(1)
		w.commit(writer, "a b")
		w.requireCaughtUp(log, 0, "a b")

		sent := len(process.Requests())
		w.requireCaughtUp(log, 2, "")
		require.Equal(w, []faultstore.Request{{Op: faultstore.Read, Key: slotKey(4)}, {Op: faultstore.List, Key: folder + "marks/"}}, process.Requests()[sent:])

		w.commit(writer, "c d")
		w.requireCaughtUp(log, 3, "d")
		w.requireCaughtUp(log, 1, "b c d")
	})
}

func TestCatchUpGetsAllOfMoreThanItReadsOn(t *testing.T) {
	simulated(t, func(w world) {
		log := w.log()
		w.requireCaughtUp(log, 0, "")
		writer, _ := w.writer(1)
		words := strings.TrimSpace(strings.Repeat("x ", 200))
		w.commit(writer, words)
		w.requireCaughtUp(log, 0, words)
	})
}

func TestCatchUpListsTheMarksOnlyAfterItHasFoundTheEnd(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		log, process := w.process()
		w.requireCaughtUp(log, 0, "")
		w.commit(writer, "a")
		process.Inject(faultstore.Rule{Op: faultstore.Read, Times: 1, Fault: before(func() {
			w.compactAfter(writer, "b")
			w.compactAfter(writer, "c")
		})})
		_, err := w.catchUp(log, 0)
		require.ErrorIs(w, err, commitlog.ErrCompacted)
	})
}

func TestCatchUpSkipsNoEntryBehindAStraySeal(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		log := w.log()
		w.requireCaughtUp(log, 0, "")
		opener, paused := w.process()
		resume := make(chan struct{})
		paused.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/slots/", Times: 1, Fault: before(func() { <-resume })})
		go func() { _, _ = opener.Open(w.Context(), 2) }()
		synctest.Wait()
		w.commit(writer, "a")
		w.compactAfter(writer, "b")
		w.compactAfter(writer, "c")
		close(resume)
		synctest.Wait()

		_, err := w.catchUp(log, 0)
		require.ErrorIs(w, err, commitlog.ErrCompacted)
	})
}

func TestCatchUpNoticesALostSlotWithin30Seconds(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		log := w.log()
		w.requireCaughtUp(log, 0, "")
		w.commit(writer, "a b")
		w.Remove(w.T, slotKey(2))
		time.Sleep(30 * time.Second)
		for range 2 {
			_, err := w.catchUp(log, 0)
			require.ErrorIs(w, err, commitlog.ErrCorrupt)
		}
	})
}

func TestCatchUpAgreesWithEntriesOnALogThatWasMadeAgain(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		w.commit(writer, "a")
		for fence := range int64(5) {
			w.writer(fence + 2)
		}
		log := w.log()
		w.requireCaughtUp(log, 0, "a")
		for _, key := range w.keysUnder("") {
			w.Remove(w.T, key)
		}
		writer, _ = w.writer(1)
		w.commit(writer, "x")
		_, err := read(w.Context(), log, 0)
		require.NoError(w, err)
		w.commit(writer, "y")
		w.requireCaughtUp(log, 1, "y")
	})
}

func TestCatchUpPassesDamageThatASnapshotStandsFor(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		log := w.log()
		w.requireCaughtUp(log, 0, "")
		w.commit(writer, "a")
		w.Plant(w.T, slotKey(2), "garbled")
		w.compactAfter(writer, "b")
		w.commit(writer, "c")
		w.requireCaughtUp(log, 2, "c")
	})
}
