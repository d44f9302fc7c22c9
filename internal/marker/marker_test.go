package marker_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/marker"
	"github.com/bucketplane/bucketplane/localstore"
)

// readable maps each marker to whether it allows sync.
var readable = map[string]bool{
	`{"format":2}`:                                          true,
	`{"format":3}`:                                          false,
	`{"format":4,"minReaderFormat":2}`:                      true,
	`{"format":2,"minReaderFormat":3}`:                      false,
	`{"format":3,"FORMAT":2,"minreaderformat":2}`:           false,
	`{"format":3,"minReaderFormat":null}`:                   false,
	`{"format":2,"writtenBy":7,"unknown":{"a":[1,2,"b"]}} `: true,
}

var garbled = []string{
	"", "null", "3", "[]", "{}", "<html>", `{"format":2`, `{"format":2}{}`, `{"Format":2}`, `{"format":null}`, `{"format":"2"}`,
	`{"format":2.5}`, `{"format":0}`, `{"format":-1}`, `{"format":99999999999999999999}`,
	`{"format":3,"minReaderFormat":0}`, `{"format":3,"minReaderFormat":"2"}`,
}

func TestSyncGoesByTheLeastReaderAndUnknownFieldsAreIgnored(t *testing.T) {
	for data, allowed := range readable {
		m, err := marker.Parse([]byte(data))
		require.NoError(t, err, data)
		require.Equal(t, allowed, m.AllowsSync(), data)
	}
}

func TestAGarbledMarkerIsRefused(t *testing.T) {
	for _, data := range garbled {
		_, err := marker.Parse([]byte(data))
		require.ErrorIs(t, err, marker.ErrGarbled, data)
	}
}

func TestOversizedAndDeeplyNestedMarkersAreRefused(t *testing.T) {
	largest := `{"format":2}` + strings.Repeat(" ", 64<<10-len(`{"format":2}`))
	root := localstore.OpenMemory().Root()
	for name, c := range map[string]struct {
		data string
		want error
	}{
		"64 KiB":        {largest, nil},
		"one byte more": {largest + " ", marker.ErrGarbled},
		"deeply nested": {`{"format":2,"x":` + strings.Repeat("[", 30000) + strings.Repeat("]", 30000) + "}", marker.ErrGarbled},
	} {
		require.NoError(t, root.Put(t.Context(), layout.Marker, []byte(c.data)))
		_, found, err := marker.Read(t.Context(), root)
		require.True(t, found, name)
		require.ErrorIs(t, err, c.want, name)
	}
}

func TestNoMarkerMeansFormat2(t *testing.T) {
	m, found, err := marker.Read(t.Context(), localstore.OpenMemory().Root())
	require.NoError(t, err)
	require.False(t, found)
	require.Equal(t, marker.Marker{Format: 2, MinReaderFormat: 2}, m)
}

func FuzzMarker(f *testing.F) {
	for data := range readable {
		f.Add([]byte(data))
	}
	for _, data := range garbled {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := marker.Parse(data)
		if err != nil {
			require.ErrorIs(t, err, marker.ErrGarbled)
			require.Less(t, len(err.Error()), 200, "the message must not quote the record")
			require.Zero(t, m)
			return
		}
		require.True(t, json.Valid(data))
		require.Positive(t, m.Format)
		require.Positive(t, m.MinReaderFormat)

		written := m
		written.WrittenBy = string(data[:min(len(data), 1024)]) // no name can change the numbers
		again, err := marker.Parse(written.Encode())
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
