// Syncd keeps namespaces in step with folders of their names, and reports its health over HTTP.
//
//	go run ./examples/syncd docs infra
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
)

func main() {
	url := flag.String("datastore", "./demo-datastore", "the datastore's URL")
	dir := flag.String("dir", "./synced", "where the namespaces' folders are")
	address := flag.String("listen", "127.0.0.1:8080", "where to report health")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *url, *dir, *address, flag.Args()); ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url, dir, address string, namespaces []string) error {
	if len(namespaces) == 0 {
		return errors.New("name at least one namespace")
	}
	datastore, err := anystore.Open(ctx, url, controlplane.Options{Logger: slog.Default()})
	if err != nil {
		return err
	}
	defer datastore.Close()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	slog.Info("reporting health", "address", listener.Addr())

	h := &health{problems: map[string]string{}}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for _, name := range namespaces {
		h.set(name, errors.New("starting"))
		group.Go(func() error {
			config := cachesync.Config{Dir: filepath.Join(dir, name), Namespace: name, Ignore: []string{".git", ".env"}, Logger: slog.With("namespace", name)}
			service, err := cachesync.New(datastore, config)
			if err != nil {
				return err
			}
			return service.Watch(ctx, cachesync.WatchOptions{OnSync: func(_ cachesync.SyncResult, err error) { h.set(name, err) }})
		})
	}
	group.Go(func() error { return http.Serve(listener, h) })
	return group.Wait()
}

// health lists the namespaces whose latest sync had an error, and answers 503 if there are any.
type health struct {
	mu       sync.Mutex
	problems map[string]string
}

func (h *health) set(namespace string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.problems, namespace); err != nil {
		h.problems[namespace] = err.Error()
	}
}

func (h *health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.problems) > 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(h.problems) // the client may have gone
}
