package cloud

import (
	"net/http"
	"time"

	"github.com/bucketplane/bucketplane/internal/flow"
)

// IdleConnections is how many connections a driver keeps for reuse. It is above
// any default concurrency, so that waves of calls do not reconnect.
const IdleConnections = 2 * flow.MostRequests

// TokenTimeLimit bounds one request for a token. The SDKs make every call wait for the
// one in flight, so it must be given up well before a lease would be lost.
const TokenTimeLimit = 4 * time.Second

// Tune makes a transport keep its connections, and notice one that has gone silent. All of
// HTTP/2's requests share a connection, and giving one up does not close it: without the
// pings, every retry would go down the same dead line.
func Tune(t *http.Transport) {
	t.MaxIdleConns = IdleConnections
	t.MaxIdleConnsPerHost = IdleConnections
	t.HTTP2 = &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 3 * time.Second}
}

// Client returns an HTTP client that follows no redirect, since following one
// can turn a write into a read that succeeds.
func Client(transport http.RoundTripper) *http.Client {
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
