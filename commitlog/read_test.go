package commitlog_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestCompactionKeepsWhatAFollowerOneSnapshotBehindNeeds(t *testing.T) {
	everywhere(t, func(w world) {
		snapshot, err := w.log().Snapshot(w.Context())
		require.NoError(w, err)
		require.Zero(w, snapshot)

		first, _ := w.writer(1)
		w.commit(first, "a")
		require.NoError(w, first.Close(w.Context()))
		second, _ := w.writer(2)
		_, err = second.Append(w.Context(), []byte("b"), []byte("c"))
		require.NoError(w, err)
		w.commit(second, "d e")
		require.NoError(w, second.Compact(w.Context(), 2, []byte("through b")), "in the middle of an earlier batch")
		w.requireEntries(0, "a b c d e")
		w.compactAfter(second, "f")
		require.Equal(w, []int{1, 5, 6, 7, 8}, w.slots(), "a seal that follows a close need not stay")

		w.requireEntries(2, "c d e f")
		_, err = read(w.Context(), w.log(), 0)
		require.ErrorIs(w, err, commitlog.ErrCompacted)

		for _, through := range []int64{1, 3} {
			require.NoError(w, second.Compact(w.Context(), through, []byte("older")))
		}
		for _, through := range []int64{0, 7} {
			require.ErrorContains(w, second.Compact(w.Context(), through, nil), "the last is 6")
		}
		snapshot, err = w.log().Snapshot(w.Context())
		require.NoError(w, err)
		require.Equal(w, commitlog.Snapshot{Index: 6, Data: []byte("through f")}, snapshot)
		w.requireEntries(6, "")
	})
}

func TestACompactionThatStoppedIsFinishedByTheNext(t *testing.T) {
	for _, op := range []faultstore.Op{faultstore.Write, faultstore.List, faultstore.Read, faultstore.Delete} {
		simulated(t, func(w world) {
			writer, process := w.writer(1)
			w.commit(writer, "a b")
			w.compactAfter(writer, "c")
			w.commit(writer, "d")
			heal := process.Inject(faultstore.Rule{Op: op, Fault: faultstore.LoseRequest()})
			require.Error(w, writer.Compact(w.Context(), 4, nil))
			heal()
			w.compactAfter(writer, "e")
			w.compactAfter(writer, "f")
			require.Equal(w, []int{1, 6, 7}, w.slots())
			require.Equal(w, 2, strings.Count(strings.Join(w.Keys(w.T), " "), "/marks/"))
		})
	}
}

func TestDamageIsCorruptAndNamesTheSlot(t *testing.T) {
	for name, harm := range map[string]func(w world, key, data string){
		"truncated":    func(w world, key, data string) { w.Plant(w.T, key, data[:len(data)-1]) },
		"emptied":      func(w world, key, _ string) { w.Plant(w.T, key, "") },
		"altered":      func(w world, key, data string) { w.Plant(w.T, key, strings.Replace(data, "banana", "bandit", 1)) },
		"missing":      func(w world, key, _ string) { w.Remove(w.T, key) },
		"a longer gap": func(w world, key, _ string) { w.Remove(w.T, key); w.Remove(w.T, slotKey(4)) },
		"misplaced":    func(w world, key, _ string) { w.Plant(w.T, key, w.Contents(w.T)[slotKey(2)]) },
		"from another log": func(w world, key, _ string) {
			other := world{T: w.T, Site: rig.New(w.T, rig.Memory)}
			writer, _ := other.writer(1)
			other.commit(writer, "apple banana")
			w.Plant(w.T, key, other.Contents(w.T)[key])
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w world) {
				writer, _ := w.writer(1)
				w.commit(writer, "apple banana cherry date")
				harm(w, slotKey(3), w.Contents(w.T)[slotKey(3)])
				got, err := read(w.Context(), w.log(), 0)
				require.Equal(w, "apple", got)
				require.ErrorIs(w, err, commitlog.ErrCorrupt)
				require.ErrorContains(w, err, "slot 3 (")
			})
		})
	}
}

func TestADamagedLastSlotOrMarkIsNotPassedOver(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		w.compactAfter(writer, "a")
		for key := range w.Contents(w.T) {
			if strings.Contains(key, "/marks/") || key == slotKey(2) {
				w.Plant(w.T, key, "garbled")
			}
		}
		_, err := w.log().Snapshot(w.Context())
		require.ErrorIs(w, err, commitlog.ErrCorrupt)
		_, err = w.log().Open(w.Context(), 2)
		require.ErrorIs(w, err, commitlog.ErrCorrupt)
	})
}

// followed follows a log from its start, one entry at a time.
func (w world) followed(log *commitlog.Log) func() (string, error) {
	next, stop := iter.Pull2(log.Follow(w.Context(), 0))
	w.Cleanup(stop)
	return func() (string, error) {
		entry, err, _ := next()
		return string(entry.Data), err
	}
}

