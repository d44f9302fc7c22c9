package cachesync_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
)

func TestMain(m *testing.M) {
	storm.RepeatJitter()
	debug.SetGCPercent(1000) // little is kept, and much is thrown away
	debug.SetMemoryLimit(512 << 20)
	rig.Main(m)
}

type (
	files    = map[string]string
	syncFunc = func(*cachesync.Service, context.Context, cachesync.Options) (cachesync.Result, error)
)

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
	config    cachesync.Config // but for Dir and Namespace
	disk      disk.FS
	memory    *memdisk.Disk // the disk, if it is one in memory
}

// newCache returns a cache on the machine's own disk.
func newCache(t *testing.T, site *rig.Site) *cache { return newCacheIn(t, site, "infra") }

func newCacheIn(t *testing.T, site *rig.Site, namespace string) *cache {
	return (&cache{t: t, dir: t.TempDir(), namespace: namespace, disk: disk.System}).over(site.Open(t))
}

// newMemoryCache returns a cache on a disk of its own, in memory.
func newMemoryCache(t *testing.T, d *controlplane.Datastore) *cache {
	memory := memdisk.New()
	require.NoError(t, disk.MakeFolders(memory, "/cache", 0o777))
	return (&cache{t: t, dir: "/cache", namespace: "infra", disk: memory, memory: memory}).over(d)
}

// over returns the same directory as another process would see it, through d.
func (c cache) over(d *controlplane.Datastore) *cache {
	var err error
	c.config.Dir, c.config.Namespace = c.dir, c.namespace
	c.Service, err = cachesync.New(d, c.config)
	require.NoError(c.t, err)
	c.SetDisk(c.disk)
	c.SetRepairPause(0)
	return &c
}

// pair returns two caches that both hold the files.
func pair(t *testing.T, site *rig.Site, f files) (a, b *cache) {
	return share(newCache(t, site), newCache(t, site), f)
}

func memoryPair(t *testing.T, site *rig.Site, f files) (a, b *cache) {
	return share(newMemoryCache(t, site.Open(t)), newMemoryCache(t, site.Open(t)), f)
}

func share(from, to *cache, f files) (a, b *cache) {
	from.write(f).push()
	to.pull()
	return from, to
}

func (c *cache) path(name string) string { return filepath.Join(c.dir, filepath.FromSlash(name)) }

// write writes files in place, and flushes nothing.
func (c *cache) write(f files) *cache {
	c.t.Helper()
	for name, data := range f {
		for i, char := range c.path(name) {
			if char == filepath.Separator && i >= len(c.dir) {
				_ = c.disk.Mkdir(c.path(name)[:i], 0o777) // it may exist
			}
		}
		file, err := c.disk.OpenFile(c.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
		require.NoError(c.t, err)
		_, err = io.WriteString(file, data)
		require.NoError(c.t, errors.Join(err, file.Close()))
	}
	return c
}

func (c *cache) remove(names ...string) *cache {
	for _, name := range names {
		require.NoError(c.t, disk.RemoveAll(c.disk, c.path(name)))
	}
	return c
}

func (c *cache) rename(from, to string) *cache {
	require.NoError(c.t, c.disk.Rename(c.path(from), c.path(to)))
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
	require.NoError(c.t, disk.Walk(c.disk, filepath.ToSlash(c.dir), func(name string, entry fs.DirEntry) error {
		if !entry.Type().IsRegular() {
			return nil
		}
		data, err := disk.ReadFile(c.disk, name)
		found[name[len(c.dir)+1:]] = string(data)
		return err
	}))
	return found
}

func (c *cache) files() files {
	found := c.everything()
	maps.DeleteFunc(found, func(name, _ string) bool { return strings.HasPrefix(name, ".bucketplane/") })
	return found
}

// trash returns each version of each path that the trash holds, oldest first.
func (c *cache) trash() map[string][]string {
	all, found := c.everything(), map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if inRun, ok := strings.CutPrefix(name, ".bucketplane/trash/"); ok {
			_, path, _ := strings.Cut(inRun, "/")
			found[path] = append(found[path], all[name])
		}
	}
	return found
}

// numbered returns n files in a folder, each with bytes of its own.
func numbered(folder string, n int) files {
	f := files{}
	for i := range n {
		f[fmt.Sprintf("%s/%03d", folder, i)] = fmt.Sprint("file ", i)
	}
	return f
}

// requireWarned checks that a result has a warning for a path, which says something.
func requireWarned(t *testing.T, r cachesync.Result, path, says string) {
	t.Helper()
	require.True(t, slices.ContainsFunc(r.Warnings, func(p cachesync.Problem) bool { return p.Path == path && strings.Contains(p.Err.Error(), says) }),
		"no warning for %q says %q: %v", path, says, r.Warnings)
}

// requirePublished checks that a new cache pulls exactly these files, with no warning.
func requirePublished(t *testing.T, site *rig.Site, want files) {
	t.Helper()
	fresh := newMemoryCache(t, site.Open(t))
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
	data, _ := disk.ReadFile(c.disk, c.path(statePath)) // empty before the first sync
	return string(data)
}
