package commitlog_test

import (
	"bytes"
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// These tests hold that the log neither stalls nor keeps silent in ordinary trouble.

// distant returns a process whose requests take a while, and what it warns of.
func (w world) distant(trip time.Duration) (*commitlog.Log, *faultstore.Handle, *bytes.Buffer) {
	handle := faultstore.Open(w.Open(w.T), controlplane.Options{})
	handle.Inject(faultstore.Rule{Fault: faultstore.Delay(trip)})
	warnings := new(bytes.Buffer)
	logger := slog.New(slog.NewTextHandler(warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	log, err := commitlog.New(handle.Provider(), "orders", commitlog.Options{Logger: logger})
	require.NoError(w, err)
	return log, handle, warnings
}

func (w world) open(log *commitlog.Log, fence int64) *commitlog.Writer {
	w.Helper()
	writer, err := log.Open(w.Context(), fence)
	require.NoError(w, err)
	return writer
}

func (w world) keysUnder(part string) []string {
	return slices.DeleteFunc(w.Keys(w.T), func(key string) bool { return !strings.HasPrefix(key, folder+part) })
}

func TestRareStalledWritesDoNotHoldAppendsUp(t *testing.T) {
	simulated(t, func(w world) {
		log, process, _ := w.distant(50 * time.Millisecond)
		writer := w.open(log, 1)
		process.Inject(faultstore.Rule{Op: faultstore.Write, Rate: 0.0016, Seed: 1, Fault: faultstore.Delay(12 * time.Second)})
		took := make([]time.Duration, 10_000)
		var appenders sync.WaitGroup
		for i := range took {
			time.Sleep(20 * time.Millisecond)
			appenders.Go(func() {
				start := time.Now()
				_, err := writer.Append(w.Context(), nil)
				assert.NoError(w, err)
				took[i] = time.Since(start)
			})
		}
		appenders.Wait()
		slices.Sort(took)
		require.Less(w, took[len(took)*99/100], 500*time.Millisecond)
		require.Greater(w, took[len(took)-1], 150*time.Millisecond, "no write stalled")
	})
}

func TestAStalledReadDoesNotHoldAReplayUp(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.writer(1)
		w.commit(writer, strings.Repeat("x ", 100))
		log, process, _ := w.distant(50 * time.Millisecond)
		process.Inject(faultstore.Rule{Op: faultstore.Read, Key: slotKey(50), Times: 1, Fault: faultstore.Delay(9 * time.Second)})
		start := time.Now()
		got, err := read(w.Context(), log, 0)
		require.NoError(w, err)
		require.Len(w, strings.Fields(got), 100)
		require.Less(w, time.Since(start), 2*time.Second)
	})
}

func TestAnIdleFollowerSoonLearnsThatCompactionHasPassedIt(t *testing.T) {
	for _, idle := range []time.Duration{time.Second, 3100 * time.Millisecond, 40 * time.Second} {
		simulated(t, func(w world) {
			writer, _ := w.writer(1)
			time.AfterFunc(idle, func() {
				w.commit(writer, "a")
				w.compactAfter(writer, "b")
				w.compactAfter(writer, "c")
			})
			start := time.Now()
			_, err := w.followed(w.log())()
			require.ErrorIs(w, err, commitlog.ErrCompacted)
			require.Less(w, time.Since(start)-idle, 5*time.Second)
		})
	}
}

// compactWithin calls Compact until it succeeds, with a deadline each time, and returns the time.
func (w world) compactWithin(writer *commitlog.Writer, deadline time.Duration, mostCalls int) time.Duration {
	w.Helper()
	start := time.Now()
	var err error
	for range mostCalls {
		ctx, cancel := context.WithTimeout(w.Context(), deadline)
		err = writer.Compact(ctx, writer.Last(), nil)
		cancel()
		if err == nil {
			break
		}
	}
	require.NoError(w, err)
	return time.Since(start)
}

func TestACompactionWithADeadlineGoesOnFromTheLast(t *testing.T) {
	simulated(t, func(w world) {
		first, _ := w.writer(1)
		w.commit(first, strings.Repeat("x ", 5000))
		w.compactAfter(first, "a")
		log, _, _ := w.distant(200 * time.Millisecond)
		writer := w.open(log, 2)
		w.commit(writer, "b")
		w.compactWithin(writer, 10*time.Second, 8)
		require.Len(w, w.keysUnder("slots/"), 4, "two seals, and the slots from the mark before the last")
	})
}

func TestACompactionAfterManyCrashedWritersIsQuickAndKeepsTheirSeals(t *testing.T) {
	simulated(t, func(w world) {
		const writers = 600
		log := w.log()
		for fence := range int64(writers) {
			w.commit(w.open(log, fence+1), "x")
		}
		log, _, warnings := w.distant(20 * time.Millisecond)
		writer := w.open(log, writers+1)
		w.compactAfter(writer, "a")
		w.commit(writer, "b")
		require.Less(w, w.compactWithin(writer, time.Hour, 1), 4*time.Millisecond*writers, "which is 40 s for 10,000")
		require.Len(w, w.keysUnder("slots/"), writers+3)
		for _, key := range w.keysUnder("slots/")[:writers] {
			require.Contains(w, "13579", key[len(key)-1:], "the seals have the odd numbers")
		}
		require.Empty(w, warnings.String())
	})
}

func TestCompactionPassesADamagedSealAndKeepsWhateverMayBeOne(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(world)
		left []int
	}{
		"garbled":             {func(w world) { w.Plant(w.T, slotKey(5), "garbled") }, []int{1, 3, 5, 7, 9, 10}},
		"gone":                {func(w world) { w.Remove(w.T, slotKey(5)) }, []int{1, 3, 7, 9, 10}},
		"with the one before": {func(w world) { w.Plant(w.T, slotKey(5), ""); w.Plant(w.T, slotKey(3), "") }, []int{1, 3, 5, 7, 9, 10}},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w world) {
				log, _, warnings := w.distant(0)
				var writer *commitlog.Writer
				for fence := range int64(4) {
					writer = w.open(log, fence+1)
					w.commit(writer, "x")
				}
				c.harm(w)
				w.compactAfter(writer, "a")
				w.compactAfter(writer, "b")
				require.Equal(w, c.left, w.slots())
				require.Contains(w, warnings.String(), "slots/000000000/005")
				w.requireEntries(5, "b")
			})
		})
	}
}

