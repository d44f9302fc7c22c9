package index_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/index"
)

func TestEachPathHasItsShard(t *testing.T) {
	for path, shard := range map[string]string{
		"data":                            "_root",
		"logs/a/b/c/d/e":                  "logs",
		"data/a/f":                        "data",
		"data/a/b/f":                      "data--a--b",
		"outputs/a/b/c/f":                 "outputs--a--b--c",
		"definitions-evaluated/a/b/c/d/f": "definitions-evaluated--a--b",
		"data/a/b/c/d/e/f":                "data--a--b--c",
		"workflow-runs/f":                 "workflow-runs",
		"workflow-runs/a/f":               "workflow-runs--a",
		"workflow-runs/a/b/c/f":           "workflow-runs--a",
	} {
		require.Equal(t, shard, index.ShardOf(path), path)
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	deep := strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20)
	_, err := index.ParseDocument([]byte(`{"version":1,"entries":{},"x":` + deep + `}`))
	require.Error(t, err)
	_, err = index.ParseMeta([]byte(`{"version":1,"partitions":[],"x":` + deep + `}`))
	require.Error(t, err)
}

func FuzzDocument(f *testing.F) {
	f.Add(`{"version":1,"lastPulled":"x","entries":{"a/<b>":{"key":"a/<b>","size":3,"localMtime":"x","sha256":"AB"}}}`)
	f.Add(`{"version":1,"entries":{"a":null}}`)
	f.Add(`{}`)
	f.Fuzz(func(t *testing.T, data string) {
		d, err := index.ParseDocument([]byte(data))
		if err != nil {
			return
		}
		again, err := index.ParseDocument(d.Encode())
		require.NoError(t, err, "what we write, we can read")
		require.Len(t, again.Entries, len(d.Entries))
		for path, e := range d.Entries {
			require.True(t, e.Exists())
			require.Equal(t, e.SHA256, again.Entries[path].SHA256)
			require.Equal(t, e.Size, again.Entries[path].Size)
		}
	})
}

func FuzzMeta(f *testing.F) {
	f.Add(`{"version":2,"partitions":["b","a"],"commitSeq":9007199254740993}`)
	f.Add(`{"version":1,"partitions":["../x","_meta"]}`)
	f.Fuzz(func(t *testing.T, data string) {
		m, err := index.ParseMeta([]byte(data))
		if err != nil {
			return
		}
		for name := range m.Partitions {
			require.Equal(t, 1, strings.Count(index.ShardKey(name), "/"), "a shard stays in the index's folder")
		}
		again, err := index.ParseMeta(m.Encode())
		require.NoError(t, err)
		require.Equal(t, m.Partitions, again.Partitions)
		require.Equal(t, m.CommitSeq, again.CommitSeq)
	})
}
