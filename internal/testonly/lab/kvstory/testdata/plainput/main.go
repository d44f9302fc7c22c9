// Plainput is the story's control. It is the example's service with the same lease, but it stores
// its whole state with a plain Put where the example has a replica.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os/signal"
	"sync"
	"syscall"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/lease"
)

// stateKey is in the logs' folder, which a migration leaves alone.
const stateKey = layout.Logs + "plain/state"

type service struct {
	store *controlplane.Store

	mu       sync.Mutex
	values   map[string]string // nil unless this host leads
	stepDown context.CancelFunc
}

func main() {
	url, listen, ttl := flag.String("datastore", "", ""), flag.String("listen", "", ""), flag.Duration("ttl", 0, "")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	datastore, err := anystore.Open(ctx, *url, controlplane.Options{})
	if err != nil {
		log.Fatal(err)
	}
	writer, err := lease.New(datastore.Provider(), lease.Options{Name: "keyvalue", TTL: *ttl})
	if err != nil {
		log.Fatal(err)
	}
	s := &service{store: datastore.Root()}
	go func() { log.Fatal(http.Serve(listener, s)) }()
	slog.Info("serving", "address", listener.Addr())
	if err := writer.Serve(ctx, s.lead); ctx.Err() == nil {
		log.Fatal(err)
	}
}

func (s *service) lead(ctx context.Context, hold *lease.Hold) error {
	values := map[string]string{}
	data, err := s.store.Get(ctx, stateKey)
	if err == nil {
		err = json.Unmarshal(data, &values)
	}
	if err != nil && !errors.Is(err, controlplane.ErrNotFound) {
		return nil
	}
	ctx, stepDown := context.WithCancel(ctx)
	defer stepDown()
	s.mu.Lock()
	s.values, s.stepDown = values, stepDown
	s.mu.Unlock()
	slog.Info("leading", "fence", hold.Fence())

	<-ctx.Done()
	s.mu.Lock() // The lease is not released while a write is on its way.
	defer s.mu.Unlock()
	s.values = nil
	return nil
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.values == nil || err != nil:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.Method == http.MethodGet:
		_, _ = io.WriteString(w, s.values[r.URL.Path])
	default:
		s.values[r.URL.Path] = string(body)
		state, _ := json.Marshal(s.values)
		if s.store.Put(context.Background(), stateKey, state) != nil {
			s.values = nil
			s.stepDown()
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}
}