func TestAFollowerWaitsForMoreAndIsToldWhenItIsLeftBehind(t *testing.T) {
	everywhere(t, func(w world) {
		next := w.followed(w.log())
		var writer *commitlog.Writer
		opened := make(chan struct{})
		time.AfterFunc(100*time.Millisecond, func() {
			defer close(opened)
			writer, _ = w.writer(1)
			w.commit(writer, "a")
		})
		word, err := next()
		require.NoError(w, err)
		require.Equal(w, "a", word)

		<-opened
		w.commit(writer, "b c d e f g h")
		w.compactAfter(writer, "i")
		w.compactAfter(writer, "j")
		for range 8 { // it may have read a few ahead
			if _, err = next(); err != nil {
				break
			}
		}
		require.ErrorIs(w, err, commitlog.ErrCompacted)
	})
}

func TestAnIdleFollowerFindsAGapBeforeLaterSlots(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		time.AfterFunc(time.Hour+time.Millisecond, func() {
			w.commit(writer, "a b c")
			w.Remove(w.T, slotKey(2))
			w.Remove(w.T, slotKey(3))
		})
		_, err := w.followed(w.log())()
		require.ErrorIs(w, err, commitlog.ErrCorrupt)
		require.ErrorContains(w, err, "slot 2 (")
	})
}

func TestAnIdleFollowerIsPromptAndListsEvery30SecondsAtMost(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		log, process := w.process()
		ctx, cancel := context.WithCancel(w.Context())
		seen := make(chan error)
		go func() {
			for _, err := range log.Follow(ctx, 0) {
				seen <- err
			}
		}()
		synctest.Wait()
		sent := len(process.Requests())
		time.Sleep(time.Hour)
		count := map[faultstore.Op]int{}
		for _, r := range process.Requests()[sent:] {
			count[r.Op]++
		}
		require.LessOrEqual(w, count[faultstore.List], 120)
		require.LessOrEqual(w, count[faultstore.Read], 4200)

		start := time.Now()
		w.commit(writer, "a")
		require.NoError(w, <-seen)
		require.Less(w, time.Since(start), 2*time.Second)
		cancel()
		require.ErrorIs(w, <-seen, context.Canceled)
	})
}

func TestALongLogIsOpenedAndReadFromAnywhereInFewRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const entries, trip = 3100, time.Second
		bucket, w := faultstore.New(faultstore.Config{}), world{T: t}
		writer, err := w.logOver(bucket.Provider()).Open(t.Context(), 1)
		require.NoError(t, err)
		for n := 1; n <= entries; n++ {
			w.commit(writer, fmt.Sprint(n))
		}
		far := faultstore.Open(bucket, controlplane.Options{})
		far.Inject(faultstore.Rule{Fault: faultstore.Delay(trip)})
		log := w.logOver(far.Provider())
		trips := func(work func()) int {
			start := time.Now()
			work()
			return int(time.Since(start) / trip)
		}

		for _, after := range []int64{1, 997, 998, 999, 2000, entries - 1} {
			require.LessOrEqual(t, trips(func() {
				for entry, err := range log.Entries(t.Context(), after) {
					require.NoError(t, err)
					require.Equal(t, fmt.Sprint(after+1), string(entry.Data))
					break
				}
			}), 11)
		}
		require.Less(t, trips(func() {
			got, err := read(t.Context(), log, 0)
			require.NoError(t, err)
			require.Len(t, strings.Fields(got), entries)
		}), entries/30)

		require.NoError(t, bucket.Root().Delete(t.Context(), strings.TrimPrefix(slotKey(3000), "_control/")))
		require.Equal(t, 5, trips(func() {
			next, err := log.Open(t.Context(), 2)
			require.NoError(t, err)
			require.EqualValues(t, entries, next.Last(), "the loss of a block's first slot hides nothing")
		}))
	})
}

func TestAReadDoesNotEndOnAStraySealInPlaceOfItsLastBatch(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		opener, paused := w.process()
		resume := make(chan struct{})
		paused.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/slots/", Times: 1, Fault: before(func() { <-resume })})
		go func() { _, _ = opener.Open(w.Context(), 2) }()
		synctest.Wait()
		w.commit(writer, "a")

		log, reader := w.process()
		reader.Inject(faultstore.Rule{Op: faultstore.Read, Key: "/002", Times: 1, Fault: before(func() {
			w.compactAfter(writer, "b")
			w.compactAfter(writer, "c")
			close(resume)
			synctest.Wait()
		})})
		_, err := read(w.Context(), log, 0)
		require.ErrorIs(w, err, commitlog.ErrCompacted)
	})
}

func TestAReadIsCompleteThoughCompactionRemovesTheBlockStartsThatItIsListing(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		w.commit(writer, strings.Repeat("x ", 2100)+"last")
		log, reader := w.process()
		reader.Inject(faultstore.Rule{Op: faultstore.List, Key: "block-starts", Times: 1, Fault: before(func() {
			time.Sleep(time.Second) // the marks have been listed by now
			assert.NoError(w, errors.Join(writer.Compact(w.Context(), 2050, nil), writer.Compact(w.Context(), 2060, nil)))
		})})
		got, err := read(w.Context(), log, 2100)
		require.NoError(w, err)
		require.Equal(w, "last", got)
	})
}
