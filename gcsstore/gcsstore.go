// Package gcsstore opens a datastore on Google Cloud Storage.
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
