package commitlog_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// tiny is a provider whose snapshots of over 8 bytes are in parts of 4, up to 100.
type tiny struct{ controlplane.Provider }

func (tiny) LogSizes() layout.LogSizes {
	return layout.LogSizes{Block: 1000, SweepStep: 512, WholeSnapshot: 8, Part: 4, Snapshot: 100}
}

func (w world) tinyWriter(fence int64) (*commitlog.Writer, *faultstore.Handle) {
	_, process := w.process()
	writer := w.open(w.logOver(tiny{process.Provider()}), fence)
	w.commit(writer, "a b c d")
	return writer, process
}

func (w world) compactFrom(writer *commitlog.Writer, through int64, state string) error {
	return writer.CompactFrom(w.Context(), through, strings.NewReader(state))
}

func (w world) loadSnapshot() (string, error) {
	_, stream, err := w.log().OpenSnapshot(w.Context())
	if err != nil {
		return "", err
	}
	defer stream.Close()
	state, err := io.ReadAll(stream)
	return string(state), err
}

func (w world) requireSnapshot(want string) {
	w.Helper()
	got, err := w.loadSnapshot()
	require.NoError(w, err)
	require.Equal(w, want, got)
}

func TestASnapshotOfSeveralRecordsIsStoredAndStreamed(t *testing.T) {
	everywhere(t, func(w world) {
		w.requireSnapshot("")
		state := make([]byte, 9<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(state) // it cannot fail
		writer, _ := w.writer(1)
		w.commit(writer, "a")
		require.NoError(w, writer.CompactFrom(w.Context(), 1, bytes.NewReader(state)))
		require.Len(w, w.keysUnder("parts/"), 3)

		index, stream, err := w.log().OpenSnapshot(w.Context())
		require.NoError(w, err)
		require.EqualValues(w, 1, index)
		got, err := io.ReadAll(stream)
		require.NoError(w, err)
		require.True(w, bytes.Equal(state, got))
		require.NoError(w, stream.Close())
		_, err = stream.Read(got)
		require.ErrorIs(w, err, fs.ErrClosed)

		_, err = w.log().Snapshot(w.Context())
		require.ErrorIs(w, err, controlplane.ErrTooLarge)
		require.ErrorContains(w, err, "OpenSnapshot")
	})
}

func TestASnapshotIsInPartsOnlyIfItMustBe(t *testing.T) {
	for size, parts := range map[int]int{0: 0, 8: 0, 9: 3, 12: 3, 13: 4, 100: 25} {
		simulated(t, func(w world) {
			writer, _ := w.tinyWriter(1)
			state := strings.Repeat("0123456789", 10)[:size]
			require.NoError(w, writer.CompactFrom(w.Context(), 1, iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(state)))))
			require.Len(w, w.keysUnder("parts/"), parts)
			require.Equal(w, []string{folder + "marks/000000000002-0000000000000000001"}, w.keysUnder("marks/"), "a released writer must see the mark")
			w.requireSnapshot(state)
		})
	}
}

func TestAnUploadThatFailsLeavesNoMarkAndNoParts(t *testing.T) {
	const state = "a state of several parts"
	for name, upload := range map[string]func(world, *commitlog.Writer, *faultstore.Handle){
		"a part is refused late": func(w world, writer *commitlog.Writer, process *faultstore.Handle) {
			process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/000005", Fault: after(time.Second, faultstore.Deny())})
			require.ErrorIs(w, w.compactFrom(writer, 1, state), controlplane.ErrAccessDenied)
		},
		"the state is cut off": func(w world, writer *commitlog.Writer, _ *faultstore.Handle) {
			cut := io.MultiReader(strings.NewReader(state+"."), iotest.ErrReader(io.ErrUnexpectedEOF))
			require.ErrorIs(w, writer.CompactFrom(w.Context(), 1, cut), io.ErrUnexpectedEOF)
		},
		"it is too large": func(w world, writer *commitlog.Writer, _ *faultstore.Handle) {
			require.ErrorIs(w, w.compactFrom(writer, 1, strings.Repeat("x", 101)), controlplane.ErrTooLarge)
		},
		"the caller gives up": func(w world, writer *commitlog.Writer, process *faultstore.Handle) {
			process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/000005", Fault: faultstore.Delay(5 * time.Second)})
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			defer cancel()
			require.ErrorIs(w, writer.CompactFrom(ctx, 1, strings.NewReader(state)), context.DeadlineExceeded)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w world) {
				writer, process := w.tinyWriter(1)
				upload(w, writer, process)
				require.Empty(w, w.keysUnder("marks/"))
				require.Empty(w, w.keysUnder("parts/"))
				w.commit(writer, "e")
			})
		})
	}
}

