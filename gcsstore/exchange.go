package gcsstore

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

var errSecondRequest = errors.New("the connection broke")

// exchange is what the SDK does not show of one call's request and reply.
type exchange struct {
	peek   bool // keep the start of the body
	stored bool // ask for the stored bytes, even if they are gzip
	bulk   bool // use a connection that no other request shares

	awaitingToken atomic.Bool // the request is certain not to have been sent yet

	mu     sync.Mutex
	sent   bool
	status int
	header http.Header
	start  []byte
}

type exchangeKey struct{}

func (x *exchange) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, exchangeKey{}, x)
}

// reply returns the answer's status and header, or 0 if there was none.
func (x *exchange) reply() (int, http.Header) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.status, x.header
}

// watcher fills in a call's exchange, and holds the SDK to one request a call:
// even with retries off it reopens a broken download, and walks on past an empty
// page, without limit.
type watcher struct{ next http.RoundTripper }

func (w watcher) RoundTrip(r *http.Request) (*http.Response, error) {
	x, ok := r.Context().Value(exchangeKey{}).(*exchange)
	if !ok {
		return w.next.RoundTrip(r)
	}
	x.mu.Lock()
	again := x.sent
	x.sent = true
	x.mu.Unlock()
	if again {
		return nil, errSecondRequest
	}

	send := w.next.RoundTrip
	if x.stored {
		send = func(r *http.Request) (*http.Response, error) { return fetchStored(w.next, r) }
	}
	reply, err := send(r)
	if err != nil {
		return nil, err
	}
	var start []byte
	if x.peek {
		buffered := bufio.NewReaderSize(reply.Body, 128)
		start, _ = buffered.Peek(128) // a failure shows again when the SDK reads
		start = append([]byte(nil), start...)
		reply.Body = body{buffered, reply.Body}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.status = reply.StatusCode
	x.header = reply.Header
	x.start = start
	return reply, nil
}

type body struct {
	io.Reader
	io.Closer
}

// fetchStored keeps GCS and net/http from unpacking an object that was stored as
// gzip. The SDK's own switch for that does not work with JSON reads.
func fetchStored(next http.RoundTripper, r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Accept-Encoding", "gzip")
	reply, err := next.RoundTrip(r)
	if err != nil || reply.Header.Get("Content-Encoding") != "gzip" || reply.Header.Get("X-Goog-Stored-Content-Encoding") == "gzip" {
		return reply, err
	}
	unpacked, err := gzip.NewReader(reply.Body) // it was packed only for the journey
	if err != nil {
		_ = reply.Body.Close()
		return nil, err
	}
	reply.Body = body{unpacked, reply.Body}
	reply.ContentLength = -1
	reply.Uncompressed = true
	return reply, nil
}
