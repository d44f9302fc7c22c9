package commitlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
)

const logName = "simulated"

// truth is the log as it really is: the first record ever created under each slot's name.
type truth struct {
	*storm.Storm
	keys keys

	mu      sync.Mutex
	slots   int64
	entries []Entry
	now     Status
	strays  []int64  // the last index before each slot that was created a second time
	refused []string // the entries whose append failed for certain
}

func newTruth(s *storm.Storm, blockSize int64) *truth {
	t := &truth{Storm: s, keys: keysOf(logName)}
	t.keys.BlockSize = blockSize
	return t
}

// stateThrough is too large for a mark if the index is odd.
func stateThrough(index int64) []byte {
	return bytes.Repeat(fmt.Append(nil, "the state through ", index), int(1+index%2))
}

func (t *truth) status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.now
}

// witness sees each of the log's writes as it lands.
func (t *truth) witness(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := send(ctx); err != nil {
		return err
	}
	key := strings.TrimPrefix(r.Key, "_control/")
	if m, ok := t.keys.parseMark(key); ok {
		t.now.SnapshotIndex = max(t.now.SnapshotIndex, m.Through)
	}
	number := t.keys.ParseSlot(key)
	if number == 0 {
		return nil
	}
	data, err := t.Bucket.Root().Get(context.Background(), key)
	assert.NoError(t, err)
	s, err := decodeSlot(data, number)
	switch {
	case err != nil || number > t.slots+1:
		t.Violate("bucket", fmt.Sprintf("slot %d was created out of turn, or is unreadable: %v", number, err))
	case number <= t.slots:
		t.Note("bucket", "stray slot", key)
		t.strays = append(t.strays, s.first()-1)
	case s.Fence < t.now.Fence:
		t.Violate("bucket", fmt.Sprintf("the fence went down, from %d to %d", t.now.Fence, s.Fence))
	default:
		if number%t.keys.BlockSize == 0 {
			t.Note("bucket", "block crossed", key)
		}
		if s.Count > 3 {
			t.Note("bucket", "batch of several appends", key)
		}
		for _, data := range s.entries {
			t.entries = append(t.entries, Entry{Index: int64(len(t.entries)) + 1, Fence: s.Fence, Data: data})
		}
		t.slots, t.now.Fence, t.now.Last = number, s.Fence, int64(len(t.entries))
	}
	return nil
}

func (t *truth) holds(e Entry) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.Index < 1 || e.Index > int64(len(t.entries)) {
		return false
	}
	actual := t.entries[e.Index-1]
	return actual.Fence == e.Fence && string(actual.Data) == string(e.Data)
}

// checkFailure holds that nothing in the simulation damages the log.
func (t *truth) checkFailure(who string, err error) {
	switch {
	case errors.Is(err, ErrCorrupt):
		t.Violate(who, "a sound log was called corrupt: "+err.Error())
	case errors.Is(err, ErrFenced):
		t.Note(who, "fenced", "")
	}
}

func (t *truth) checkAppend(who string, fence int64, entries [][]byte, last int64, err error) {
	t.checkFailure(who, err)
	switch {
	case errors.Is(err, controlplane.ErrOutcomeUnknown):
		t.Note(who, "unknown outcome", string(entries[0]))
	case err != nil:
		t.Note(who, "certain failure", string(entries[0])+": "+err.Error())
		t.mu.Lock()
		defer t.mu.Unlock()
		t.refused = append(t.refused, string(entries[0]))
	default:
		t.Note(who, "acknowledged", fmt.Sprintf("%s, through %d", entries[0], last))
		for i, data := range entries {
			if index := last - int64(len(entries)-1-i); !t.holds(Entry{index, fence, data}) {
				t.Violate(who, fmt.Sprintf("%s was acknowledged as entry %d, and is not that", data, index))
			}
		}
	}
}

func (t *truth) checkCertainFailures() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if slices.Contains(t.refused, string(e.Data)) {
			t.Violate("end", fmt.Sprintf("%s failed for certain, and is committed", e.Data))
		}
	}
}

func (t *truth) beforeStrays() []int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.strays)
}

