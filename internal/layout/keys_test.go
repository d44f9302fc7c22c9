package layout_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
)

func FuzzKey(f *testing.F) {
	for _, key := range []string{
		"", "a", "a/b", "/a", "a/", "a//b", ".", "a/../b", "...", "a b+%2F?#&é", "a\x00", "\u0085", "\xff", " /p/ ", "/ p", "/ /",
		"_control/writer/x", "infra/_control/x", "a/b/_control", "infra-1", strings.Repeat("k", layout.MaxKey),
	} {
		f.Add(key, uint16(0))
		f.Add(key, uint16(layout.MaxKey-1))
	}
	f.Fuzz(func(t *testing.T, key string, used uint16) {
		// io/fs has the same rules for segments and UTF-8, written independently.
		valid := fs.ValidPath(key) && key != "." && !strings.ContainsFunc(key, unicode.IsControl) && int(used)+len(key) <= layout.MaxKey
		if err := layout.CheckKey(key, int(used)); valid {
			require.NoError(t, err)
			for end := range key {
				require.NoError(t, layout.CheckListPrefix(key[:end], int(used)), "every start of a key can be listed")
			}
			require.NoError(t, layout.CheckListPrefix(key, int(used)))
		} else {
			require.ErrorIs(t, err, driver.ErrInvalidKey)
		}

		segments := strings.Split(strings.ReplaceAll(key, `\`, "/"), "/")
		require.Equal(t, slices.Contains(segments[:min(2, len(segments))], layout.Control), layout.InControl(key))
		if layout.IsNamespace(key) {
			require.Len(t, segments, 1)
			require.NoError(t, layout.CheckKey(key, layout.MaxKey-64))
			require.False(t, layout.InControl(key))
		}

		prefix, err := layout.CleanPrefix(key)
		if err != nil {
			require.ErrorIs(t, err, driver.ErrInvalidKey)
			return
		}
		require.NoError(t, layout.CheckKey(prefix+layout.Control+"/x", 0))
		for _, spelling := range []string{prefix, strings.TrimSuffix(prefix, "/"), "/" + prefix} {
			again, err := layout.CleanPrefix(spelling)
			require.NoError(t, err)
			require.Equal(t, prefix, again, "%q names another datastore", spelling)
		}
	})
}
