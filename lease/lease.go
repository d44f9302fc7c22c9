package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/self"
)

// Options tune a [Lease]. The zero value is a good default.
type Options struct {
	// TTL is how long others wait after this holder's last write; 30 s by default.
	// It is at most a year, and 3 s at least, since the holder renews every TTL/3 and
	// GCS allows one write a second. A holder that cannot renew stops after four
	// fifths of it.
	TTL time.Duration
	// Holder names this process to people, in 1,024 bytes at most; user@host by default.
	Holder string
	// Floor returns the highest fence that the protected resource has seen, so that
	// fences keep rising even if the lease's records are lost. It is asked before
	// each try. An error, a negative number, or one that leaves no higher fence of
	// 12 digits fails the acquire.
	Floor func(context.Context) (int64, error)
	// OnWait is called when [Lease.Acquire] starts to wait, and again whenever it
	// waits for another fence. It must return promptly.
	OnWait func(Status)
	// Logger receives grants, losses and failed renewals. If it is nil, nothing is logged.
	// It must not block, and nor must the datastore's: a renewal waits for both.
	Logger *slog.Logger
}

// AgeReader is a store that can tell how old a record is, so that a dead holder is
// taken over without first being watched for a TTL. Before an age decides a takeover,
// the lease writes a scratch record, and discounts whatever age that shows.
type AgeReader interface {
	// Read is Get with the record's Age, which must never be more than the truth.
	Read(ctx context.Context, key string) (controlplane.Record, error)
}

// OncePutter is a store that can write without retrying. A store that retries
// should be one: a heartbeat that lands twice can make a live holder look idle. A wrapper
// around a [controlplane.Store] need not be, as long as it passes the context on.
type OncePutter interface {
	// PutOnce is Put in a single attempt.
	PutOnce(ctx context.Context, key string, data []byte) error
}

// MovedLeaseFinder is a store that can find the lease records that an old client
// moved into a namespace.
type MovedLeaseFinder interface {
	// FindMovedLeases has the contract of [controlplane.Store.FindMovedLeases].
	FindMovedLeases(ctx context.Context) ([]controlplane.MovedLease, error)
}

var _ interface {
	AgeReader
	OncePutter
	MovedLeaseFinder
} = (*controlplane.Store)(nil)

// Lease is a handle on a datastore's writer lease. It is safe for concurrent use,
// and runs nothing in the background unless it is held.
type Lease struct {
	store   controlplane.WritableControlPlaneStore
	options Options
	me      self.Identity
	log     *slog.Logger
	wall    func() time.Time // the wall clock alone, with no monotonic reading

	probed atomic.Bool // the endpoint has been seen to honour create-only

	mu        sync.Mutex
	sightings map[int64]sighting
}

// New returns a handle on p's writer lease, and makes no request. It refuses a
// provider that [controlplane.WriterLeaseStore] refuses, with the same errors, and
// options that are out of range.
func New(p controlplane.Provider, o Options) (*Lease, error) {
	store, err := controlplane.WriterLeaseStore(p)
	if err != nil {
		return nil, err
	}
	o.TTL = cmp.Or(o.TTL, defaultTTL).Truncate(time.Millisecond) // as it is stored
	if o.TTL < minTTL || o.TTL > maxTTL {
		return nil, fmt.Errorf("lease: the TTL is %s, and must be at least %s and at most a year", o.TTL, minTTL)
	}
	if len(o.Holder) > 1024 {
		return nil, errors.New("lease: the holder's name is over 1,024 bytes")
	}
	me := self.Identify()
	me.Holder = cmp.Or(o.Holder, me.Holder)
	return &Lease{
		store: store, options: o, me: me,
		log:       cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		wall:      func() time.Time { return time.Now().Round(0) },
		sightings: map[int64]sighting{},
	}, nil
}

// Run acquires the lease, calls work, and releases it, even if work panics.
//
// work's context ends when ctx does or the lease is lost. The lease is renewed
// until work has returned, so that it can wind down safely. If the lease was lost,
// the error matches [ErrLost] whatever work returned. Otherwise it is that of
// [Lease.Acquire], or those of work and [Hold.Release].
func (l *Lease) Run(ctx context.Context, work func(context.Context, *Hold) error) (err error) {
	if work == nil {
		return errors.New("lease: there is no work to run")
	}
	hold, err := l.Acquire(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if failed := hold.Release(ctx); failed != nil {
			err = errors.Join(err, failed)
		}
		if cause := context.Cause(hold.ctx); errors.Is(cause, ErrLost) && !errors.Is(err, ErrLost) {
			err = errors.Join(cause, err)
		}
	}()
	working, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(hold.ctx, func() { cancel(context.Cause(hold.ctx)) })()
	return work(working, hold)
}
