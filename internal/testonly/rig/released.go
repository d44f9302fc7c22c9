package rig

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/rawdriver"
)

// releasedVar is the path of the first release's command. make test sets it, and then
// a missing command is a failure.
const releasedVar = "BUCKETPLANE_RELEASED"

// Released returns the path of the first release's command.
func Released(t testing.TB) string {
	t.Helper()
	if program := os.Getenv(releasedVar); program != "" {
		return program
	}
	program := filepath.Join(Root(), ".tools", "release-1", "bucketplane")
	if _, err := os.Stat(program); errors.Is(err, os.ErrNotExist) {
		t.Skip("the first release's command is not built: run `make test`, which builds it, or set " + releasedVar)
	}
	return program
}

// LoadBucket returns a site on ministack that holds the objects of a sample. It has the
// sample's own name, which a sync state remembers, so only one test may use it at a time.
func LoadBucket(t testing.TB, path string) *Site {
	t.Helper()
	var sample struct {
		Bucket  string
		Objects map[string]struct {
			Data     string
			Metadata map[string]string
		}
	}
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &sample))

	s := &Site{Kind: S3, Bucket: sample.Bucket, Prefix: "prod", Endpoint: ministack.url(t)}
	require.NoError(t, send(http.MethodPut, s.Endpoint+"/"+s.Bucket))
	s.direct = s.Open(t)
	for _, key := range s.Keys(t) {
		s.Remove(t, key)
	}
	bucket, prefix := rawdriver.Of(s.direct)
	for key, object := range sample.Objects {
		_, err := bucket.Write(context.Background(), prefix+key, Body(object.Data), driver.WriteOptions{Metadata: object.Metadata})
		require.NoError(t, err)
	}
	return s
}
