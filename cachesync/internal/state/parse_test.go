package state

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func noTable(TableFile) (table, error) { return table{}, nil }

func FuzzState(f *testing.F) {
	sample, err := os.ReadFile("../../../testdata/sync-state-v1.json")
	require.NoError(f, err)
	f.Add(sample)
	f.Add([]byte(`{"version":1,"shards":{},"files":{"../x":{"sha256":""}},"journal":{"/x":null}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parse(data, noTable)
		if err != nil {
			return
		}
		for path, file := range s.Files.All() {
			require.True(t, filepath.IsLocal(path), path)
			require.Len(t, file.SHA256, 64)
		}
		saved, err := json.Marshal(s)
		require.NoError(t, err)
		again, err := parse(saved, noTable)
		require.NoError(t, err)
		require.Equal(t, maps.Collect(s.Files.All()), maps.Collect(again.Files.All()))
	})
}

func FuzzPullLog(f *testing.F) {
	sample, err := os.ReadFile("../../../testdata/sync-pull-log-v1.jsonl")
	require.NoError(f, err)
	f.Add(sample)
	f.Add([]byte(`{"path":"x","file":{"sha256":"short"}}`))
	f.Add([]byte(`{"path":"../x","file":{}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := New("", "")
		lines, _ := parseLog(bytes.NewReader(data))
		for _, line := range lines {
			require.True(t, filepath.IsLocal(line.Path), line.Path)
			s.SetPulled(line.Path, line.Base)
		}
		saved, err := json.Marshal(s)
		require.NoError(t, err)
		_, err = parse(saved, noTable)
		require.NoError(t, err, "no log may damage the state")
	})
}

func FuzzTable(f *testing.F) {
	sample, err := os.ReadFile("../../../testdata/sync-state-v2/bases-FFFFFFFFFFFFFFFFFFFFFFFFFF")
	require.NoError(f, err)
	f.Add(string(sample))
	f.Add(string(appendRow(nil, "../x", Base{SHA256: strings.Repeat("a", 64)})))
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseTable(text)
		if err != nil {
			return
		}
		bases := newBases(parsed, nil)
		for path, base := range bases.All() {
			require.True(t, filepath.IsLocal(path), path)
			require.Equal(t, base, bases.Of(path))
		}
		again, err := parseTable(string(encodeTable(bases)))
		require.NoError(t, err)
		require.Equal(t, maps.Collect(bases.All()), maps.Collect(newBases(again, nil).All()))
	})
}
