//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// newGCSWith returns a bucket on GCS that has been pushed the large file. fake-gcs-server would
// keep it in memory, and copy and hash all of it for each chunk. So the emulator holds only
// the index, and the file's bytes are served from the disk.
func newGCSWith(t *testing.T, file largeFile) *rig.Site {
	site := *rig.New(t, rig.GCS)
	key := site.Prefix + "/" + namespace + "/" + largeName
	site.Plant(t, namespace+"/.datastore-index.json", fmt.Sprintf(
		`{"version":1,"lastPulled":"2026-12-01T12:00:00.000Z","entries":{%q:{"key":%[1]q,"size":%d,"lastModified":"2026-12-01T12:00:00.000Z","sha256":%q}}}`,
		largeName, file.size, file.sha256))

	upstream, err := url.Parse(site.Endpoint)
	require.NoError(t, err)
	emulator := httputil.NewSingleHostReverseProxy(upstream)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/"+key):
			emulator.ServeHTTP(w, r)
		case r.URL.Query().Get("alt") == "media":
			serveLargeFile(w, r, file)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(map[string]string{ // a client that gets nothing fails the run
				"kind": "storage#object", "bucket": site.Bucket, "name": key, "generation": "1", "size": fmt.Sprint(file.size),
				"updated": "2026-12-01T12:00:00.000Z", "contentType": contentType, "mediaLink": "http://" + r.Host + r.URL.Path + "?alt=media",
			})
		}
	}))
	t.Cleanup(server.Close)
	site.Endpoint = server.URL
	return &site
}

func serveLargeFile(w http.ResponseWriter, r *http.Request, file largeFile) {
	f, err := os.Open(file.path)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer f.Close()
	w.Header().Set("X-Goog-Generation", "1")
	w.Header().Set("Content-Type", contentType)
	http.ServeContent(w, r, "", time.Time{}, f)
}
