package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/replica"
)

// patience bounds each call of the node, which waits out a bucket that is failing.
const patience = 20 * time.Second

type service struct {
	node   *replica.Node
	values values // to be touched only by the node, and inside its reads
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /keys/{key}", s.get)
	mux.HandleFunc("PUT /keys/{key}", s.change)
	mux.HandleFunc("DELETE /keys/{key}", s.change)
	return mux
}

func (s *service) get(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	read := s.node.Read
	if r.URL.Query().Has("stale") {
		read = s.node.ReadStale
	}
	var value []byte
	var found bool
	err := read(ctx, func() error {
		value, found = s.values[r.PathValue("key")]
		return nil
	})
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case !found:
		http.Error(w, "no such key", http.StatusNotFound)
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(value) // the client may have gone
	}
}

func (s *service) change(w http.ResponseWriter, r *http.Request) {
	value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil || !utf8.ValidString(r.PathValue("key")) {
		http.Error(w, "a key must be UTF-8, and a value 1 MiB at most", http.StatusBadRequest)
		return
	}
	command, _ := json.Marshal(change{Key: r.PathValue("key"), Value: value, Delete: r.Method == http.MethodDelete}) // it cannot fail

	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		_, err = s.node.ProposeOnce(ctx, key, command)
	} else {
		_, err = s.node.Propose(ctx, command)
	}
	switch {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case errors.Is(err, replica.ErrKeyReused):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	case errors.Is(err, controlplane.ErrOutcomeUnknown):
		http.Error(w, err.Error(), http.StatusGatewayTimeout)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
