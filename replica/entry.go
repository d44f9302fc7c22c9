package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// An entry and a snapshot each begin with layout.ReplicaSignature, and then a byte with the version.
const formatVersion = 1

var errForeign = errors.New("no node wrote it")

func beginning() []byte { return append([]byte(layout.ReplicaSignature), formatVersion) }

// cutBeginning returns what follows the signature and the version.
func cutBeginning(data []byte) ([]byte, error) {
	rest, signed := bytes.CutPrefix(data, []byte(layout.ReplicaSignature))
	switch {
	case !signed || len(rest) == 0 || rest[0] < formatVersion:
		return nil, errForeign
	case rest[0] > formatVersion:
		return nil, fmt.Errorf("%w: it is of version %d, which a newer bucketplane wrote: upgrade", controlplane.ErrUnsupported, rest[0])
	}
	return rest[1:], nil
}

// commandID tells whose a command is. A fence cannot, since one fence may open the log many times.
type commandID struct {
	Nonce    uint64 // new for each Open
	Sequence uint64
}

// entryFlags say what an entry is.
type entryFlags uint8

const (
	hasCommand  entryFlags = 1 << iota // without this it is an empty entry, which only ends an unfinished command
	isLastPiece                        // so the command is applied now
	hasKey                             // the header is followed by the digest of a key
	startsBatch                        // it is the first of an append
	allFlags    = hasCommand | isLastPiece | hasKey | startsBatch
)

// entry is what a node appends: a command, a piece of one, or nothing.
type entry struct {
	flags  entryFlags
	id     commandID
	piece  uint32 // counted from 0
	sentAt int64  // by the leader's clock, in Unix milliseconds. Only a metric uses it
	key    digest
	data   []byte
}

const (
	headerSize = 1 + 8 + 8 + 4 + 8
	// entryOverhead is the most that an entry takes in a slot beside its data.
	entryOverhead = layout.LogEntryOverhead + len(layout.ReplicaSignature) + 1 + headerSize + len(digest{})
)

func (e entry) is(flag entryFlags) bool { return e.flags&flag != 0 }

func (e entry) encode() []byte {
	encoded := append(make([]byte, 0, entryOverhead+len(e.data)), beginning()...)
	encoded = append(encoded, byte(e.flags))
	encoded = binary.BigEndian.AppendUint64(encoded, e.id.Nonce)
	encoded = binary.BigEndian.AppendUint64(encoded, e.id.Sequence)
	encoded = binary.BigEndian.AppendUint32(encoded, e.piece)
	encoded = binary.BigEndian.AppendUint64(encoded, uint64(e.sentAt))
	if e.is(hasKey) {
		encoded = append(encoded, e.key[:]...)
	}
	return append(encoded, e.data...)
}

// decodeEntry fails with errForeign for a stray entry. The result shares encoded's memory.
func decodeEntry(encoded []byte) (entry, error) {
	rest, err := cutBeginning(encoded)
	if err != nil {
		return entry{}, err
	}
	if len(rest) < headerSize {
		return entry{}, errForeign
	}
	e := entry{
		flags:  entryFlags(rest[0]),
		id:     commandID{Nonce: binary.BigEndian.Uint64(rest[1:]), Sequence: binary.BigEndian.Uint64(rest[9:])},
		piece:  binary.BigEndian.Uint32(rest[17:]),
		sentAt: int64(binary.BigEndian.Uint64(rest[21:])),
		data:   rest[headerSize:],
	}
	if e.flags&^allFlags != 0 || (e.is(hasKey) && len(e.data) < len(e.key)) {
		return entry{}, errForeign
	}
	if e.is(hasKey) {
		e.data = e.data[copy(e.key[:], e.data):]
	}
	return e, nil
}
