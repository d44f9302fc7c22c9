package controlplane

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/quirks"
)

// Options tune a [Datastore]. The zero value is a good default.
type Options struct {
	// Logger receives a warning for each retry and for a setting that looks wrong, a
	// note of each way in which the service needs special treatment, and a debug line for a
	// request that is slow. If it is nil, nothing is logged.
	Logger *slog.Logger
	// Attempts is how often a request is sent at most; 8 by default. The pauses
	// between attempts grow from 0.1 s to 2 s, with jitter. If it is left at zero, then within a
	// sync or a large transfer the count starts again whenever another request is answered.
	Attempts int
	// AttemptTimeout is how long an attempt may go without progress; 10 s by
	// default. A slow transfer that keeps moving does not time out. An upload
	// gets that time once more for each 256 KiB, up to 4 MiB, since progress
	// inside the network's buffers cannot be seen. Completing an upload in parts gets
	// as much, and that time once more for each GiB of the object.
	AttemptTimeout time.Duration
}

// Config describes a back end to [New].
type Config struct {
	// Type names the kind of datastore, such as "s3". It is required.
	Type string
	// BucketURL identifies the bucket, such as "s3://acme". It is required. It
	// appears in errors and in a synced directory's state, so it must be stable
	// and hold no secret.
	BucketURL string
	// Prefix is the datastore's place in the bucket. Slashes around it are trimmed.
	Prefix string
	// Capabilities is the back end's declaration, which package conformance tests.
	Capabilities capability.Set
	// Options are the user's settings.
	Options Options
}

// Datastore is a prefix in a bucket. It is bound to no namespace, and is safe
// for concurrent use.
type Datastore struct {
	client   *client
	provider provider
	inDatastore
}

// New returns a datastore over a driver, and makes no request. It is for the
// authors of back ends. A bad prefix gives [ErrInvalidKey]. On success the
// datastore owns bucket, and closes it in [Datastore.Close].
func New(bucket driver.Bucket, c Config) (*Datastore, error) {
	switch {
	case bucket == nil:
		return nil, errors.New("controlplane: the driver is nil")
	case c.Type == "":
		return nil, errors.New("controlplane: Config.Type is required")
	case c.BucketURL == "":
		return nil, errors.New("controlplane: Config.BucketURL is required")
	case c.Options.Attempts < 0 || c.Options.AttemptTimeout < 0:
		return nil, errors.New("controlplane: Options.Attempts and Options.AttemptTimeout must not be negative")
	}
	prefix, err := layout.CleanPrefix(c.Prefix)
	if err != nil {
		return nil, err
	}
	cl := &connection{
		bucket:   bucket,
		url:      strings.TrimSuffix(c.BucketURL, "/") + "/",
		prefix:   prefix,
		log:      cmp.Or(c.Options.Logger, slog.New(slog.DiscardHandler)),
		attempts: cmp.Or(c.Options.Attempts, 8),
		patience: cmp.Or(c.Options.AttemptTimeout, 10*time.Second),

		attemptsAreFixed: c.Options.Attempts != 0,
		leastPart:        usualPartSize,
	}
	if mistake, found := quirks.UnexpandedVariable(cl.url + prefix); found {
		cl.log.Warn(mistake.What, "fix", mistake.Fix)
	}
	return newDatastore(&client{connection: cl}, c.Type, c.Capabilities), nil
}

func newDatastore(c *client, typeName string, declared capability.Set) *Datastore {
	d := &Datastore{client: c, provider: provider{typeName, declared, newStore(c, "")}}
	d.inDatastore = private.NewInDatastore(insides{d})
	return d
}

// Root returns the store at <prefix>/_control/.
//
// Only the records for which [IsDatastoreWide] holds are sure to stay there. Any
// other can be adopted by a namespace that was upgraded from a solo datastore.
func (d *Datastore) Root() *Store { return d.provider.root }

// Namespace returns the store at <prefix>/<name>/_control/. A name is 1 to 64
// lower-case letters, digits and inner hyphens; any other, the empty one
// included, gives [ErrInvalidKey].
func (d *Datastore) Namespace(name string) (*Store, error) {
	if err := layout.CheckNamespace(name); err != nil {
		return nil, err
	}
	return newStore(d.client, name), nil
}

// Objects returns everything else under the prefix, for sync services.
func (d *Datastore) Objects() *Objects { return &Objects{d.client} }

// Provider returns [Datastore.Root] with the back end's declaration. That
// declaration covers package cachesync. A provider with a sync service of its own
// must earn and make its own.
func (d *Datastore) Provider() Provider { return d.provider }

// Location identifies the bucket and prefix, such as "s3://acme/prod". It leaves
// out the endpoint, and holds no secret.
func (d *Datastore) Location() string {
	return strings.TrimSuffix(d.client.url+d.client.prefix, "/")
}

// Close releases connections. Later calls on the datastore's stores and objects
// give fs.ErrClosed. Closing again does nothing.
func (d *Datastore) Close() error {
	if d.client.closed.Swap(true) {
		return nil
	}
	return d.client.bucket.Close()
}
