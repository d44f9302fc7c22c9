//go:build servers && unix

package servers

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// The SDK frames uploads differently over TLS, and builds its client differently
// when AWS_CA_BUNDLE is set.
func TestMinistackBehindTLS(t *testing.T) {
	site := rig.New(t, rig.S3)
	upstream, err := url.Parse(site.Endpoint)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.Transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	front := httptest.NewUnstartedServer(proxy)
	front.Config.ErrorLog = log.New(io.Discard, "", 0) // one handshake is meant to fail
	front.StartTLS()
	t.Cleanup(front.Close)
	s := server{endpoint: front.URL, bucket: site.Bucket}

	t.Run("is refused until its certificate is trusted", func(t *testing.T) {
		status, _, stderr := bucketplane(t, s.url("untrusted"), "ls")
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, "certificate")
	})

	bundle := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	s.check(t)
}