func TestAGarbledSnapshotNamesTheWayBack(t *testing.T) {
	everywhere(t, func(w world) {
		writer, _ := w.writer(1)
		for _, word := range []string{"a", "b", "c"} {
			w.compactAfter(writer, word)
		}
		marks := w.keysUnder("marks/")
		w.Plant(w.T, marks[1], "garbled")
		_, err := w.log().Snapshot(w.Context())
		require.ErrorIs(w, err, commitlog.ErrCorrupt)
		require.ErrorContains(w, err, "after index 2 can all be read, keep a copy of the record "+strings.TrimPrefix(marks[1], "_control/")+" and delete it")

		w.Remove(w.T, marks[1])
		snapshot, err := w.log().Snapshot(w.Context())
		require.NoError(w, err)
		require.Equal(w, "through b", string(snapshot.Data))
		w.requireEntries(snapshot.Index, "c")

		w.Plant(w.T, marks[0], "garbled")
		_, err = w.log().Snapshot(w.Context())
		require.ErrorIs(w, err, commitlog.ErrCorrupt)
		require.NotContains(w, err.Error(), "delete", "what this one stands for is gone")
	})
}

func TestOpenRacesAWriterThatNeverPausesUntilItsContextEnds(t *testing.T) {
	simulated(t, func(w world) {
		near, _, _ := w.distant(20 * time.Millisecond)
		busy := w.open(near, 1)
		go func() {
			for end := time.Now().Add(3 * time.Minute); time.Now().Before(end); {
				w.commit(busy, "x")
			}
		}()
		far, _, warnings := w.distant(200 * time.Millisecond)
		ctx, cancel := context.WithTimeout(w.Context(), 2*time.Minute)
		defer cancel()
		_, err := far.Open(ctx, 2)
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		assert.ErrorContains(w, err, "another writer keeps appending")
		assert.Equal(w, 1, strings.Count(warnings.String(), "another writer keeps appending"))
		time.Sleep(55 * time.Second)
		next := w.open(far, 2)
		require.Equal(w, busy.Last(), next.Last())
	})
}

