package gcsstore_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/gcsstore"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func open(t *testing.T, p *rig.Proxy, options ...option.ClientOption) *controlplane.Store {
	t.Helper()
	d, err := gcsstore.Open(t.Context(), gcsstore.Config{
		Bucket: p.Bucket, Prefix: p.Prefix, Endpoint: p.Endpoint, ClientOptions: options, Options: controlplane.Options{Attempts: 2},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d.Root()
}

func packed(t *testing.T, data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.Bytes()
}

func TestAReadGivesTheStoredBytesWhateverTheEncoding(t *testing.T) {
	plain, huge := []byte("plain text"), make([]byte, 8<<20+1)
	for name, c := range map[string]struct {
		storedAs   string
		wire, want []byte
		err        error
	}{
		"stored as gzip":            {storedAs: "gzip", wire: packed(t, plain), want: packed(t, plain)},
		"packed for the journey":    {storedAs: "identity", wire: packed(t, plain), want: plain},
		"unpacks to over the limit": {storedAs: "identity", wire: packed(t, huge), err: controlplane.ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			p := rig.New(t, rig.GCS).Proxy(t)
			p.Script(func(x *rig.Exchange) {
				assert.Equal(t, "gzip", x.Request.Header.Get("Accept-Encoding"), "or GCS unpacks the object")
				x.Send(&rig.Reply{Status: http.StatusOK, Body: c.wire, Header: http.Header{
					"X-Goog-Generation": {"1"}, "Content-Encoding": {"gzip"}, "X-Goog-Stored-Content-Encoding": {c.storedAs},
				}})
			})
			data, err := open(t, p).Get(t.Context(), "k")
			require.ErrorIs(t, err, c.err)
			require.Equal(t, c.want, data)
		})
	}
}

func TestAWriteIsChecksummedAndNeverCached(t *testing.T) {
	p := rig.New(t, rig.GCS).Proxy(t)
	var sent atomic.Value
	p.Script(func(x *rig.Exchange) { sent.Store(string(x.Body)) })
	require.NoError(t, open(t, p).Put(t.Context(), "k", []byte("123456789")))
	require.Contains(t, sent.Load(), `"crc32c":"4waSgw=="`)
	require.Contains(t, sent.Load(), `"cacheControl":"no-store"`)
}

func TestAnAnswerCutInItsFirstBytesIsRetried(t *testing.T) {
	p := rig.New(t, rig.GCS).Proxy(t)
	p.Fault(1, rig.List, "", (*rig.Exchange).Cut) // an empty listing, cut before it shows its kind
	keys, err := open(t, p).List(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, keys)
}

func TestTheEmulatorVariableAppliesOnlyWithoutAnEndpoint(t *testing.T) {
	named, given := rig.New(t, rig.GCS).Proxy(t), rig.New(t, rig.GCS).Proxy(t)
	t.Setenv("STORAGE_EMULATOR_HOST", strings.TrimPrefix(named.Endpoint, "http://"))
	require.NoError(t, open(t, given).Put(t.Context(), "k", nil))
	require.Empty(t, named.Calls())

	named.Endpoint = ""
	require.NoError(t, open(t, named).Put(t.Context(), "k", nil))
	require.Len(t, named.Calls(), 1)
}

func TestABucketMayBeGivenAsAURL(t *testing.T) {
	p := rig.New(t, rig.GCS).Proxy(t)
	p.Plant(t, "file", "v")
	for _, scheme := range []string{"gs://", "GCS://", " "} {
		d, err := gcsstore.Open(t.Context(), gcsstore.Config{Bucket: scheme + p.Bucket, Prefix: p.Prefix, Endpoint: p.Endpoint + "/storage/v1/"})
		require.NoError(t, err)
		body, _, err := d.Objects().Open(t.Context(), "file")
		require.NoError(t, err)
		data, err := io.ReadAll(body)
		require.NoError(t, err)
		require.Equal(t, "v", string(data))
		require.NoError(t, body.Close())
		require.NoError(t, d.Close())
	}
}
