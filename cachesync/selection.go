package cachesync

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/controlplane"
)

// selection is the files and folders that the user named.
type selection []string

func selectPaths(given []string) (named selection, err error) {
	for _, spelt := range given {
		name := path.Clean(filepath.ToSlash(spelt))
		if spelt == "" || (name != "." && !paths.IsInside(name)) {
			return nil, fmt.Errorf("%w: %.300q is not a path in the directory, relative to it", controlplane.ErrInvalidKey, spelt)
		}
		named = append(named, name)
	}
	return named, nil
}

// covers reports whether a path is named, is in a folder that is, or belongs to the same
// database as a file that is.
func (named selection) covers(path string) bool {
	return slices.ContainsFunc(named, func(name string) bool {
		return paths.IsAtOrBelow(path, name) || paths.DatabaseOf(path) == paths.DatabaseOf(name)
	})
}

func errNothingAt(source string) error {
	return fmt.Errorf("%w: %s has nothing at that path, which is relative to the synced directory", controlplane.ErrNotFound, source)
}