// checkSequence reads to the end, and returns the last index and the failure, if there is one.
func (t *truth) checkSequence(who, event string, entries iter.Seq2[Entry, error], after int64) (int64, error) {
	for e, err := range entries {
		t.checkFailure(who, err)
		if errors.Is(err, ErrCompacted) {
			if t.Note(who, "reader left behind", ""); after >= t.status().SnapshotIndex {
				t.Violate(who, fmt.Sprintf("entry %d was called compacted, and is in no snapshot", after+1))
			}
		}
		if err != nil {
			return after, err
		}
		if t.Note(who, event, fmt.Sprint(e.Index)); e.Index != after+1 || !t.holds(e) {
			t.Violate(who, fmt.Sprintf("after entry %d a reader was given %q as entry %d, which is not the next", after, e.Data, e.Index))
		}
		after = e.Index
	}
	return after, nil
}

// checkEntries holds that a read is true and complete, and returns its last index.
func (t *truth) checkEntries(who, event string, read func(context.Context, int64) iter.Seq2[Entry, error], after int64) (int64, error) {
	committed := t.status().Last
	last, err := t.checkSequence(who, event, read(t.Context(), after), after)
	if err == nil && last < committed {
		t.Violate(who, fmt.Sprintf("a reader stopped at entry %d, and %d were committed", last, committed))
	}
	return last, err
}

// checkConfirm holds that a writer which is confirmed knows of all that was committed before.
func (t *truth) checkConfirm(who string, w *Writer) {
	before := t.status()
	err := w.Confirm(t.Context())
	if t.checkFailure(who, err); err != nil {
		return
	}
	t.Note(who, "confirmed", "")
	w.mu.Lock()
	fence := w.last.Fence
	w.mu.Unlock()
	if last := w.Last(); last < before.Last || fence < before.Fence {
		t.Violate(who, fmt.Sprintf("a writer of fence %d was confirmed at entry %d, and the log had been at %+v", fence, last, before))
	}
}

// checkSnapshot returns the snapshot's index, or 0.
func (t *truth) checkSnapshot(who string, log *Log) (int64, error) {
	marked := t.status().SnapshotIndex
	index, stream, err := log.OpenSnapshot(t.Context())
	var state []byte
	if err == nil {
		defer stream.Close()
		state, err = io.ReadAll(stream)
	}
	t.checkFailure(who, err)
	switch {
	case errors.Is(err, ErrCompacted) && t.status().SnapshotIndex <= index:
		t.Violate(who, fmt.Sprintf("the newest snapshot, through %d, was called replaced", index))
	case err != nil:
		return 0, err
	case index < marked || (index > 0 && !bytes.Equal(state, stateThrough(index))):
		t.Violate(who, fmt.Sprintf("the snapshot was %q, and one through %d had been stored", state, marked))
	case len(state) > log.sizes.WholeSnapshot:
		t.Note(who, "snapshot in parts read", "")
	}
	return index, err
}

// checkKeptSnapshots holds that the two newest snapshots have all their parts.
func (t *truth) checkKeptSnapshots(log *Log) {
	listed, err := log.listMarks(t.Context())
	assert.NoError(t, err)
	for _, m := range listed[max(len(listed)-2, 0):] {
		record, err := log.store.Get(t.Context(), t.keys.mark(m))
		assert.NoError(t, err)
		stored, err := decodeMark(record, m)
		assert.NoError(t, err)
		for number := range stored.checksums {
			if _, err := log.store.Get(t.Context(), t.keys.part(m.Through, stored.nonce, number)); err != nil {
				t.Violate("end", fmt.Sprintf("the snapshot through %d is kept, and lacks a part", m.Through))
			}
		}
	}
}

func (t *truth) checkStatus(who string, before, got Status, err error) {
	t.checkFailure(who, err)
	after := t.status()
	if err == nil && (got.Last < before.Last || got.Fence < before.Fence || got.Last > after.Last || got.Fence > after.Fence) {
		t.Violate(who, fmt.Sprintf("the status was %+v, which is not between %+v and %+v", got, before, after))
	}
}
