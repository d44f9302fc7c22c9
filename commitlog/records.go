package commitlog

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// A slot or a mark is a line of JSON, a body, and the SHA-256 of those two.

const (
	// formatVersion is that of a slot, and of a mark that holds its snapshot.
	formatVersion = 1
	// partedVersion is that of a mark whose snapshot is in parts.
	partedVersion = 2

	maxBody    = layout.MaxLogBody
	lengthSize = layout.LogEntryOverhead
)

type slotKind string

const (
	kindSeal  slotKind = "seal"  // a writer's first slot
	kindBatch slotKind = "batch" // one or more entries
	kindClose slotKind = "close" // a writer's last slot
)

// header is what a slot says of itself.
type header struct {
	Kind   slotKind `json:"kind"`
	Number int64    `json:"slot"`
	Fence  int64    `json:"fence"`
	Nonce  string   `json:"nonce"` // new for each Open
	Count  int64    `json:"entries"`
	Next   int64    `json:"nextIndex"` // of the first entry after this slot
	// Previous is the checksum of the slot before, in hex.
	Previous string `json:"previous"`
	// KeptSeal is the last seal before this slot that must stay for ever, or 0.
	KeptSeal int64 `json:"keptSeal"`
	// Stays says that this slot is such a seal.
	Stays bool `json:"stays,omitempty"`
}

// first returns the index of the slot's first entry, or of the next one if it has none.
func (h header) first() int64 { return h.Next - h.Count }

type slot struct {
	header
	checksum string // in hex
	entries  [][]byte
}

// exists is false for the zero value, which stands for a slot that was not found.
func (s slot) exists() bool { return s.Number > 0 }

func (s slot) withoutEntries() slot {
	s.entries = nil
	return s
}

// beforeFirst stands for the slot before an empty log's first.
var beforeFirst = slot{header: header{Next: 1}}

// mark is a snapshot's place in the log. The zero value stands for no mark.
type mark struct {
	Slot    int64 `json:"slot"`    // which holds the entry Through
	Through int64 `json:"through"` // the last entry that the snapshot stands for
}

type versioned struct {
	Version int `json:"version"`
}

// storedSlot and storedMark are the first lines of the records.
type (
	storedSlot struct {
		versioned
		header
	}
	storedMark struct {
		versioned
		mark
		// Nonce and Size are set if the snapshot is in parts.
		Nonce string `json:"nonce,omitempty"`
		Size  int64  `json:"size,omitempty"`
	}
)

func beginRecord[H storedSlot | storedMark](line H, bodySize int) []byte {
	encoded, _ := json.Marshal(line) // strings and integers cannot fail
	return append(append(make([]byte, 0, len(encoded)+1+bodySize+sha256.Size), encoded...), '\n')
}

func finishRecord(data []byte) (record []byte, checksum string) {
	sum := sha256.Sum256(data)
	return append(data, sum[:]...), hex.EncodeToString(sum[:])
}

// damage says what is wrong with a record, as the rest of a sentence about it.
type damage string

func (d damage) Error() string { return string(d) }

// openRecord checks a record, and decodes its first line. Its error is a damage, unless the
// record's version is later than newest.
func openRecord[H storedSlot | storedMark](data []byte, newest int, line *H) (body []byte, checksum string, err error) {
	end := max(len(data)-sha256.Size, 0)
	sum := sha256.Sum256(data[:end])
	if !bytes.Equal(sum[:], data[end:]) {
		return nil, "", damage("is truncated or altered: its checksum does not match")
	}
	first, body, _ := bytes.Cut(data[:end:end], []byte("\n"))
	var v versioned
	if json.Unmarshal(first, &v) == nil && v.Version > newest {
		return nil, "", fmt.Errorf("%w: it has a record of version %d, which a newer bucketplane wrote: upgrade", controlplane.ErrUnsupported, v.Version)
	}
	if v.Version < formatVersion || json.Unmarshal(first, line) != nil {
		return nil, "", damage("has an unreadable header")
	}
	return body, hex.EncodeToString(sum[:]), nil
}

