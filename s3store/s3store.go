// Package s3store opens a datastore on Amazon S3, or on a service that speaks
// its API and honours conditional writes. The command's doctor tells whether one does.
//
// # Credentials and connections
//
//   - A request for a token that hangs is given up after 4 s. It is tried again, as after 429 or
//     5xx. A credential_process is left to finish.
//   - IDPCommunicationError or InvalidIdentityToken from STS means that it cannot reach your
//     identity provider, and is treated as an outage.
//   - Credentials are renewed 2 minutes before their expiry. If that fails, the old ones are used
//     meanwhile.
//   - If S3 calls them expired or unknown, the environment, the shared files or the role is read
//     again, at most once a second, and the request is repeated if they have changed.
//   - If the host's clock is wrong, signatures are dated by the service's.
//
// # Other services
//
// The driver learns a service's demands from its first refusal, which costs one request for each
// handle.
//
//   - ETags are sent bare, and quoted once a service has refused that with 400.
//   - Writes carry Content-MD5, and never the SDK's CRC32 trailer. They carry SHA-256 instead on
//     a directory bucket, under GODEBUG=fips140=only, and once a service has refused the MD5 with
//     501.
//   - Accept-Encoding is not signed, since proxies rewrite it.
//   - Nothing is ever copied on the server, since several services ignore the conditions on a
//     copy.
//   - Throttling is retried, also as a 400 with ThrottlingException, and so is a body that was
//     damaged on its way, as with BadDigest or IncompleteBody. The answer to a HEAD has no code,
//     so a 400 is final there.
//
// # Large objects
//
// An object of over 16 MiB is a multipart upload, in equal parts of 10 MiB, or larger from 98
// GiB, and up to 32 at once. Each part carries a CRC32C if the service confirms that it takes
// one, and otherwise the checksum of any write. The condition goes with the completion, and after
// a 409 the upload starts again, three times in all. Such an object has no Age, since S3 dates it
// from the start of its upload.
package s3store

import (
	"cmp"
	"context"
	"crypto/fips140"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// Config says where a datastore is. Only Bucket is required.
type Config struct {
	// Bucket is the bucket's name, as "acme" or "s3://acme".
	Bucket string
	// Prefix is the datastore's place in the bucket. Slashes around it are trimmed.
	Prefix string
	// Region is the bucket's region. Without it, the first request goes to that of the
	// AWS configuration, or to us-east-1, and follows the service's answer from there.
	Region string
	// Endpoint is the URL of an S3-compatible service, with its scheme.
	Endpoint string
	// ForcePathStyle puts the bucket in the path and not in the host name, as
	// most self-hosted services need. An endpoint from AWS_ENDPOINT_URL does not imply it.
	ForcePathStyle bool
	// Client, if set, supplies the credentials, transport and middleware, in
	// place of the three fields above. A copy is used, with retries turned off.
	// Turn on HTTP/2 pings in its transport, so that a dead connection is noticed, and set a
	// time limit on its requests for credentials.
	Client *s3.Client
	// ServerSideEncryption is sent with every write, for buckets whose policy
	// demands it: "AES256", "aws:kms" or "aws:kms:dsse".
	ServerSideEncryption string
	// KMSKeyID is the key to encrypt with. It implies "aws:kms".
	KMSKeyID string
	// Options tune retries and logging.
	Options controlplane.Options
}

// Open returns the datastore that c describes, or an error that names the bad
// setting. It makes no request: credentials come from the SDK's default chain at
// the first call. The datastore's type is "s3", and it declares DatastoreWideLease.
func Open(ctx context.Context, c Config) (*controlplane.Datastore, error) {
	b, err := newBucket(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("open an S3 datastore: %w", err)
	}
	return controlplane.New(b, controlplane.Config{
		Type:         "s3",
		BucketURL:    "s3://" + b.name,
		Prefix:       c.Prefix,
		Capabilities: capability.Set{DatastoreWideLease: true},
		Options:      c.Options,
	})
}

func newBucket(ctx context.Context, c Config) (*bucket, error) {
	name, err := cloud.BucketName(c.Bucket, "s3")
	if err != nil {
		return nil, err
	}
	b := &bucket{name: name, log: cmp.Or(c.Options.Logger, slog.New(slog.DiscardHandler))}
	if b.encryption, b.kmsKey, err = encryption(c); err != nil {
		return nil, err
	}
	switch {
	case c.Client == nil:
		err = b.connectByDefault(ctx, c)
	case c.Region != "" || c.Endpoint != "" || c.ForcePathStyle:
		err = errors.New("give either Client, or Region, Endpoint and ForcePathStyle")
	default:
		b.connect(c.Client.Options(), nil)
	}
	if err != nil {
		return nil, err
	}
	b.dialect.Store(&dialect{sha256: isDirectoryBucket(name) || fips140.Enforced()})
	for _, mistake := range b.Mistakes() {
		b.log.WarnContext(ctx, mistake.What, "fix", mistake.Fix)
	}
	return b, nil
}

func encryption(c Config) (kind types.ServerSideEncryption, kmsKey *string, err error) {
	kind = types.ServerSideEncryption(strings.TrimSpace(c.ServerSideEncryption))
	if key := strings.TrimSpace(c.KMSKeyID); key != "" {
		kind = cmp.Or(kind, types.ServerSideEncryptionAwsKms)
		kmsKey = &key
	}
	switch kind {
	case "", types.ServerSideEncryptionAwsKms, types.ServerSideEncryptionAwsKmsDsse:
	case types.ServerSideEncryptionAes256:
		if kmsKey != nil {
			err = errors.New(`a KMS key needs the encryption "aws:kms", not "AES256"`)
		}
	default:
		err = fmt.Errorf(`the server-side encryption %q is not "AES256", "aws:kms" or "aws:kms:dsse"`, kind)
	}
	return kind, kmsKey, err
}
