package gcsstore

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"google.golang.org/api/option"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

func TestRangesAndChunksDoNotShareTheConnectionOfOtherRequests(t *testing.T) {
	seen := make(chan string, 3)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- fmt.Sprint(r.Method, " ", r.Proto, " ", r.Header.Get("Authorization"))
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Location", "https://127.0.0.1:1/upload?upload_id=secret") // not where the chunk may go
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Range", "bytes 1-18/20")
			w.WriteHeader(http.StatusPartialContent)
		}
		_, _ = io.WriteString(w, `{"generation":"1"}`)
	}))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	defer server.Close()

	token := option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "token"}))
	b := &bucket{newConnection("b", server.URL+"/storage/v1/", []option.ClientOption{token})}
	defer b.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	for _, transport := range []*http.Transport{b.transport.shared, b.transport.bulk} {
		if transport.TLSClientConfig == nil {
			transport.TLSClientConfig = &tls.Config{}
		}
		transport.TLSClientConfig.RootCAs = roots
	}

	upload, err := b.BeginUpload(t.Context(), "f", driver.UploadOptions{Size: 1, PartSize: b.PartUnit()})
	require.NoError(t, err)
	_, err = upload.Complete(t.Context(), io.NewSectionReader(strings.NewReader("x"), 0, 1))
	require.NoError(t, err)
	body, _, err := b.ReadRange(t.Context(), "f", 1, 18)
	require.NoError(t, err)
	require.NoError(t, body.Close())
	require.Equal(t, []string{"POST HTTP/2.0 Bearer token", "PUT HTTP/1.1 ", "GET HTTP/1.1 Bearer token"}, []string{<-seen, <-seen, <-seen})
}
