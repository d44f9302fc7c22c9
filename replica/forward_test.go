package replica_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/replica"
)

// serve returns a host that does not run yet, behind a server whose handler says what it got.
func (w *world) serve(name string, ttl time.Duration) (*host, *httptest.Server) {
	server := httptest.NewUnstartedServer(nil)
	h := w.prepare(replica.Options{Address: server.Listener.Addr().String(), TTL: ttl})
	server.Config.Handler = h.Forward(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/crash":
			h.crashes.Add(1)
			panic(http.ErrAbortHandler)
		case "/hang":
			h.stop()
			_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the client's leaving
			<-r.Context().Done()
		}
		body, _ := io.ReadAll(r.Body) // a failure shows in the answer
		fmt.Fprintf(rw, "%s: %s %s%s %s %s", name, r.Method, r.Host, r.URL.RequestURI(), r.Header.Get("X-Forwarded-Proto"), body)
	}))
	server.Start()
	w.Cleanup(server.Close)
	return h, server
}

func (w *world) send(method, url string, headers ...string) (status int, body string) {
	request, err := http.NewRequestWithContext(w.Context(), method, url, strings.NewReader("body"))
	require.NoError(w, err)
	request.Host = "service.example"
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(w, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(w, err)
	require.Equal(w, response.StatusCode == http.StatusServiceUnavailable, response.Header.Get("Retry-After") != "")
	return response.StatusCode, string(text)
}

func TestForwardServesReadsHereAndPassesWritesOnOnce(t *testing.T) {
	w := &world{T: t, bucket: faultstore.New(faultstore.Config{}), sizes: layout.UsualLogSizes}
	leader, leaderServer := w.serve("leader", time.Minute)
	follower, server := w.serve("follower", time.Minute)
	requireStatus := func(want int, says, path string, headers ...string) {
		t.Helper()
		status, body := w.send(http.MethodPost, server.URL+path, headers...)
		require.Equal(t, want, status)
		require.Contains(t, body, says)
	}
	requireStatus(http.StatusServiceUnavailable, "no leader is known", "/")

	leader.start().awaitLeading()
	require.ErrorIs(t, follower.start().AwaitLeader(w.patient()), replica.ErrNotLeader)
	_, body := w.send(http.MethodGet, server.URL+"/a")
	require.Equal(t, "follower: GET service.example/a  body", body)
	requireStatus(http.StatusOK, "leader: POST service.example/a%2Fb?c=d https body", "/a%2Fb?c=d", "X-Forwarded-Proto", "https")
	requireStatus(http.StatusServiceUnavailable, "the leader is changing", "/", "Bucketplane-Forwarded", "1")
	requireStatus(http.StatusBadGateway, "may have been carried out", "/crash")

	// net/http would send this one again, if a connection that had been used before broke.
	for _, path := range []string{"/", "/crash"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, server.URL+path, nil)
		require.NoError(t, err)
		request.Header.Set("Idempotency-Key", "key")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
	}
	require.EqualValues(t, 2, leader.crashes.Load(), "a request was sent twice")

	leaderServer.Close()
	requireStatus(http.StatusServiceUnavailable, "cannot be reached", "/")
	require.Equal(t, 1, strings.Count(follower.said.String(), "cannot forward"))
}

func TestAWriteIsRefusedIfTheLeadersAddressCannotBeUsed(t *testing.T) {
	simulated(t, func(w *world) {
		// No node would store such an address, but another program may hold the lease.
		l, err := lease.New(w.bucket.Provider(), lease.Options{Name: "words", Address: "not an address"})
		require.NoError(w, err)
		hold, err := l.Acquire(w.Context())
		require.NoError(w, err)
		defer func() { require.NoError(w, hold.Release(w.Context())) }()

		follower := w.follower("follower:1")
		response := httptest.NewRecorder()
		follower.Forward(http.NotFoundHandler()).ServeHTTP(response, httptest.NewRequestWithContext(w.Context(), http.MethodPost, "/", nil))
		require.Equal(w, http.StatusServiceUnavailable, response.Code)
		require.Contains(w, response.Body.String(), "the leader's address cannot be used")
		require.Contains(w, follower.said.String(), "cannot forward")
	})
}

func TestAForwardedRequestIsGivenUpOnceItsLeaderHasBeenReplaced(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	w := &world{T: t, bucket: faultstore.New(faultstore.Config{}), sizes: layout.UsualLogSizes}
	leader, _ := w.serve("leader", time.Minute)
	follower, server := w.serve("follower", 3*time.Second)
	leader.start().awaitLeading()
	require.ErrorIs(t, follower.start().AwaitLeader(w.patient()), replica.ErrNotLeader)
	status, _ := w.send(http.MethodPost, server.URL+"/hang")
	require.Equal(t, http.StatusBadGateway, status)
}
