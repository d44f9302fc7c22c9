package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/telemetry"
)

// Options tune a [Log]. The zero value is a good default.
type Options struct {
	// Logger receives openings, compactions, and the end of a writer. If it is nil, nothing
	// is logged.
	Logger *slog.Logger
	// Poll is how often an idle follower looks for more; 1.5 s by default.
	Poll time.Duration
}

// Entry is one committed entry.
type Entry struct {
	// Index counts from 1, with no gaps. Fence is that of the entry's writer.
	Index, Fence int64
	// Data is what was appended. It is the reader's to keep.
	Data []byte
}

// Snapshot stands for the entries from 1 to Index.
type Snapshot struct {
	// Index is the index of the last entry that the snapshot covers, or 0 if the log has no
	// snapshot.
	Index int64
	// Data is the state that was given to [Writer.Compact].
	Data []byte
}

// Status describes a log at one moment. All is zero for a log that was never opened.
type Status struct {
	// Last is the index of the last committed entry.
	Last int64
	// Fence is the highest fence that has opened the log.
	Fence int64
	// SnapshotIndex is the Index of its [Snapshot].
	SnapshotIndex int64
}

// Log is a handle on one of a datastore's logs. It is safe for concurrent use, and runs
// nothing in the background.
type Log struct {
	store controlplane.WritableControlPlaneStore
	name  string
	keys  keys
	log   *slog.Logger
	poll  time.Duration

	probed atomic.Bool // the endpoint has been seen to honour create-only
}

// New returns a handle on p's log of that name, and makes no request. A name is 1 to 64
// lower-case letters, digits and inner hyphens; any other gives [controlplane.ErrInvalidKey].
// It refuses a provider that [controlplane.WriterLeaseStore] refuses, with the same errors.
func New(p controlplane.Provider, name string, o Options) (*Log, error) {
	store, err := controlplane.WriterLeaseStore(p)
	if err != nil {
		return nil, err
	}
	if err := layout.CheckName("log's name", name); err != nil {
		return nil, err
	}
	if o.Poll < 0 {
		return nil, errors.New("commitlog: Options.Poll must not be negative")
	}
	return &Log{
		store: store, name: name, keys: keysOf(name),
		log:  cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		poll: cmp.Or(o.Poll, 1500*time.Millisecond),
	}, nil
}

// Floor returns the log's fence, or 0 if it was never opened. Give it to the lease as
// Options.Floor, so that fences keep rising even if the lease's records are lost.
func (l *Log) Floor(ctx context.Context) (int64, error) {
	status, err := l.Inspect(ctx)
	return status.Fence, err
}

// Inspect returns the log's status, and writes nothing.
func (l *Log) Inspect(ctx context.Context) (Status, error) {
	for range mostRounds {
		last, err := l.readLast(ctx)
		if errors.Is(err, errOvertaken) {
			continue
		}
		var now marks
		if err == nil {
			now, err = l.listMarks(ctx)
		}
		if err != nil {
			return Status{}, l.describe("inspect", err)
		}
		if !now.mayHaveFreed(last.Number) && now.highest().Through < last.Next {
			return Status{Last: last.Next - 1, Fence: last.Fence, SnapshotIndex: now.highest().Through}, nil
		}
	}
	return Status{}, l.describe("inspect", errOvertaken)
}

// Snapshot returns the latest snapshot, or the zero value if there is none.
func (l *Log) Snapshot(ctx context.Context) (snapshot Snapshot, err error) {
	ctx, end := telemetry.Span(ctx, "log.snapshot")
	defer func() { end(err) }()
	for range mostRounds {
		if snapshot, err = l.readSnapshot(ctx); !errors.Is(err, errOvertaken) {
			break
		}
	}
	return snapshot, l.describe("read the snapshot of", err)
}

func (l *Log) readSnapshot(ctx context.Context) (Snapshot, error) {
	listed, err := l.listMarks(ctx)
	if err != nil || len(listed) == 0 {
		return Snapshot{}, err
	}
	m := listed.highest()
	data, err := l.store.Get(ctx, l.keys.mark(m))
	if errors.Is(err, controlplane.ErrNotFound) {
		return Snapshot{}, errOvertaken
	}
	if err == nil {
		data, err = decodeMark(data, m)
	}
	if problem, damaged := asDamage(err); damaged {
		err = failure.Permanent(fmt.Errorf("%w: the mark %s %s", ErrCorrupt, l.keys.mark(m), problem))
	}
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{Index: m.Through, Data: data}, nil
}
