package localstore

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/disk"
)

func FuzzObjectFile(f *testing.F) {
	for _, seed := range []string{
		`{"key":"a/b","version":"V","size":3,"metadata":{"sha256":"abc"}}` + "\nabc",
		`{"key":"a","version":"V","size":0}` + "\n",
		`{"key":"a","version":"V","size":9}` + "\nshort",
		`{"key":"a","version":"V","size":-1}` + "\n",
		`{"key":"../../a","size":0}` + "\n",
		"null\n", "", strings.Repeat("[", 1000) + "\n",
	} {
		f.Add([]byte(seed))
	}
	path := filepath.Join(f.TempDir(), "fuzz"+objectSuffix)
	read := func(t *testing.T, file []byte) (header, []byte, error) {
		require.NoError(t, os.WriteFile(path, file, 0o600))
		o, err := openObject(disk.System, path)
		if err != nil {
			return header{}, nil, err
		}
		defer o.Close()
		data, err := io.ReadAll(o.File)
		require.NoError(t, err)
		return o.header, data, nil
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		require.True(t, filepath.IsLocal(pathOf(string(file))), "no key may lead out of the store")

		if h, data, err := read(t, file); err != nil {
			require.ErrorContains(t, err, "is damaged")
		} else {
			_, rest, _ := bytes.Cut(file, []byte("\n"))
			require.Equal(t, string(rest), string(data))
			require.EqualValues(t, len(data), h.Size)
			require.NotEmpty(t, h.Version)
		}

		// Any bytes can be an object's, and a file that lost its end is never one.
		want := header{Key: "k", Version: "V", Size: int64(len(file))}
		var stored bytes.Buffer
		require.NoError(t, writeObject(&stored, want, bytes.NewReader(file)))
		h, data, err := read(t, stored.Bytes())
		require.NoError(t, err)
		require.Equal(t, want, h)
		require.Equal(t, string(file), string(data))
		_, _, err = read(t, stored.Bytes()[:stored.Len()-1])
		require.Error(t, err)
	})
}
