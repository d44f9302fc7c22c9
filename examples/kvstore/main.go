// Kvstore is a replicated key-value service for hosts that share only a bucket. It is written
// to be read and copied.
//
// The holder of the lease commits writes through the log, and compacts it. The others follow
// the log, serve reads from their own copies, and send writes on to the holder. When the holder
// dies, one of them takes over. Start three, each in a terminal of its own:
//
//	go run ./examples/kvstore -listen 127.0.0.1:8001
//	go run ./examples/kvstore -listen 127.0.0.1:8002
//	go run ./examples/kvstore -listen 127.0.0.1:8003
//
//	curl -L -X PUT -d tea 127.0.0.1:8002/keys/drink
//	curl 127.0.0.1:8003/keys/drink              # from that host's copy, which may lag
//	curl -L '127.0.0.1:8003/keys/drink?fresh'   # from the holder, and never stale
//
// A change that gets 503 was not made. One that gets 504 may have been. There is no
// authentication, and the whole state must fit a snapshot of 8 MiB.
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

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/lease"
)

func main() {
	url := flag.String("datastore", "./demo-datastore", "a directory, or s3://bucket/prefix or gs://bucket/prefix")
	listen := flag.String("listen", "127.0.0.1:8001", "the address to serve on, which the other hosts must be able to reach")
	ttl := flag.Duration("ttl", 10*time.Second, "how long the lease outlives a dead holder")
	snapshotEvery := flag.Int64("snapshot-every", 1000, "how many entries go by between snapshots")
	flag.Parse()

	// At a signal the holder finishes its appends and releases the lease, so that another host
	// takes over at once, and not after the TTL.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *url, *listen, *ttl, *snapshotEvery); err != nil && ctx.Err() == nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, url, listen string, ttl time.Duration, snapshotEvery int64) error {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	datastore, err := anystore.Open(ctx, url, controlplane.Options{})
	if err != nil {
		return err
	}
	defer datastore.Close()
	log, err := commitlog.New(datastore.Provider(), "kvstore", commitlog.Options{Logger: slog.Default()})
	if err != nil {
		return err
	}
	h := &host{log: log, address: listener.Addr().String(), snapshotEvery: snapshotEvery}
	writer, err := lease.New(datastore.Provider(), lease.Options{TTL: ttl, Address: h.address, Floor: log.Floor, Logger: slog.Default()})
	if err != nil {
		return err
	}

	server := &http.Server{Handler: h.routes(), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error { return keepTrying(ctx, h.follow) })
	group.Go(func() error { return keepTrying(ctx, func(ctx context.Context) error { return h.watch(ctx, writer) }) })
	group.Go(func() error {
		defer func() { // after the requests in flight have had their answers
			finishing, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			_ = server.Shutdown(finishing)
		}()
		return writer.Serve(ctx, h.lead)
	})
	slog.Info("serving", "address", h.address)
	return group.Wait()
}

// keepTrying runs a loop again whenever it fails, until ctx ends.
func keepTrying(ctx context.Context, loop func(context.Context) error) error {
	for {
		if err := loop(ctx); ctx.Err() == nil {
			slog.Warn("trying again", "error", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}
