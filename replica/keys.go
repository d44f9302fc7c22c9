package replica

import (
	"bytes"
	"crypto/sha256"
	"slices"
)

// digest stands for a key or a command of any length. It is the first half of a SHA-256.
type digest [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:len(digest{})])
}

// keyRecord is what is remembered of a command that was applied under a key.
type keyRecord struct {
	key, command digest
	dropped      bool   // its result is no longer kept
	result       []byte // never changed, so a snapshot may share it
}

// answerFor returns what a later command under the same key is told.
func (r keyRecord) answerFor(command digest) answer {
	switch {
	case command != r.command:
		return answer{err: ErrKeyReused}
	case r.dropped:
		return answer{err: ErrResultDropped}
	}
	return answer{result: bytes.Clone(r.result)}
}

// keyTable remembers the latest keys. It is part of the replicated state, so it depends on the
// log alone. The zero value is empty.
type keyTable struct {
	records     []keyRecord      // the oldest first
	forgotten   int64            // how many records have left the front
	positions   map[digest]int64 // of each key's record, counting the forgotten ones
	undropped   int64            // the position below which no record has a result to drop
	resultBytes int
}

func (t *keyTable) find(key digest) (keyRecord, bool) {
	position, found := t.positions[key]
	if !found {
		return keyRecord{}, false
	}
	return t.records[position-t.forgotten], true
}

// add remembers a record. The bound on keys forgets the oldest. The bound on bytes only drops
// results, since a key that was forgotten early would be applied twice.
func (t *keyTable) add(r keyRecord, l limits) {
	if t.positions == nil {
		t.positions = map[digest]int64{}
	}
	if len(r.result) > l.resultBytes {
		r.dropResult() // rather than every other
	}
	t.positions[r.key] = t.forgotten + int64(len(t.records))
	t.records = append(t.records, r)
	t.resultBytes += len(r.result)

	if len(t.records) > l.keys {
		oldest := &t.records[0]
		t.resultBytes -= oldest.dropResult()
		if t.positions[oldest.key] == t.forgotten {
			delete(t.positions, oldest.key)
		}
		t.records = t.records[1:]
		t.forgotten++
	}
	t.undropped = max(t.undropped, t.forgotten)
	for t.resultBytes > l.resultBytes {
		t.resultBytes -= t.records[t.undropped-t.forgotten].dropResult()
		t.undropped++
	}
}

// dropResult returns how many bytes that frees. An empty result costs nothing, so it stays.
func (r *keyRecord) dropResult() int {
	freed := len(r.result)
	if freed > 0 {
		r.dropped = true
		r.result = nil
	}
	return freed
}

// copyRecords returns the records as they are now, for a snapshot.
func (t *keyTable) copyRecords() []keyRecord { return slices.Clone(t.records) }
