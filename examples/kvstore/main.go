// Kvstore is a replicated key-value service for hosts that share only a bucket. It is written
// to be read and copied. Start three, each in a terminal of its own, and use any of them:
//
//	go run ./examples/kvstore -listen 127.0.0.1:8001    # and 8002, and 8003
//
//	curl -X PUT -H 'Idempotency-Key: order-17' -d tea 127.0.0.1:8002/keys/drink
//	curl 127.0.0.1:8003/keys/drink            # never stale
//	curl '127.0.0.1:8003/keys/drink?stale'    # from that host's copy, with no request
//
// A request that gets 503 has changed nothing. One that gets 502 or 504 may have, and is safe to
// send again with the same Idempotency-Key. There is no authentication.
package main

import (
	"context"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/replica"
)

func main() {
	url := flag.String("datastore", "./demo-datastore", "a directory, or s3://bucket/prefix or gs://bucket/prefix")
	listen := flag.String("listen", "127.0.0.1:8001", "the address to serve on, which the other hosts must be able to reach")
	ttl := flag.Duration("ttl", 10*time.Second, "how long the others wait for a leader that has died")
	flag.Parse()

	// At a signal the leader finishes its writes and hands over, so that nobody waits for the TTL.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *url, *listen, *ttl); ctx.Err() == nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, url, listen string, ttl time.Duration) error {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	datastore, err := anystore.Open(ctx, url, controlplane.Options{})
	if err != nil {
		return err
	}
	defer datastore.Close()
	s := &service{values: values{}}
	options := replica.Options{Address: listener.Addr().String(), TTL: ttl, Logger: slog.Default()}
	if s.node, err = replica.New(datastore.Provider(), "keyvalue", s.values, options); err != nil {
		return err
	}

	server := &http.Server{Handler: s.node.Forward(s.routes()), ReadHeaderTimeout: 10 * time.Second}
	go func() { slog.Info("no longer serving", "cause", server.Serve(listener)) }()
	slog.Info("serving", "address", options.Address)
	err = s.node.Run(ctx)

	answering, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = server.Shutdown(answering) // it fails only if a client is slow
	return err
}
