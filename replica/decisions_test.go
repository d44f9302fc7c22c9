package replica

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnyOtherEntryDropsAnUnfinishedCommand(t *testing.T) {
	large := piecesOf(commandID{1, 1}, nil, []byte("aabbc"), 2)
	rival := piecesOf(commandID{2, 1}, nil, []byte("xxyyz"), 2)
	small := piecesOf(commandID{1, 2}, nil, []byte("s"), 2)[0]
	nothing := piecesOf(commandID{1, 3}, nil, nil, 2)[0]
	empty, stray := entry{id: commandID{1, 1}}, entry{}
	for name, c := range map[string]struct {
		log  []entry
		want []string
	}{
		"in a row":                    {[]entry{small, large[0], large[1], large[2], nothing}, []string{"s", "aabbc", ""}},
		"a command in between":        {[]entry{large[0], large[1], small, large[2]}, []string{"s"}},
		"an empty entry in between":   {[]entry{large[0], empty, large[1], large[2]}, nil},
		"a stray entry in between":    {[]entry{large[0], stray, large[1], large[2]}, nil},
		"another's pieces after it":   {[]entry{large[0], rival[0], rival[1], rival[2]}, []string{"xxyyz"}},
		"another's pieces for theirs": {[]entry{large[0], rival[1], rival[2]}, nil},
		"a piece is missing":          {[]entry{large[0], large[2]}, nil},
	} {
		var p pieces
		var got []string
		for _, e := range c.log {
			if command, complete := p.add(e); complete {
				got = append(got, string(command))
			}
		}
		require.Equal(t, c.want, got, name)
		require.False(t, p.unfinished(), name)
	}
}

func TestTheBoundOnBytesDropsResultsAndOnlyTheBoundOnKeysForgets(t *testing.T) {
	l := limits{keys: 5, resultBytes: 4}
	var table keyTable
	add := func(key, result string) {
		table.add(keyRecord{key: digestOf([]byte(key)), result: []byte(result)}, l)
	}
	answers := func() (all []string) {
		for key := range strings.FieldsSeq("a b c d e f") {
			record, found := table.find(digestOf([]byte(key)))
			switch a := record.answerFor(digest{}); {
			case !found:
				all = append(all, "unknown")
			case a.err != nil:
				require.ErrorIs(t, a.err, ErrResultDropped)
				all = append(all, "dropped")
			default:
				all = append(all, string(a.result))
			}
		}
		return all
	}
	add("a", "11")
	add("b", "")
	add("c", "33")
	add("d", "too large")
	require.Equal(t, []string{"11", "", "33", "dropped", "unknown", "unknown"}, answers())
	add("e", "5")
	require.Equal(t, []string{"dropped", "", "33", "dropped", "5", "unknown"}, answers())
	add("f", "66")
	want := []string{"unknown", "", "dropped", "dropped", "5", "66"}
	require.Equal(t, want, answers())

	var err error
	table, err = decodeSnapshotHead(bufio.NewReader(bytes.NewReader(encodeSnapshotHead(table.copyRecords()))), l)
	require.NoError(t, err)
	require.Equal(t, want, answers())
}

func TestAForgottenKeyMakesRoomForOtherResults(t *testing.T) {
	var table keyTable
	for i := range 10 {
		table.add(keyRecord{key: digestOf(fmt.Append(nil, i)), result: []byte("ok")}, limits{keys: 2, resultBytes: 4})
		for _, record := range table.records {
			require.False(t, record.dropped, "after %d keys", i+1)
		}
	}
}

func TestABatchFillsOneAppendAndALargeCommandGoesAlone(t *testing.T) {
	l := limits{piece: 4, batch: 2 * (entryOverhead + 4)}
	for queue, want := range map[string]int{"a": 1, "aaaa bbbb c": 2, "large a": 1, "a large b": 1} {
		var proposals []*proposal
		for command := range strings.FieldsSeq(queue) {
			proposals = append(proposals, &proposal{command: []byte(command)})
		}
		b := nextBatch(proposals, &keyTable{}, l)
		require.Len(t, b.send, want, queue)
		require.Equal(t, proposals, append(b.send, b.wait...), queue)
	}
}

func TestADuplicateOfAKeyInTheBatchWaitsAndWhatFollowsItGoes(t *testing.T) {
	key := digestOf([]byte("k"))
	first, duplicate, other := &proposal{key: &key, command: []byte("a")}, &proposal{key: &key, command: []byte("b")}, &proposal{command: []byte("c")}
	b := nextBatch([]*proposal{first, duplicate, other}, &keyTable{}, limits{piece: 4, batch: 1000})
	require.Equal(t, []*proposal{first, other}, b.send)
	require.Equal(t, []*proposal{duplicate}, b.wait)
}

