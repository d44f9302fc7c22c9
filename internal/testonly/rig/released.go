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
	"github.com/bucketplane/bucketplane/internal/private"
)

// releasesVar is the folder that holds each release's command, as release-1/bucketplane and
// so on. make test sets it, and then a missing command is a failure.
const releasesVar = "BUCKETPLANE_RELEASES"

// Released returns the path of the first release's command.
func Released(t testing.TB) string {
	t.Helper()
	return programOf(t, "release-1", "bucketplane")
}

// SecondRelease returns the path of the second release's command.
func SecondRelease(t testing.TB) string {
	t.Helper()
	return programOf(t, "release-2", "bucketplane")
}

// SecondReleaseCompactor returns the path of testdata/compactor, built on the second release.
func SecondReleaseCompactor(t testing.TB) string {
	t.Helper()
	return programOf(t, "release-2", "compactor")
}

func programOf(t testing.TB, release, name string) string {
	t.Helper()
	if folder := os.Getenv(releasesVar); folder != "" {
		return filepath.Join(folder, release, name)
	}
	program := filepath.Join(Root(), ".tools", release, name)
	if _, err := os.Stat(program); errors.Is(err, os.ErrNotExist) {
		t.Skipf("the %s of %s is not built: run `make test`, which builds it, or set %s", name, release, releasesVar)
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
			Base64   []byte // in place of Data, if the bytes are not text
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
	bucket, prefix := private.Of(s.direct).Driver()
	for key, object := range sample.Objects {
		_, err := bucket.Write(context.Background(), prefix+key, Body(object.Data+string(object.Base64)), driver.WriteOptions{Metadata: object.Metadata})
		require.NoError(t, err)
	}
	return s
}
