//go:build bench

package bench

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const (
	largeName = "large.bin"
	largeSize = 1 << 30
	mostPeak  = 100 << 20
)

func largeContent() io.Reader { return io.LimitReader(noise(0, 0), largeSize) }

func hashOf(r io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, r)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

func benchLargeFile(t *testing.T) {
	source := filepath.Join(t.TempDir(), largeName)
	f, err := os.Create(source)
	require.NoError(t, err)
	want, err := hashOf(io.TeeReader(largeContent(), f))
	require.NoError(t, errors.Join(err, f.Close()))

	table := newTable("One file of 1 GiB, with no delay", "Work", "Time", "Peak memory", "Target", "Met")
	measure := func(name string, j job) {
		flushDisks()
		o, err := j.spawn(t.Context())
		require.NoError(t, err)
		require.Equal(t, 1, o.Items)
		table.add(name, duration(o.Elapsed), mebibytes(o.Peak), "< "+mebibytes(mostPeak), verdict(o.Peak < mostPeak))
	}
	for _, cloud := range clouds {
		s := newSink(t, cloud.kind)
		from, to := t.TempDir(), t.TempDir()
		require.NoError(t, os.Link(source, filepath.Join(from, largeName)))
		measure(cloud.name+" push", job{Task: pushing, URL: s.site.URL(), Dir: from})
		require.Equal(t, &want, s.received.Load())

		measure(cloud.name+" pull", job{Task: pulling, URL: s.site.URL(), Dir: to})
		pulled, err := os.Open(filepath.Join(to, largeName))
		require.NoError(t, err)
		got, err := hashOf(pulled)
		require.NoError(t, errors.Join(err, pulled.Close(), os.Remove(pulled.Name())))
		require.Equal(t, want, got)
	}
	table.add("The same process, doing nothing", none, mebibytes(idlePeak(t)), none, none)
	table.print()
}

// sink stands in front of an emulator. It hashes and discards an upload of the
// large file, generates a download of it, and passes everything else on.
type sink struct {
	site     rig.Site
	emulator http.Handler
	received atomic.Pointer[string] // the hash of the upload
}

func newSink(t *testing.T, kind rig.Kind) *sink {
	s := &sink{site: *rig.New(t, kind)}
	upstream, err := url.Parse(s.site.Endpoint)
	require.NoError(t, err)
	s.emulator = &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(upstream) },
		Transport: &http.Transport{DisableKeepAlives: true}, // the emulator drops idle connections during a transfer
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.site.Endpoint = server.URL
	return s
}

func (s *sink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, largeName) && !strings.HasSuffix(r.URL.Query().Get("name"), largeName) {
		s.emulator.ServeHTTP(w, r)
		return
	}
	w.Header().Set("ETag", `"1"`)
	w.Header().Set("X-Goog-Generation", "1")
	if r.Method == http.MethodGet {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", strconv.Itoa(largeSize))
		_, _ = io.Copy(w, largeContent()) // a short body fails the pull
	} else if err := s.receive(w, r); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (s *sink) receive(w http.ResponseWriter, r *http.Request) error {
	var body io.Reader = r.Body
	if s.site.Kind == rig.GCS {
		_, parameters, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
		if err != nil {
			return err
		}
		parts := multipart.NewReader(r.Body, parameters["boundary"])
		for range 2 { // the attributes, then the bytes
			if body, err = parts.NextPart(); err != nil {
				return err
			}
		}
	}
	hash, err := hashOf(body)
	if err != nil {
		return err
	}
	s.received.Store(&hash)
	if s.site.Kind == rig.GCS {
		w.Header().Set("Content-Type", "application/json")
		_, err = fmt.Fprintf(w, `{"kind":"storage#object","generation":"1","size":"%d"}`, largeSize)
	}
	return err
}