func TestASnapshotsSizeIsThatOfAllItsReads(t *testing.T) {
	snapshot := &watchedReader{reader: iotest.OneByteReader(strings.NewReader("state"))}
	_, err := io.ReadAll(snapshot)
	require.NoError(t, err)
	require.EqualValues(t, len("state"), snapshot.size)
}

func TestASnapshotIsDueByItsSizeOrByTheTimeToReplay(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		backlog
		due bool
	}{
		"nothing new":                     {backlog{}, false},
		"little, beside a tiny state":     {backlog{since: work{bytes: 7 * mib, appends: 100}, snapshotSize: 10}, false},
		"enough to be worth the requests": {backlog{since: work{bytes: 8 * mib}, snapshotSize: 10}, true},
		"smaller than the snapshot":       {backlog{since: work{bytes: 99 * mib}, snapshotSize: 100 * mib}, false},
		"as large as the snapshot":        {backlog{since: work{bytes: 100 * mib}, snapshotSize: 100 * mib}, true},
		"many small appends":              {backlog{since: work{appends: 1501}}, true},
		"slow to apply":                   {backlog{since: work{applying: 4 * time.Second}}, true},
		"but quicker than a download":     {backlog{since: work{applying: 4 * time.Second}, snapshotSize: 1024 * mib}, false},
		"or than a slow restore":          {backlog{since: work{applying: 4 * time.Second}, snapshotTook: 5 * time.Second}, false},
	} {
		require.Equal(t, c.due, c.snapshotIsDue(limits{leastLog: 8 * mib}), name)
	}
}

var (
	sampleEntries = []entry{
		{flags: hasCommand | startsBatch, id: commandID{0x0102030405060708, 9}, sentAt: 1798603200000, data: []byte("a command ")},
		{flags: hasCommand | isLastPiece | hasKey | startsBatch, id: commandID{0x0102030405060708, 9}, piece: 1, sentAt: 1798603200020, key: digestOf([]byte("key")), data: []byte("in pieces")},
		{flags: startsBatch, id: commandID{Nonce: 7}, sentAt: 1798603260000, data: []byte{}},
	}
	sampleKeys = []keyRecord{
		{key: digestOf([]byte("old")), command: digestOf([]byte("tea")), dropped: true, result: []byte{}},
		{key: digestOf([]byte("key")), command: digestOf([]byte("a command in pieces")), result: []byte("its result")},
	}
)

// The files are never regenerated: a log that was stored in this format opens for ever.
func TestVersion1IsWrittenAndReadAsTheSamplesHaveIt(t *testing.T) {
	pinned := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join("..", "testdata", "replica-v1", name))
		require.NoError(t, err)
		return data
	}
	for i, e := range sampleEntries {
		encoded := pinned(fmt.Sprint("entry-", i+1))
		require.Equal(t, encoded, e.encode())
		decoded, err := decodeEntry(encoded)
		require.NoError(t, err)
		require.Equal(t, e, decoded)
	}

	require.Equal(t, pinned("snapshot"), append(encodeSnapshotHead(sampleKeys), "the machine's bytes"...))
	snapshot := bufio.NewReader(bytes.NewReader(pinned("snapshot")))
	keys, err := decodeSnapshotHead(snapshot, limitsFor(nil))
	require.NoError(t, err)
	require.Equal(t, sampleKeys, keys.records)
	rest, err := io.ReadAll(snapshot)
	require.NoError(t, err)
	require.Equal(t, "the machine's bytes", string(rest))
}

func FuzzEntryAndSnapshot(f *testing.F) {
	for _, e := range sampleEntries {
		f.Add(e.encode())
	}
	f.Add(encodeSnapshotHead(sampleKeys))
	f.Fuzz(func(t *testing.T, data []byte) {
		if e, err := decodeEntry(data); err == nil {
			require.Equal(t, data, e.encode())
		}
		if keys, err := decodeSnapshotHead(bufio.NewReader(bytes.NewReader(data)), limits{keys: 3, resultBytes: 20}); err == nil {
			require.LessOrEqual(t, len(keys.records), 3)
			require.LessOrEqual(t, keys.resultBytes, 20)
		}
	})
}

func TestTheLagIsThatOfTheSlowestEntrySinceTheLastReport(t *testing.T) {
	sent := time.UnixMilli(1_000_000)
	var l lag
	l.beginApplying(sent.UnixMilli())
	l.endApplying(sent.Add(3 * time.Second))
	l.beginApplying(0) // an entry that does not say when it was sent
	l.endApplying(sent.Add(time.Minute))
	require.Equal(t, 3*time.Second, l.take(sent.Add(time.Hour)))
	require.Zero(t, l.take(sent.Add(time.Hour)))
}
