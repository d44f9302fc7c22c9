//go:build unix

package main_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// files are contents by path, in a directory or in a bucket.
type files = map[string]string

func tree(t *testing.T, contents files) string {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, contents)
	return dir
}

func write(t *testing.T, dir string, contents files) {
	t.Helper()
	for path, data := range contents {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(data), 0o666))
	}
}

func plant(t *testing.T, site *rig.Site, contents files) {
	t.Helper()
	for key, data := range contents {
		site.Plant(t, key, data)
	}
}

// read returns the regular files under dir, but for those under a skipped path.
func read(t *testing.T, dir string, skip ...string) files {
	t.Helper()
	contents := files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		skipped := path == ".bucketplane" || slices.Contains(skip, path)
		switch {
		case err != nil:
			return err
		case skipped && entry.IsDir():
			return fs.SkipDir
		case skipped || !entry.Type().IsRegular():
			return nil
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		contents[path] = string(data)
		return err
	}))
	return contents
}

// stall leaves each matching request unanswered. reached returns at the first.
func stall(proxy *rig.Proxy, op rig.Op, keyPart string) (reached func(*testing.T)) {
	first := make(chan struct{})
	arrive := sync.OnceFunc(func() { close(first) })
	proxy.Fault(rig.Forever, op, keyPart, func(x *rig.Exchange) { arrive(); x.Hang() })
	return func(t *testing.T) {
		t.Helper()
		select {
		case <-first:
		case <-time.After(patience):
			require.Fail(t, "the request never came")
		}
	}
}

func TestASourceTreeTravelsThroughAnUpgradedNamespaceAndTheLeaseStays(t *testing.T) {
	rig.Slow(t)
	source := read(t, filepath.Join(rig.Root(), "cmd"), "bucketplane/bucketplane")
	for path := range source {
		if strings.HasSuffix(path, ".test") {
			delete(source, path)
		}
	}
	require.Contains(t, source, "bucketplane/main.go")
	staying := files{
		"_control/writer/fence-000000000007": fenceSeven, "_control/writer/heartbeat-000000000007": "beat",
		"_control/lineage/a": "lineage", "_control/datastore-format": `{"format":2}`,
	}
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		site.Upgrade(t, "infra")
		plant(t, site, staying)
		want := files{}
		for _, key := range []string{"jobs/nightly", "writers/x", "datastore-format.bak"} {
			site.Plant(t, "_control/"+key, key)
			want["infra/_control/"+key] = key
		}
		for key, data := range staying {
			want[key] = data
		}

		elsewhere := filepath.Join(t.TempDir(), "new")
		succeed(t, site.URL(), "--namespace", "infra", "push", tree(t, source))
		succeed(t, site.URL(), "--namespace", "infra", "pull", elsewhere)

		assert.Equal(t, source, read(t, elsewhere))
		records := files{}
		for key, data := range site.Contents(t) {
			if strings.HasPrefix(key, "_control/") || strings.HasPrefix(key, "infra/_control/") {
				records[key] = data
			}
		}
		assert.Equal(t, want, records)
	})
}

func TestADryRunListsAndChangesNothing(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		here, there := tree(t, files{"gone": "1"}), t.TempDir()
		succeed(t, site.URL(), "push", here)
		succeed(t, site.URL(), "pull", there)
		require.NoError(t, os.Rename(filepath.Join(here, "gone"), filepath.Join(here, "new")))

		for _, step := range []struct{ command, dir, list string }{
			{"push", here, "upload    new\ndelete    gone\n"},
			{"pull", there, "download  new\ndelete    gone\n"},
		} {
			bucket, local, state := site.Contents(t), read(t, step.dir), read(t, filepath.Join(step.dir, ".bucketplane"))
			assert.Equal(t, step.list, succeed(t, site.URL(), step.command, "--dry-run", step.dir))
			assert.Equal(t, bucket, site.Contents(t))
			assert.Equal(t, local, read(t, step.dir))
			assert.Equal(t, state, read(t, filepath.Join(step.dir, ".bucketplane")))
			succeed(t, site.URL(), step.command, step.dir)
		}
		assert.Equal(t, files{"new": "1"}, read(t, there))
	})
}

func TestAConflictIsNamedAndForceSettlesIt(t *testing.T) {
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		ours := tree(t, files{"both": "ours", "other": "goes on"})
		succeed(t, site.URL(), "push", tree(t, files{"both": "theirs"}))

		requireExit(t, run(t, site.URL(), "push", ours), 4, "conflict: both\n")
		requireExit(t, run(t, site.URL(), "pull", ours), 4, "--force would keep the bucket's")
		assert.Equal(t, "goes on", site.Contents(t)["other"])
		assert.Equal(t, "ours", read(t, ours)["both"])

		succeed(t, site.URL(), "push", "--force", ours)
		assert.Equal(t, "ours", site.Contents(t)["both"])
	})
}

func TestForceIsNotAdvisedWhereItCannotHelp(t *testing.T) {
	site := rig.New(t, rig.Directory)
	succeed(t, site.URL(), "push", tree(t, files{"name/f": "theirs"}))
	ours := tree(t, files{"name": "ours"})
	for _, command := range []string{"push", "pull", "sync"} {
		result := run(t, site.URL(), command, ours)
		requireExit(t, result, 4, "rename or remove one")
		assert.NotContains(t, result.stderr, "--force")
	}
}

func TestEveryWarningAndFailureIsNamed(t *testing.T) {
	site := rig.New(t, rig.S3)
	succeed(t, site.URL(), "push", tree(t, files{"both": "theirs"}))
	dir := tree(t, files{"f": "1"})
	require.NoError(t, os.Symlink("f", filepath.Join(dir, "link")))
	requireExit(t, run(t, site.URL(), "push", dir), 0, "warning: link: ")

	site.Plant(t, "f", "damaged")
	elsewhere := tree(t, files{"both": "ours"})
	o := run(t, site.URL(), "pull", elsewhere)
	requireExit(t, o, 1, "failed: f: ") // a failure outranks a conflict
	assert.Contains(t, o.stderr, "conflict: both\n")
}

func TestAPipeGetsNothingFromASyncThatWorks(t *testing.T) {
	url := t.TempDir()
	for _, args := range [][]string{{"push", tree(t, files{"f": "1"})}, {"pull", t.TempDir()}} {
		var out bytes.Buffer
		cmd := command(url, args...)
		cmd.Stdout, cmd.Stderr = &out, &out
		require.NoError(t, cmd.Run())
		assert.Empty(t, out.String())
	}
}

func TestCtrlCStopsAPushAndTheNextOneFinishes(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		contents := files{"a": "1", "stalls": "2", "z": "3"}
		dir, proxy := tree(t, contents), site.Proxy(t)
		reached := stall(proxy, rig.Write, "stalls")
		p := start(t, proxy.URL(), "push", dir)
		reached(t)
		proxy.Script(nil) // a push that went on would now succeed, at its next attempt

		p.signal(ctrlC)
		requireExit(t, p.wait(), 130, "interrupted")
		assert.NotContains(t, site.Keys(t), "stalls")

		elsewhere := t.TempDir()
		succeed(t, proxy.URL(), "push", dir)
		succeed(t, site.URL(), "pull", elsewhere)
		assert.Equal(t, contents, read(t, elsewhere))
	})
}
