package commitlog

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/localstore"
)

// bare names records within their log's folder.
var bare = keys{layout.LogFolder{BlockSize: layout.UsualLogSizes.Block}}

// sample returns the records of a small log, by their keys within its folder.
func sample() map[string][]byte {
	records, last := map[string][]byte{}, beforeFirst
	for _, s := range []struct {
		kind    slotKind
		fence   int64
		entries [][]byte
	}{
		{kindSeal, 3, nil}, {kindBatch, 3, [][]byte{[]byte("first"), {}, {0, '\n', 255}}}, {kindClose, 3, nil},
		{kindSeal, 5, nil}, {kindSeal, 8, nil}, {kindBatch, 8, [][]byte{[]byte("fourth")}},
	} {
		var record []byte
		record, last = encodeSlot(last.successor(s.kind, s.fence, strings.Repeat("N", int(s.fence)), len(s.entries)), s.entries)
		records[bare.Slot(last.Number)] = record
	}
	m := mark{Slot: 2, Through: 1}
	records[bare.mark(m)] = encodeMark(m, []byte("the state"))
	return records
}

// The files are never regenerated: a log that was stored in this format opens for ever.
func TestVersion1IsWrittenAndReadAsTheSamplesHaveIt(t *testing.T) {
	root := localstore.OpenMemory()
	for key, record := range sample() {
		pinned, err := os.ReadFile(filepath.Join("..", "testdata", "log-v1", key))
		require.NoError(t, err)
		require.Equal(t, pinned, record, key)
		require.NoError(t, root.Root().Put(t.Context(), keysOf("sample").Path+key, pinned))
	}
	require.Equal(t, "block-starts/000000012", bare.Slot(12_000))

	log, err := New(root.Provider(), "sample", Options{})
	require.NoError(t, err)
	snapshot, err := log.Snapshot(t.Context())
	require.NoError(t, err)
	require.Equal(t, Snapshot{1, []byte("the state")}, snapshot)
	var entries []Entry
	for entry, err := range log.Entries(t.Context(), snapshot.Index) {
		require.NoError(t, err)
		entries = append(entries, entry)
	}
	require.Equal(t, []Entry{{2, 3, []byte{}}, {3, 3, []byte{0, '\n', 255}}, {4, 8, []byte("fourth")}}, entries)
}

func TestASnapshotInPartsIsWrittenAndReadAsTheSampleHasIt(t *testing.T) {
	m, parts := mark{Slot: 2, Through: 3}, []string{"the state, ", "in parts"}
	records := map[string][]byte{}
	var checksums []*partChecksum
	for number, part := range parts {
		records[bare.part(m.Through, "NONCE", number)] = []byte(part)
		checksums = append(checksums, new(sha256.Sum256([]byte(part))))
	}
	records[bare.mark(m)] = encodePartedMark(m, "NONCE", 19, checksums)

	root := localstore.OpenMemory()
	for key, record := range records {
		pinned, err := os.ReadFile(filepath.Join("..", "testdata", "log-parts", key))
		require.NoError(t, err)
		require.Equal(t, pinned, record, key)
		require.NoError(t, root.Root().Put(t.Context(), keysOf("sample").Path+key, pinned))
	}
	log, err := New(root.Provider(), "sample", Options{})
	require.NoError(t, err)
	index, stream, err := log.OpenSnapshot(t.Context())
	require.NoError(t, err)
	defer stream.Close()
	require.EqualValues(t, 3, index)
	require.NoError(t, iotest.TestReader(stream, []byte("the state, in parts")))
}

func TestARecordOfALaterVersionAsksForAnUpgrade(t *testing.T) {
	record, _ := finishRecord([]byte(`{"version":2,"kind":7}` + "\n"))
	_, err := decodeSlot(record, 1)
	require.ErrorIs(t, err, controlplane.ErrUnsupported)
	require.ErrorContains(t, err, "upgrade")

	record, _ = finishRecord([]byte(`{"version":3,"slot":1,"through":1}` + "\n"))
	_, err = decodeMark(record, mark{Slot: 1, Through: 1})
	require.ErrorIs(t, err, controlplane.ErrUnsupported)
}

// The fuzzer cannot guess a checksum, so it is given the records without theirs.
func addSamples(f *testing.F) {
	for key, record := range sample() {
		f.Add(key, record[:len(record)-sha256.Size])
	}
	m := mark{Slot: 2, Through: 1}
	parted := encodePartedMark(m, "NONCE", 1, []*partChecksum{{1}})
	f.Add(bare.mark(m), parted[:len(parted)-sha256.Size])
}

func FuzzSlot(f *testing.F) {
	addSamples(f)
	f.Fuzz(func(t *testing.T, key string, data []byte) {
		number := bare.ParseSlot(key)
		_, err := decodeSlot(data, number)
		require.Error(t, err, "a slot with no checksum")

		record, checksum := finishRecord(data)
		s, err := decodeSlot(record, number)
		if err != nil {
			return
		}
		require.Equal(t, checksum, s.checksum)
		require.Equal(t, key, bare.Slot(s.Number))
		require.Positive(t, s.first())
		again, _ := encodeSlot(s.header, s.entries)
		same, err := decodeSlot(again, number)
		require.NoError(t, err)
		require.Equal(t, s.header, same.header)
		require.Equal(t, s.entries, same.entries)
	})
}

func FuzzMark(f *testing.F) {
	addSamples(f)
	f.Fuzz(func(t *testing.T, key string, data []byte) {
		m, ok := bare.parseMark(key)
		if !ok {
			return
		}
		require.Equal(t, key, bare.mark(m))
		state, err := decodeMark(encodeMark(m, data), m)
		require.NoError(t, err)
		require.Equal(t, hex.EncodeToString(data), hex.EncodeToString(state.whole))

		record, _ := finishRecord(data)
		if state, err := decodeMark(record, m); err == nil {
			require.True(t, strings.HasSuffix(string(data), string(state.whole)))
			require.Equal(t, state.inParts(), state.nonce != "")
		}
	})
}
