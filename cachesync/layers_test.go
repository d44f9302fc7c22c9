package cachesync_test

import (
	"go/build"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestThePartsOfTheSyncDoNotKnowEachOther(t *testing.T) {
	t.Parallel()
	parts := []string{"plan", "remote", "state", "worktree"}
	for _, part := range parts {
		pkg, err := build.ImportDir("internal/"+part, 0)
		require.NoError(t, err)
		for _, imported := range pkg.Imports {
			require.NotContains(t, parts, path.Base(imported), "%s imports it", part)
			if part == "plan" {
				require.True(t, slices.Contains([]string{"cmp", "maps", "slices", "strings"}, imported), "plan must do no I/O, and imports %s", imported)
			}
		}
	}
}