func TestALogThatHasLostItsStartIsCorruptAndStillHasAFloor(t *testing.T) {
	everywhere(t, func(w world) {
		writer, _ := w.writer(7)
		w.commit(writer, "a b c")
		w.Remove(w.T, slotKey(1))
		w.Remove(w.T, slotKey(2))
		_, err := w.log().Open(w.Context(), 8)
		require.ErrorIs(w, err, commitlog.ErrCorrupt)
		require.ErrorContains(w, err, "lost its start")
		_, err = w.log().Inspect(w.Context())
		require.ErrorIs(w, err, commitlog.ErrCorrupt)
		floor, err := w.log().Floor(w.Context())
		require.NoError(w, err)
		require.EqualValues(w, 7, floor)

		w.compactAfter(writer, "d")
		w.commit(w.open(w.log(), 8), "e")
	})
}

func TestAMovedLogIsRefusedWithoutALegacyIndexAndAfterALateAppend(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		w := world{T: t, Site: site}
		paused, _ := w.writer(1)
		w.commit(paused, "a")
		w.writer(2)
		w.MoveEverything(t, "infra")
		requireRefused := func() {
			_, err := w.log().Open(t.Context(), 3)
			require.ErrorIs(t, err, commitlog.ErrCorrupt)
			require.ErrorContains(t, err, "migrate --back --namespace infra")
			_, err = w.log().Inspect(t.Context())
			require.ErrorIs(t, err, commitlog.ErrCorrupt)
		}
		requireRefused()
		w.commit(paused, "fork")
		requireRefused()
		w.compactAfter(paused, "hidden")
		requireRefused()
	})
}

func TestAFenceThatWasMadeUpIsRefusedOrItsRemedyIsNamed(t *testing.T) {
	simulated(t, func(w world) {
		w.writer(1_798_600_000) // a time, in seconds
		_, err := w.log().Open(w.Context(), 5)
		require.ErrorIs(w, err, commitlog.ErrFenced)
		require.ErrorContains(w, err, "--floor-from-log orders")

		for _, fence := range []int64{999_999_999_998, 999_999_000_000} {
			_, err = w.log().Open(w.Context(), fence)
			require.ErrorContains(w, err, "within a million of the largest")
		}
		w.writer(999_998_999_998)
		w.writer(999_999_000_001) // as a lease goes on from there
		_, err = w.log().Open(w.Context(), 5)
		require.ErrorContains(w, err, "a log under a new name")
	})
}

func TestAnIdleWriterKeepsNoEntries(t *testing.T) {
	simulated(t, func(w world) {
		log, _, _ := w.distant(time.Second)
		writer := w.open(log, 1)
		var entries []weak.Pointer[byte]
		var appenders sync.WaitGroup
		for range 100 {
			entry := make([]byte, 1<<10)
			entries = append(entries, weak.Make(&entry[0]))
			appenders.Go(func() {
				_, err := writer.Append(w.Context(), entry)
				assert.NoError(w, err)
			})
		}
		appenders.Wait()
		synctest.Wait()
		runtime.GC()
		require.Empty(w, slices.DeleteFunc(entries, func(p weak.Pointer[byte]) bool { return p.Value() == nil }))
		require.EqualValues(w, 100, writer.Last())
	})
}

// refusing is a store that says that every slot and mark exists already, while refuses is set.
type refusing struct {
	controlplane.WritableControlPlaneStore
	refuses *bool
}

func (r refusing) PutIfAbsent(ctx context.Context, key string, data []byte) (bool, error) {
	if *r.refuses {
		return false, nil
	}
	return r.WritableControlPlaneStore.PutIfAbsent(ctx, key, data)
}

func TestACreateThatIsRefusedThoughTheKeyIsAbsentIsAnError(t *testing.T) {
	simulated(t, func(w world) {
		d := w.Open(w.T)
		var refuses bool
		log := w.logOver(plainProvider{d.Provider(), refusing{d.Root(), &refuses}})
		for name, call := range map[string]func(*commitlog.Writer) error{
			"open":    func(*commitlog.Writer) error { _, err := log.Open(w.Context(), 1); return err },
			"append":  func(writer *commitlog.Writer) error { _, err := writer.Append(w.Context(), nil); return err },
			"compact": func(writer *commitlog.Writer) error { return writer.Compact(w.Context(), writer.Last(), nil) },
			"close":   func(writer *commitlog.Writer) error { return writer.Close(w.Context()) },
		} {
			refuses = false
			writer := w.open(log, 1)
			w.commit(writer, "a")
			refuses = true
			assert.ErrorContains(w, call(writer), "yet holds no such record", name)
		}
	})
}
