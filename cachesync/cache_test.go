package cachesync_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type files = map[string]string

var (
	plainly = cachesync.Options{}
	forced  = cachesync.Options{Force: true}
	dryRun  = cachesync.Options{DryRun: true}
)

// cache is a directory and its service.
type cache struct {
	*cachesync.Service
	t         *testing.T
	dir       string
	namespace string
}

func newCache(t *testing.T, site *rig.Site) *cache { return newCacheIn(t, site, "infra") }

func newCacheIn(t *testing.T, site *rig.Site, namespace string) *cache {
	return (&cache{t: t, dir: t.TempDir(), namespace: namespace}).over(site.Open(t))
}

// over returns the same directory as another process would see it, through d.
func (c *cache) over(d *controlplane.Datastore) *cache {
	service, err := cachesync.New(d, cachesync.Config{Dir: c.dir, Namespace: c.namespace})
	require.NoError(c.t, err)
	return &cache{service, c.t, c.dir, c.namespace}
}

// pair returns two caches that both hold the files.
func pair(t *testing.T, site *rig.Site, f files) (a, b *cache) {
	a, b = newCache(t, site), newCache(t, site)
	a.write(f).push()
	b.pull()
	return a, b
}

func (c *cache) path(name string) string { return filepath.Join(c.dir, filepath.FromSlash(name)) }

func (c *cache) write(f files) *cache {
	c.t.Helper()
	for name, data := range f {
		require.NoError(c.t, os.MkdirAll(filepath.Dir(c.path(name)), 0o777))
		require.NoError(c.t, os.WriteFile(c.path(name), []byte(data), 0o666))
	}
	return c
}

func (c *cache) remove(names ...string) *cache {
	for _, name := range names {
		require.NoError(c.t, os.RemoveAll(c.path(name)))
	}
	return c
}

func (c *cache) push() cachesync.Result {
	c.t.Helper()
	result, err := c.Push(c.t.Context(), plainly)
	require.NoError(c.t, err)
	return result
}

func (c *cache) pull() cachesync.Result {
	c.t.Helper()
	result, err := c.Pull(c.t.Context(), plainly)
	require.NoError(c.t, err)
	return result
}

// everything returns the regular files, the state's included.
func (c *cache) everything() files {
	found := files{}
	require.NoError(c.t, fs.WalkDir(os.DirFS(c.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(c.path(name))
			found[name] = string(data)
		}
		return err
	}))
	return found
}

func (c *cache) files() files {
	found := c.everything()
	for name := range found {
		if strings.HasPrefix(name, ".bucketplane/") {
			delete(found, name)
		}
	}
	return found
}

// requirePublished checks that a new cache pulls exactly these files, with no warning.
func requirePublished(t *testing.T, site *rig.Site, want files) {
	t.Helper()
	fresh := newCache(t, site)
	require.Empty(t, fresh.pull().Warnings)
	require.Equal(t, want, fresh.files())
}

func pathsOf(problems []cachesync.Problem) (paths []string) {
	for _, p := range problems {
		paths = append(paths, p.Path)
	}
	return paths
}

func hashOf(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

// plantIndex stores files under a legacy index, as another writer would.
func plantIndex(t *testing.T, site *rig.Site, base string, f files) {
	var entries []string
	for name, data := range f {
		entries = append(entries, fmt.Sprintf(`%q:{"key":%[1]q,"size":%d,"lastModified":"2026-12-01T12:00:00.000Z","sha256":%q}`, name, len(data), hashOf(data)))
	}
	site.Plant(t, base+".datastore-index.json", `{"version":1,"lastPulled":"2026-12-01T12:00:00.000Z","entries":{`+strings.Join(entries, ",")+`}}`)
}

// storedIndex is an index as the format describes it, read without the product's parser.
type storedIndex struct {
	Version    int
	Partitions []string
	CommitSeq  *uint64
	entries    map[string]json.RawMessage
}

// requireSoundIndex checks a namespace's index against the format, and against its objects.
func requireSoundIndex(t *testing.T, site *rig.Site, base string) storedIndex {
	t.Helper()
	bucket := site.Contents(t)
	entriesOf := func(key string) map[string]json.RawMessage {
		var d struct {
			Version int
			Entries map[string]json.RawMessage
		}
		require.NoError(t, json.Unmarshal([]byte(bucket[base+key]), &d), key)
		require.Equal(t, 1, d.Version)
		require.NotNil(t, d.Entries)
		return d.Entries
	}
	s := storedIndex{entries: map[string]json.RawMessage{}}
	require.NoError(t, json.Unmarshal([]byte(bucket[base+"_index/_meta.json"]), &s))
	require.NotNil(t, s.Partitions)
	require.True(t, slices.IsSorted(s.Partitions))
	require.Equal(t, s.Version == 2, s.CommitSeq != nil)
	for _, name := range s.Partitions {
		for path, entry := range entriesOf("_index/" + name + ".json") {
			require.Equal(t, index.ShardOf(path), name)
			s.entries[path] = entry
		}
	}
	if s.Version == 1 {
		require.Equal(t, entriesOf(".datastore-index.json"), s.entries, "the advisory shards say what the legacy index does")
	}
	for path, raw := range s.entries {
		var e struct {
			Key, SHA256, LastModified string
			Size                      int
		}
		require.NoError(t, json.Unmarshal(raw, &e))
		require.Equal(t, path, e.Key)
		require.Regexp(t, `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`, e.LastModified)
		require.Contains(t, bucket, base+path)
		require.Len(t, bucket[base+path], e.Size)
		require.Contains(t, []string{"", hashOf(bucket[base+path])}, e.SHA256, path)
	}
	require.NotContains(t, bucket, base+".datastore.lock")
	return s
}

func (c *cache) state() string {
	data, _ := os.ReadFile(c.path(statePath)) // empty before the first sync
	return string(data)
}
