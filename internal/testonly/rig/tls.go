package rig

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// TLSServer speaks HTTP/2 over TLS on loopback, until the test ends.
type TLSServer struct {
	*httptest.Server
	// Certificates is the path of a file that makes a client trust it.
	Certificates string

	accepted, silenced atomic.Int64 // connections are numbered from 1
}

// ServeTLS starts a server for a handler.
func ServeTLS(t testing.TB, handler http.Handler) *TLSServer {
	t.Helper()
	s := &TLSServer{Server: httptest.NewUnstartedServer(handler), Certificates: filepath.Join(t.TempDir(), "ca.pem")}
	s.Listener, s.EnableHTTP2, s.Config.ErrorLog = numbering{s.Listener, s}, true, log.New(io.Discard, "", 0)
	s.TLS = &tls.Config{ClientAuth: tls.RequestClientCert} // so that a handler sees one, if the client has any
	s.StartTLS()
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	require.NoError(t, os.WriteFile(s.Certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}), 0o600))
	return s
}

// OverTLS starts a server in front of a plain endpoint.
func OverTLS(t testing.TB, endpoint string) *TLSServer {
	t.Helper()
	upstream, err := url.Parse(endpoint)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(upstream)
	forward.Transport, forward.ErrorLog = &http.Transport{DisableKeepAlives: true}, log.New(io.Discard, "", 0)
	return ServeTLS(t, forward)
}

// Trust returns the settings that make a child process trust the server.
func (s *TLSServer) Trust() []string {
	return []string{"AWS_CA_BUNDLE=" + s.Certificates, "SSL_CERT_FILE=" + s.Certificates}
}

// Silence makes each open connection swallow all that is sent either way, and stay open, as
// when a NAT forgets it. New connections work.
func (s *TLSServer) Silence() { s.silenced.Store(s.accepted.Load()) }

type numbering struct {
	net.Listener
	server *TLSServer
}

func (l numbering) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return silenceable{conn, l.server.accepted.Add(1), l.server}, nil
}

type silenceable struct {
	net.Conn
	number int64
	server *TLSServer
}

func (c silenceable) silent() bool { return c.number <= c.server.silenced.Load() }

func (c silenceable) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.silent() {
			return n, err
		}
	}
}

func (c silenceable) Write(p []byte) (int, error) {
	if c.silent() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
