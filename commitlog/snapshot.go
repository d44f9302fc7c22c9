package commitlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Snapshot stands for the entries from 1 to Index.
type Snapshot struct {
	// Index is the index of the last entry that the snapshot covers, or 0 if the log has no
	// snapshot.
	Index int64
	// Data is the state that was given to [Writer.Compact].
	Data []byte
}

// Snapshot returns the latest snapshot, or the zero value if there is none. One that
// [Writer.CompactFrom] has stored in parts gives [controlplane.ErrTooLarge], and needs
// [Log.OpenSnapshot].
func (l *Log) Snapshot(ctx context.Context) (snapshot Snapshot, err error) {
	stored, err := l.newestSnapshot(ctx)
	if stored.inParts() {
		err = fmt.Errorf("%w: it has %d bytes, in parts: read it with OpenSnapshot", controlplane.ErrTooLarge, stored.size)
	}
	if err != nil {
		return Snapshot{}, l.describe("read the snapshot of", err)
	}
	return Snapshot{Index: stored.Through, Data: stored.whole}, nil
}

// OpenSnapshot returns the latest snapshot, of any size, as a stream, with the index of the last
// entry that it covers. If there is none, the index is 0 and the stream is empty. The caller
// closes it, and ctx must last until then. It holds about 20 MiB at most.
//
// Every byte is checked before it is given out, but a Read can fail midway: with [ErrCompacted]
// if newer snapshots have replaced this one, so open it again, and with [ErrCorrupt] for damage.
func (l *Log) OpenSnapshot(ctx context.Context) (index int64, state io.ReadCloser, err error) {
	stored, err := l.newestSnapshot(ctx)
	switch {
	case err != nil:
		return 0, nil, l.describe("read the snapshot of", err)
	case stored.inParts():
		return stored.Through, newPartReader(ctx, l, stored), nil
	}
	return stored.Through, io.NopCloser(bytes.NewReader(stored.whole)), nil
}

// newestSnapshot reads the highest mark, or returns the zero value if there is none.
func (l *Log) newestSnapshot(ctx context.Context) (stored storedSnapshot, err error) {
	ctx, end := telemetry.Span(ctx, "log.snapshot")
	defer func() { end(err) }()
	for range mostRounds {
		stored, err = l.readHighestMark(ctx)
		if !errors.Is(err, errOvertaken) {
			break
		}
	}
	return stored, err
}

func (l *Log) readHighestMark(ctx context.Context) (stored storedSnapshot, err error) {
	listed, err := l.listMarks(ctx)
	if err != nil || len(listed) == 0 {
		return storedSnapshot{}, err
	}
	m := listed.highest()
	data, err := l.store.Get(ctx, l.keys.mark(m))
	switch {
	case errors.Is(err, controlplane.ErrNotFound):
		err = errOvertaken
	case errors.Is(err, controlplane.ErrTooLarge):
		err = damage("is larger than any mark")
	case err == nil:
		stored, err = decodeMark(data, m)
	}
	if problem, damaged := asDamage(err); damaged {
		err = l.corruptSnapshot(ctx, listed, m, fmt.Sprintf("the mark %s %s", l.keys.mark(m), problem))
	}
	return stored, err
}

// corruptSnapshot reports damage to the newest snapshot, and gives the way back if there is one.
// Compaction keeps all that follows the snapshot before the newest, so readers can do without that.
func (l *Log) corruptSnapshot(ctx context.Context, listed marks, newest mark, problem string) error {
	before := listed.keepFrom()
	swept, err := l.readSwept(ctx)
	if err == nil && newest == listed.highest() && swept <= max(before.Slot, 1) {
		start := "the first entry"
		if before.Through > 0 {
			start = fmt.Sprintf("the snapshot before it, through entry %d", before.Through)
		}
		problem += fmt.Sprintf("; if the entries after index %d can all be read, keep a copy of the record %s and delete it: readers then start from %s",
			before.Through, l.keys.mark(newest), start)
	}
	return failure.Permanent(fmt.Errorf("%w: %s", ErrCorrupt, problem))
}
