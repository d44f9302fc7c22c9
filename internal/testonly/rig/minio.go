package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"
)

// MinIO is a real S3 server on loopback, which takes the credentials that [Isolate] sets.
type MinIO struct {
	*Server
	Endpoint string
	client   *s3.Client
}

// StartMinIO runs a server with no bucket, and waits until it answers. Its data goes in a new
// folder under parent, or with "" under the system's temporary folder.
func StartMinIO(t testing.TB, program, parent string) *MinIO {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "bucketplane-minio-")
	require.NoError(t, err)
	address, user := fmt.Sprint("127.0.0.1:", FreePort()), os.Getenv("AWS_ACCESS_KEY_ID")
	m := &MinIO{Endpoint: "http://" + address}
	m.Server = Launch(t, dir, program, []string{"server", "--quiet", "--address", address, filepath.Join(dir, "data")},
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_ROOT_USER="+user, "MINIO_ROOT_PASSWORD="+Secret)
	m.client = s3.New(s3.Options{Region: "us-east-1", BaseEndpoint: &m.Endpoint, UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(user, Secret, "")})
	m.Await(t, func(ctx context.Context) error {
		_, err := m.client.ListBuckets(ctx, &s3.ListBucketsInput{})
		return err
	})
	return m
}

// NewSite returns a fresh bucket, which is removed with its objects when the test ends.
func (m *MinIO) NewSite(t testing.TB) *Site {
	t.Helper()
	s := &Site{Kind: S3, Bucket: newSiteName(), Prefix: "prod", Endpoint: m.Endpoint}
	_, err := m.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &s.Bucket})
	require.NoError(t, err)
	t.Cleanup(func() {
		// This only frees the disk early: the server's folder goes when it stops.
		_, _ = m.client.DeleteBucket(context.Background(), &s3.DeleteBucketInput{Bucket: &s.Bucket},
			s3.WithAPIOptions(smithyhttp.SetHeaderValue("X-Minio-Force-Delete", "true")))
	})
	s.direct = s.Open(t)
	return s
}
