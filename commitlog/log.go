package commitlog

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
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

// Status describes a log at one moment. All is zero for a log that was never opened.
type Status struct {
	// Last is the index of the last committed entry.
	Last int64
	// Fence is the highest fence that has opened the log.
	Fence int64
	// SnapshotIndex is the Index of its [Snapshot].
	SnapshotIndex int64
}

// Log is a handle on one of a datastore's logs. It is safe for concurrent use, and starts no
// request between its calls.
type Log struct {
	store  controlplane.WritableControlPlaneStore
	name   string
	keys   keys
	sizes  layout.LogSizes
	logger *slog.Logger
	poll   time.Duration

	probed atomic.Bool // the endpoint has been seen to honour create-only

	// These are pointers so that a Log can be compared, as programs may rely on.
	timings  *timings
	bookmark *bookmark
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
	l := &Log{
		store:  store,
		name:   name,
		keys:   keysOf(name),
		sizes:  layout.UsualLogSizes,
		logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		poll:   cmp.Or(o.Poll, 1500*time.Millisecond),

		timings:  &timings{},
		bookmark: &bookmark{},
	}
	if test, ok := p.(layout.LogSizer); ok {
		l.sizes = test.LogSizes()
		l.keys.BlockSize = l.sizes.Block
	}
	return l, nil
}

// Floor returns the log's fence, or 0 if it was never opened. Give it to the lease as
// Options.Floor, so that fences keep rising even if the lease's records are lost. It answers
// even for a log that has lost its start.
func (l *Log) Floor(ctx context.Context) (int64, error) {
	status, err := l.inspect(ctx, ignoringStart)
	return status.Fence, err
}

// Inspect returns the log's status, and writes nothing. A log that has lost its start, or that
// an old client has moved, gives [ErrCorrupt].
func (l *Log) Inspect(ctx context.Context) (Status, error) {
	return l.inspect(ctx, requiringStart)
}

func (l *Log) inspect(ctx context.Context, check startCheck) (Status, error) {
	for range mostRounds {
		last, err := l.readLast(ctx, check)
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
