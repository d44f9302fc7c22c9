package replica

import (
	"bufio"
	"encoding/binary"
	"io"
)

// A snapshot is the beginning, the number of keys, a record for each, and then the machine's own
// bytes to the end.

// storedKey is the fixed part of a key's record, which its result follows.
type storedKey struct {
	Key, Command digest
	Dropped      bool
	ResultSize   uint32
}

// encodeSnapshotHead returns all of a snapshot that comes before the machine's bytes.
func encodeSnapshotHead(records []keyRecord) []byte {
	head := binary.BigEndian.AppendUint32(beginning(), uint32(len(records)))
	for _, r := range records {
		stored := storedKey{Key: r.key, Command: r.command, Dropped: r.dropped, ResultSize: uint32(len(r.result))}
		head, _ = binary.Append(head, binary.BigEndian, stored) // a fixed size cannot fail
		head = append(head, r.result...)
	}
	return head
}

// decodeSnapshotHead reads up to the machine's bytes. If the stream itself has failed, the
// caller must not believe errForeign.
func decodeSnapshotHead(snapshot *bufio.Reader, l limits) (keyTable, error) {
	start := make([]byte, len(beginning()))
	if _, err := io.ReadFull(snapshot, start); err != nil {
		return keyTable{}, errForeign
	}
	if _, err := cutBeginning(start); err != nil {
		return keyTable{}, err
	}
	var count uint32
	if binary.Read(snapshot, binary.BigEndian, &count) != nil {
		return keyTable{}, errForeign
	}
	var keys keyTable
	for range count {
		var stored storedKey
		if binary.Read(snapshot, binary.BigEndian, &stored) != nil || int64(stored.ResultSize) > int64(l.resultBytes) {
			return keyTable{}, errForeign
		}
		record := keyRecord{key: stored.Key, command: stored.Command, dropped: stored.Dropped, result: make([]byte, stored.ResultSize)}
		if _, err := io.ReadFull(snapshot, record.result); err != nil {
			return keyTable{}, errForeign
		}
		keys.add(record, l)
	}
	return keys, nil
}
