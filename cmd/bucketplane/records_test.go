//go:build unix

package main_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestRecordsAreStoredListedReadAndDeleted(t *testing.T) {
	const bytes = "\x00\xff\x1b[2Jno newline"
	rig.EachShared(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		file := filepath.Join(tree(t, files{"f": "from a file"}), "f")
		require.Zero(t, start(t, url, "put", "jobs/a b").finish(bytes))
		require.Zero(t, start(t, url, "put", "empty", "-").finish(""))
		succeed(t, url, "put", "--namespace", "infra", "jobs/c", file)
		assert.Equal(t, files{"_control/jobs/a b": bytes, "_control/empty": "", "infra/_control/jobs/c": "from a file"}, site.Contents(t))

		assert.Equal(t, "empty\njobs/a b\n", succeed(t, url, "ls"))
		assert.Equal(t, "jobs/a b\n", succeed(t, url, "ls", "jo"))
		assert.Equal(t, "jobs/c\n", succeed(t, url, "ls", "--namespace", "infra"))
		assert.Empty(t, succeed(t, url, "get", "empty"))

		requireExit(t, run(t, url, "put", "--if-absent", "jobs/a b", file), 4, "exists already")
		assert.Equal(t, bytes, succeed(t, url, "get", "jobs/a b"))

		succeed(t, url, "rm", "jobs/a b")
		succeed(t, url, "rm", "jobs/a b")
		requireExit(t, run(t, url, "get", "jobs/a b"), 3, "not found")
		succeed(t, url, "put", "--if-absent", "jobs/a b", file)
	})
}

func TestForceAllowsADatastoreWideKey(t *testing.T) {
	site := rig.New(t, rig.Directory)
	succeed(t, site.URL(), "put", "--force", "lineage/x")
	assert.Equal(t, []string{"_control/lineage/x"}, site.Keys(t))
	succeed(t, site.URL(), "rm", "--force", "lineage/x")
	assert.Empty(t, site.Keys(t))
}

func TestInputThatCannotBeStoredWholeIsNotStored(t *testing.T) {
	site := rig.New(t, rig.Directory)
	requireExit(t, start(t, site.URL(), "put", "a").finish(strings.Repeat("x", 9<<20)), 1, "8 MiB")
	requireExit(t, run(t, site.URL(), "put", "a", filepath.Join(t.TempDir(), "missing")), 1, "missing")

	p := start(t, site.URL(), "put", "a")
	_, err := p.stdin.Write(make([]byte, 2<<20)) // more than a pipe holds, so it is reading by now
	require.NoError(t, err)
	p.signal(ctrlC)
	requireExit(t, p.wait(), 130, "nothing was stored")
	assert.Empty(t, site.Keys(t))
}
