// Package gcsstore opens a datastore on Google Cloud Storage.
//
// # Credentials and refusals
//
//   - A request for a token that hangs is given up after 4 s. It is tried again, as after 429 or
//     5xx. If the token service cannot reach your identity provider, that is treated as an
//     outage.
//   - Credentials are renewed nearly 4 minutes before their expiry. If that fails, the old ones
//     are used meanwhile.
//   - If Google refuses the key, that call fails, and the next reads the key's file again. Google
//     also refuses a key's token if the host's clock is wrong, and the error says so.
//   - X.509 federation works with a named or the default certificate configuration. Its requests
//     for a token use the library's own client, whose limit is 30 s.
//   - Throttling is retried, also as a 403 with rateLimitExceeded, and so is a body that was
//     damaged on its way. A 412 with orgPolicyConstraintFailed is a policy's refusal, and no
//     conflict.
//
// # Large objects
//
// An object of over 16 MiB is a resumable upload, in chunks of 8 MiB, or larger from 78 GiB, and
// one at a time. The condition goes with the first request, and GCS checks only the CRC32C of the
// whole object. The session's address is a credential, so it is kept in memory only. Ranges and
// chunks use HTTP/1.1, so that each has its own connection.
package gcsstore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/api/option"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// Config says where a datastore is. Only Bucket is required.
type Config struct {
	// Bucket is the bucket's name, as "acme" or "gs://acme".
	Bucket string
	// Prefix is the datastore's place in the bucket. Slashes around it are trimmed.
	Prefix string
	// Endpoint is the URL of an emulator or a private endpoint, with its scheme.
	// It defaults to STORAGE_EMULATOR_HOST, and then to Google's. One that starts
	// with http:// is sent no credentials.
	Endpoint string
	// ClientOptions go to the SDK: other credentials, or an HTTP client.
	ClientOptions []option.ClientOption
	// Options tune retries and logging.
	Options controlplane.Options
}

// Open returns the datastore that c describes, or an error that names the bad
// setting. It makes no request: Application Default Credentials are looked up at
// the first call. The datastore's type is "gcs", and it declares DatastoreWideLease.
func Open(_ context.Context, c Config) (*controlplane.Datastore, error) {
	name, err := cloud.BucketName(c.Bucket, "gs", "gcs")
	if err != nil {
		return nil, fmt.Errorf("open a GCS datastore: %w", err)
	}
	endpoint, err := cloud.Endpoint(orEmulator(c.Endpoint))
	if err != nil {
		return nil, fmt.Errorf("open a GCS datastore: %w", err)
	}
	if endpoint != "" {
		endpoint = strings.TrimSuffix(endpoint, "/storage/v1") + "/storage/v1/"
	}
	b := &bucket{connection: newConnection(name, endpoint, slices.Clone(c.ClientOptions))}
	return controlplane.New(b, controlplane.Config{
		Type:         "gcs",
		BucketURL:    "gs://" + name,
		Prefix:       c.Prefix,
		Capabilities: capability.Set{DatastoreWideLease: true},
		Options:      c.Options,
	})
}
