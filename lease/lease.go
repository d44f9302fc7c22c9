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
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/self"
	"github.com/bucketplane/bucketplane/internal/telemetry"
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
	// fences keep rising even if the lease's records are lost. It is called before each attempt
	// that could win the lease, and not while waiting for a holder. An error, a negative number,
	// or one that would raise the lease to within a million of the largest fence, which has 12
	// digits, fails the acquire.
	Floor func(context.Context) (int64, error)
	// OnWait is called when [Lease.Acquire] or [Lease.RunOrStandBy] starts to wait, and again
	// whenever it waits for another fence. It must return promptly.
	OnWait func(Status)
	// Logger receives grants, losses and failed renewals. If it is nil, nothing is logged.
	// It must not block, and nor must the datastore's: a renewal waits for both.
	Logger *slog.Logger
	// Name is empty for the datastore's writer lease. Any other names a lease of its own, with
	// its own fences, in 1 to 64 lower-case letters, digits and inner hyphens.
	Name string
	// Address says where this process can be reached while it holds the lease, in 1,024 bytes
	// at most. Others see it in [Status.Address].
	Address string
}

// maxText bounds the texts that go into a record.
const maxText = 1024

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

// Lease is a handle on a datastore's writer lease, or on a named one. It is safe for concurrent use,
// and runs nothing in the background unless it is held.
type Lease struct {
	store   controlplane.WritableControlPlaneStore
	options Options
	folder  layout.LeaseFolder
	title   string // for messages
	metrics telemetry.Lease
	me      self.Identity
	log     *slog.Logger
	wall    func() time.Time // the wall clock alone, with no monotonic reading

	probed atomic.Bool // the endpoint has been seen to honour create-only

	mu        sync.Mutex
	sightings map[int64]sighting
}

// New returns a handle on one of p's leases, and makes no request. It refuses a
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
	switch {
	case len(o.Holder) > maxText:
		return nil, errors.New("lease: the holder's name is over 1,024 bytes")
	case len(o.Address) > maxText:
		return nil, errors.New("lease: the address is over 1,024 bytes")
	}
	title, metrics := writerTitle, telemetry.WriterLease
	if o.Name != "" {
		if err := layout.CheckName("lease's name", o.Name); err != nil {
			return nil, err
		}
		title, metrics = fmt.Sprintf("the lease %q", o.Name), telemetry.NamedLease
	}
	metrics.Announce(context.Background())
	me := self.Identify()
	me.Holder = cmp.Or(o.Holder, me.Holder)
	return &Lease{
		store: store, options: o, folder: layout.LeaseNamed(o.Name), title: title, metrics: metrics, me: me,
		log:       cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		wall:      func() time.Time { return time.Now().Round(0) },
		sightings: map[int64]sighting{},
	}, nil
}
