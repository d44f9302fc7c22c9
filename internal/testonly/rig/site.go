package rig

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/localstore"
)

// Kind is a back end.
type Kind string

// The kinds of site.
const (
	S3        Kind = "ministack"
	GCS       Kind = "fake-gcs-server"
	Directory Kind = "directory"
	Memory    Kind = "memory"
	Own       Kind = "own-bucket"
)

// Site is an empty datastore that lasts for one test.
type Site struct {
	Kind Kind
	// Bucket, Prefix and Endpoint are set on the emulators.
	Bucket, Prefix, Endpoint string

	url    string // of a directory, or of the user's own bucket
	direct *controlplane.Datastore
}

// New returns a fresh site.
func New(t testing.TB, kind Kind) *Site {
	t.Helper()
	name := newSiteName()
	s := &Site{Kind: kind}
	switch kind {
	case S3:
		s.Bucket, s.Prefix, s.Endpoint = name, "prod", ministack.url(t)
		require.NoError(t, send(http.MethodPut, s.Endpoint+"/"+name))
	case GCS:
		s.Bucket, s.Prefix, s.Endpoint = name, "prod", startGCS(t, name)
	case Directory:
		s.url = t.TempDir()
	case Memory:
		s.direct = localstore.OpenMemory()
		return s
	case Own:
		place, query, _ := strings.Cut(os.Getenv(ownVar), "?")
		s.url = strings.TrimSuffix(strings.TrimRight(place, "/")+"/bucketplane-"+name+"?"+query, "?")
	}
	s.direct = s.Open(t)
	if kind == Own {
		t.Cleanup(func() {
			for _, key := range s.Keys(t) {
				s.Remove(t, key)
			}
		})
	}
	return s
}

func newSiteName() string { return "test-" + strings.ToLower(rand.Text()[:12]) }

// URL returns the site's address, for anystore or the command. Memory has none.
func (s *Site) URL() string {
	switch s.Kind {
	case S3:
		return "s3://" + s.Bucket + "/" + s.Prefix + "?endpoint=" + s.Endpoint
	case GCS:
		return "gs://" + s.Bucket + "/" + s.Prefix + "?endpoint=" + s.Endpoint
	}
	return s.url
}

// Open returns a new handle, which is closed when the test ends.
func (s *Site) Open(t testing.TB) *controlplane.Datastore {
	t.Helper()
	return s.OpenWith(t, controlplane.Options{})
}

// OpenWith is [Site.Open] with options.
func (s *Site) OpenWith(t testing.TB, o controlplane.Options) *controlplane.Datastore {
	t.Helper()
	if s.Kind == Memory {
		return faultstore.Open(s.direct, o).Datastore
	}
	d, err := anystore.Open(context.Background(), s.URL(), o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

// Plant stores an object as another program would: under any key, relative to
// the prefix, with no metadata, and not through a proxy.
func (s *Site) Plant(t testing.TB, key, data string) {
	t.Helper()
	bucket, prefix := private.Of(s.direct).Driver()
	_, err := bucket.Write(context.Background(), prefix+key, Body(data), driver.WriteOptions{})
	require.NoError(t, err)
}

// Remove deletes what [Site.Plant] could have stored.
func (s *Site) Remove(t testing.TB, key string) {
	t.Helper()
	bucket, prefix := private.Of(s.direct).Driver()
	require.NoError(t, bucket.Delete(context.Background(), prefix+key, driver.DeleteOptions{}))
}

// Keys lists everything under the prefix, control records included.
func (s *Site) Keys(t testing.TB) (keys []string) {
	t.Helper()
	bucket, prefix := private.Of(s.direct).Driver()
	for o := (driver.ListOptions{Prefix: prefix}); ; {
		page, err := bucket.List(context.Background(), o)
		require.NoError(t, err)
		for _, object := range page.Objects {
			keys = append(keys, strings.TrimPrefix(object.Key, prefix))
		}
		if o.Token = page.Next; o.Token == "" {
			return keys
		}
	}
}

// Contents returns the bytes of each of [Site.Keys].
func (s *Site) Contents(t testing.TB) map[string]string {
	t.Helper()
	bucket, prefix := private.Of(s.direct).Driver()
	contents := map[string]string{}
	for _, key := range s.Keys(t) {
		body, _, err := bucket.Read(context.Background(), prefix+key)
		require.NoError(t, err)
		data, err := io.ReadAll(body)
		require.NoError(t, err)
		require.NoError(t, body.Close())
		contents[key] = string(data)
	}
	return contents
}

// EmptyLegacyIndex is a legacy index of no files.
const EmptyLegacyIndex = `{"version":1,"lastPulled":"2026-12-01T12:00:00.000Z","entries":{}}`

// Upgrade marks a namespace as upgraded from solo, with an empty legacy index.
func (s *Site) Upgrade(t testing.TB, namespace string) {
	t.Helper()
	s.Plant(t, namespace+"/.datastore-index.json", EmptyLegacyIndex)
}

// MoveEverything moves every root record into a namespace, the lease included,
// as an old client's migration does.
func (s *Site) MoveEverything(t testing.TB, namespace string) {
	t.Helper()
	for key, data := range s.Contents(t) {
		if strings.HasPrefix(key, "_control/") {
			s.Plant(t, namespace+"/"+key, data)
			s.Remove(t, key)
		}
	}
}

// Body returns data in the form that a write takes.
func Body(data string) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader([]byte(data)), 0, int64(len(data)))
}