// encodeSlot returns a slot's record, and the slot without its entries.
func encodeSlot(h header, entries [][]byte) ([]byte, slot) {
	data := beginRecord(storedSlot{versioned{formatVersion}, h}, layout.SizeInLog(entries))
	for _, entry := range entries {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(entry))), entry...)
	}
	record, checksum := finishRecord(data)
	return record, slot{header: h, checksum: checksum}
}

// decodeSlot returns the slot with that number. Its entries share data's memory.
func decodeSlot(data []byte, number int64) (slot, error) {
	var line storedSlot
	body, checksum, err := openRecord(data, formatVersion, &line)
	if err != nil {
		return slot{}, err
	}
	s := slot{header: line.header, checksum: checksum}
	for len(body) >= lengthSize && int64(binary.BigEndian.Uint32(body)) <= int64(len(body)-lengthSize) {
		end := lengthSize + int(binary.BigEndian.Uint32(body))
		s.entries, body = append(s.entries, body[lengthSize:end:end]), body[end:]
	}
	switch {
	case s.Number != number:
		return slot{}, damage(fmt.Sprintf("holds a copy of slot %d", s.Number))
	case len(body) > 0 || int64(len(s.entries)) != s.Count || !s.plausible():
		return slot{}, damage("contradicts itself")
	}
	return s, nil
}

func (h header) plausible() bool {
	kindFits := h.Kind == kindSeal || h.Kind == kindClose
	if h.Count > 0 {
		kindFits = h.Kind == kindBatch
	}
	return kindFits && (!h.Stays || h.Kind == kindSeal) && grantable(h.Fence) && h.Next > h.Count && h.KeptSeal >= 0 && h.KeptSeal < h.Number
}

// storedSnapshot is what a mark's record says: the snapshot itself, or where its parts are.
type storedSnapshot struct {
	mark
	whole []byte

	nonce     string
	size      int64
	checksums []partChecksum
}

type partChecksum = [sha256.Size]byte

func (s storedSnapshot) inParts() bool { return len(s.checksums) > 0 }

func encodeMark(m mark, state []byte) []byte {
	line := storedMark{versioned: versioned{formatVersion}, mark: m}
	record, _ := finishRecord(append(beginRecord(line, len(state)), state...))
	return record
}

// encodePartedMark returns the mark of a snapshot in parts, whose body is their checksums.
func encodePartedMark(m mark, nonce string, size int64, checksums []*partChecksum) []byte {
	line := storedMark{versioned: versioned{partedVersion}, mark: m, Nonce: nonce, Size: size}
	data := beginRecord(line, len(checksums)*sha256.Size)
	for _, checksum := range checksums {
		data = append(data, checksum[:]...)
	}
	record, _ := finishRecord(data)
	return record
}

// decodeMark reads the record of that mark.
func decodeMark(data []byte, m mark) (storedSnapshot, error) {
	var line storedMark
	body, _, err := openRecord(data, partedVersion, &line)
	switch {
	case err != nil:
		return storedSnapshot{}, err
	case line.mark != m:
		return storedSnapshot{}, damage("holds a copy of another mark")
	case line.Version == formatVersion:
		return storedSnapshot{mark: m, whole: body}, nil
	case line.Nonce == "" || len(body) == 0 || len(body)%sha256.Size != 0:
		return storedSnapshot{}, damage("contradicts itself")
	}
	stored := storedSnapshot{mark: m, nonce: line.Nonce, size: line.Size}
	for checksum := range slices.Chunk(body, sha256.Size) {
		stored.checksums = append(stored.checksums, partChecksum(checksum))
	}
	return stored, nil
}

func asDamage(err error) (string, bool) {
	d, ok := errors.AsType[damage](err)
	return string(d), ok
}