func TestPartsStayOnceTheirMarkHasBeenSent(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.tinyWriter(1)
		process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/marks/", Fault: faultstore.LandLate(time.Minute)})
		require.Error(w, w.compactFrom(writer, 1, "a state that lands late"))
		time.Sleep(time.Hour)
		w.requireSnapshot("a state that lands late")
	})
}

func TestTwoUploadsOfOneSnapshotDoNotMixTheirParts(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.tinyWriter(1)
		process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/000001", Times: 1, Fault: before(func() {
			assert.NoError(w, w.compactFrom(writer, 1, "the state in one order"))
		})})
		require.NoError(w, w.compactFrom(writer, 1, "in another order, the state"))
		w.requireSnapshot("the state in one order")
	})
}

func TestCompactionDeletesOnlyThePartsBelowTheSnapshotBeforeTheNewest(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.tinyWriter(1)
		resume := make(chan struct{})
		process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/marks/", Times: 1, Fault: before(func() { <-resume })})
		slow := begin(func() error { return w.compactFrom(writer, 1, "through 1") })
		require.NoError(w, w.compactFrom(writer, 2, "through 2"))
		assert.Len(w, w.keysUnder("parts/"), 6, "with one mark, every part stays")
		close(resume)
		require.NoError(w, <-slow)
		assert.Len(w, w.keysUnder("parts/"), 6, "the snapshot before the newest stays")

		require.NoError(w, w.compactFrom(writer, 3, "small"))
		require.Len(w, w.keysUnder("parts/"), 3)
		require.NoError(w, w.compactFrom(writer, 3, "not needed, so not stored"))
		require.NoError(w, writer.Compact(w.Context(), 4, nil))
		require.Empty(w, w.keysUnder("parts/"))
	})
}

func TestCompactionLeavesKeysAmongThePartsThatNoWriterCouldHaveMade(t *testing.T) {
	simulated(t, func(w world) {
		strays := []string{folder + "parts/0000000000000000000-nonce/000000", folder + "parts/notes"}
		for _, key := range strays {
			w.Plant(w.T, key, "x")
		}
		writer, _ := w.writer(1)
		for _, word := range []string{"a", "b", "c"} {
			w.compactAfter(writer, word)
		}
		require.ElementsMatch(w, strays, w.keysUnder("parts/"))
	})
}

func TestAMissingPartIsCompactedOnlyIfThereIsANewerSnapshot(t *testing.T) {
	simulated(t, func(w world) {
		writer, _ := w.tinyWriter(1)
		require.NoError(w, w.compactFrom(writer, 1, "through 1"))
		_, stream, err := w.log().OpenSnapshot(w.Context())
		require.NoError(w, err)
		defer stream.Close()
		require.NoError(w, errors.Join(w.compactFrom(writer, 2, "through 2"), w.compactFrom(writer, 3, "through 3")))
		_, err = io.ReadAll(stream)
		require.ErrorIs(w, err, commitlog.ErrCompacted)

		part := w.keysUnder("parts/")[4]
		for _, harm := range []func(){func() { w.Plant(w.T, part, "UGH ") }, func() { w.Remove(w.T, part) }} {
			harm()
			got, err := w.loadSnapshot()
			require.Equal(w, "thro", got)
			require.ErrorIs(w, err, commitlog.ErrCorrupt)
			require.ErrorContains(w, err, strings.TrimPrefix(part, "_control/"))
			require.ErrorContains(w, err, "the snapshot before it, through entry 2")
		}
	})
}
