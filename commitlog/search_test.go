package commitlog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
)

// searches returns how often a process has searched for the log's last slot.
func searches(process *faultstore.Handle) (count int) {
	for _, r := range process.Requests() {
		if r.Op == faultstore.List && strings.HasSuffix(r.Key, "/block-starts/") {
			count++
		}
	}
	return count
}

func TestAnOpenThatLosesAFewSlotsCatchesUpWithoutAnotherSearch(t *testing.T) {
	for _, words := range []string{"a", "a b c d e f g h i j k l"} {
		simulated(t, func(w world) {
			old, _ := w.writer(1)
			log, process := w.process()
			process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/slots/", Times: 1, Fault: before(func() { w.commit(old, words) })})

			require.EqualValues(w, len(strings.Fields(words)), w.open(log, 2).Last())
			require.Equal(w, 1, searches(process))
		})
	}
}

func TestAReadGivesTheEntriesBeforeAMissingSlotWhereverThatIs(t *testing.T) {
	const entries = 40
	for missing := 3; missing < entries; missing++ {
		simulated(t, func(w world) {
			writer, _ := w.writer(1)
			for index := 1; index <= entries; index++ {
				w.commit(writer, fmt.Sprint(index))
			}
			w.Remove(w.T, slotKey(missing+1)) // the seal has the first slot

			got, err := read(w.Context(), w.log(), int64(missing-3))
			require.ErrorIs(w, err, commitlog.ErrCorrupt)
			require.Equal(w, fmt.Sprint(missing-2, missing-1), got)
		})
	}
}

func TestAReadThatCompactionKeepsOvertakingGivesUp(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		log, process := w.process()
		// The compactions end, so that a reader that never gives up fails the test and does not hang it.
		process.Inject(faultstore.Rule{Op: faultstore.List, Key: "/marks/", Times: 100, Fault: before(func() {
			w.compactAfter(writer, "a")
			w.compactAfter(writer, "b")
			w.compactAfter(writer, "c")
		})})

		_, err := read(w.Context(), log, 0)
		require.ErrorContains(w, err, "compaction kept removing its records")
		require.Equal(w, 20, searches(process))
	})
}
