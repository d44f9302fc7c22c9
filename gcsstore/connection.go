package gcsstore

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"cloud.google.com/go/storage"
	"golang.org/x/sync/singleflight"
	"google.golang.org/api/option"
	htransport "google.golang.org/api/transport/http"

	"github.com/bucketplane/bucketplane/internal/cloud"
)

// connection builds the SDK's client at the first call, because looking for
// default credentials probes the metadata server. A failure is not remembered.
type connection struct {
	name      string
	endpoint  string
	options   []option.ClientOption
	transport lines

	building singleflight.Group
	built    atomic.Pointer[clients]
}

// clients are what a connection builds.
type clients struct {
	sdk *storage.BucketHandle
	// endpoint and authorised are those of the SDK, for the requests that it cannot make.
	endpoint   string
	authorised *http.Client
	// forSessions is for an upload's chunks, whose address is their credential. It leaves out the
	// library that adds credentials, which puts each address into a span.
	forSessions *http.Client
}

const googleEndpoint = "https://storage.googleapis.com/storage/v1/"

func newConnection(name, endpoint string, options []option.ClientOption) *connection {
	return &connection{name: name, endpoint: endpoint, options: options, transport: newLines()}
}

// orEmulator applies the SDK's own environment variable when no endpoint is given.
func orEmulator(endpoint string) string {
	host := os.Getenv("STORAGE_EMULATOR_HOST")
	switch {
	case strings.TrimSpace(endpoint) != "" || host == "":
		return endpoint
	case strings.Contains(host, "://"):
		return host
	}
	return "http://" + host
}

func (c *connection) handle(ctx context.Context) (*storage.BucketHandle, error) {
	built, err := c.clients(ctx)
	if err != nil {
		return nil, err
	}
	return built.sdk, nil
}

func (c *connection) clients(ctx context.Context) (*clients, error) {
	if built := c.built.Load(); built != nil {
		return built, nil
	}
	// The credentials keep their context for every later refresh, so it must not be ctx.
	done := c.building.DoChan("", func() (any, error) { return c.build(context.Background()) }) // any is singleflight's type
	select {
	case <-ctx.Done():
		return nil, tokenFailure(ctx.Err())
	case result := <-done:
		if result.Err != nil {
			return nil, lookupFailure(result.Err)
		}
		return result.Val.(*clients), nil
	}
}

func (c *connection) build(ctx context.Context) (*clients, error) {
	if built := c.built.Load(); built != nil {
		return built, nil
	}
	client, endpoint, err := c.httpClient(ctx)
	if err != nil {
		return nil, err
	}
	watched := cloud.Client(watcher{client.Transport})
	watched.Timeout = client.Timeout
	// The credentials are in the HTTP client already. JSON reads keep the text of
	// a 404, which alone tells a missing object from a missing bucket.
	options := []option.ClientOption{option.WithHTTPClient(watched), option.WithoutAuthentication(), storage.WithJSONReads()}
	if endpoint != "" {
		options = append(options, option.WithEndpoint(endpoint))
	}
	sdk, err := storage.NewClient(ctx, options...)
	if err != nil {
		return nil, err
	}
	// The SDK's retry would turn a lost reply into a plain 412.
	handle := sdk.Bucket(c.name).Retryer(storage.WithPolicy(storage.RetryNever))
	built := &clients{sdk: handle, endpoint: cmp.Or(endpoint, googleEndpoint), authorised: watched, forSessions: watched}
	if authenticating, ok := client.Transport.(interruptible); ok && authenticating.departs {
		built.forSessions = cloud.Client(watcher{c.transport})
	}
	c.built.Store(built)
	return built, nil
}

func (c *connection) httpClient(ctx context.Context) (*http.Client, string, error) {
	// Options are opaque. Resolving them after a client of our own shows, without
	// a look for credentials, whether they hold a client or an endpoint.
	ours := &http.Client{Transport: c.transport}
	client, endpoint, err := htransport.NewClient(ctx, append([]option.ClientOption{option.WithHTTPClient(ours)}, c.options...)...)
	if c.endpoint != "" {
		endpoint = c.endpoint
	}
	switch {
	case err == nil && client != ours:
		return &http.Client{Transport: interruptible{next: cmp.Or(client.Transport, http.DefaultTransport)}, Timeout: client.Timeout}, endpoint, nil
	case strings.HasPrefix(endpoint, "http://"):
		return ours, endpoint, nil
	}
	next, err := c.authenticating(ctx)
	return &http.Client{Transport: interruptible{next: next, departs: true, refused: c.forgetCredentials}}, endpoint, err
}

// forgetCredentials makes the next call look for them again: an agent may have rotated the key's
// file, which the library reads only once.
func (c *connection) forgetCredentials() { c.built.Store(nil) }

// Endpoint tells doctor which service this is.
func (c *connection) Endpoint() string { return c.endpoint }

func (c *connection) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}
