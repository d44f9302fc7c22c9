package rig

import (
	"fmt"
	"io"
	"net/http"
	"sync"
)

// skipHeldBytes makes fake-gcs-server ignore the bytes of a chunk that it holds already, as GCS
// does. Left alone, it appends a chunk that is sent again.
func skipHeldBytes(fake http.Handler) http.Handler {
	var mu sync.Mutex
	held := map[string]int64{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var first, last, size int64
		if _, err := fmt.Sscanf(r.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size); err == nil {
			mu.Lock()
			defer mu.Unlock()
			session := r.URL.Query().Get("upload_id")
			_, _ = io.CopyN(io.Discard, r.Body, max(held[session]-first, 0)) // a short body fails again below
			held[session] = max(held[session], last+1)
		}
		fake.ServeHTTP(w, r)
	})
}

// chunkOp tells the last chunk of an upload to GCS, which stores the object, from the others.
func chunkOp(contentRange string) Op {
	var first, last, size int64
	if _, err := fmt.Sscanf(contentRange, "bytes %d-%d/%d", &first, &last, &size); err == nil && last+1 < size {
		return WritePart
	}
	return Write
}
