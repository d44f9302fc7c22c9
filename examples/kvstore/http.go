package main

import (
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/bucketplane/bucketplane/controlplane"
)

const maxValue = 64 << 10

func (h *host) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /keys/{key}", h.get)
	mux.HandleFunc("PUT /keys/{key}", h.change)
	mux.HandleFunc("DELETE /keys/{key}", h.change)
	return mux
}

func (h *host) get(w http.ResponseWriter, r *http.Request) {
	// A holder that was paused cannot know that it has been replaced. So a fresh read first
	// commits an empty entry, which only the log's true writer can.
	if r.URL.Query().Has("fresh") && !h.throughLog(w, r, change{}) {
		return
	}
	value, found := h.replica.get(r.PathValue("key"))
	if !found {
		http.Error(w, "no such key", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(value) // the client may have gone
}

func (h *host) change(w http.ResponseWriter, r *http.Request) {
	key := r.PathValue("key")
	value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxValue))
	if err != nil || !utf8.ValidString(key) {
		http.Error(w, "a key must be UTF-8, and a value 64 KiB at most", http.StatusBadRequest)
		return
	}
	if h.throughLog(w, r, change{Key: key, Value: value, Delete: r.Method == http.MethodDelete}) {
		w.WriteHeader(http.StatusNoContent)
	}
}

// throughLog commits a change, and waits until the replica has it. If it reports false, it has
// answered the request: with the holder's address, or with what is known of the failure.
func (h *host) throughLog(w http.ResponseWriter, r *http.Request, c change) bool {
	t := h.term.Load()
	if t == nil {
		if holder := h.holder.Load(); holder != nil && *holder != "" && *holder != h.address {
			http.Redirect(w, r, "http://"+*holder+r.URL.RequestURI(), http.StatusTemporaryRedirect)
		} else {
			http.Error(w, "no host is taking writes just now: try again", http.StatusServiceUnavailable)
		}
		return false
	}
	index, err := h.commit(t, c)
	unapplied := err == nil && h.replica.await(r.Context(), index) != nil
	switch {
	case unapplied || errors.Is(err, controlplane.ErrOutcomeUnknown):
		http.Error(w, "the change may have been made: read the key to see", http.StatusGatewayTimeout)
	case err != nil:
		http.Error(w, "the change was not made: try again", http.StatusServiceUnavailable)
	}
	return err == nil && !unapplied
}
