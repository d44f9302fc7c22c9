package cachesync

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// neverSynced reports whether a file, or a folder if the path ends in a slash,
// stays out of the sync both ways. The state's folder is matched in any case,
// since the file system may be.
func neverSynced(path string) bool {
	top, _, _ := strings.Cut(path, "/")
	return strings.EqualFold(top, stateFolder) || index.NeverSynced(path)
}

// isInside reports whether a path names something in the directory on this system.
func isInside(path string) bool {
	_, err := filepath.Localize(path)
	return err == nil && path != "."
}

// checkPath returns an error unless a path can be both a local file and a key.
func (s *Service) checkPath(path string) error {
	if err := layout.CheckKey(path, s.baseLen); err != nil {
		return err
	}
	if layout.InControl(s.base + path) {
		return fmt.Errorf("%w: it would be inside a control plane's %s", controlplane.ErrInvalidKey, layout.Control)
	}
	if top, inner, _ := strings.Cut(path, "/"); s.base == "" && layout.IsNamespace(top) &&
		(inner == layout.LegacyIndex || strings.HasPrefix(inner, layout.IndexFolder)) {
		return fmt.Errorf("%w: in a solo datastore it would make %q a namespace", controlplane.ErrInvalidKey, top)
	}
	if !isInside(path) {
		return errors.New("it cannot be a file's name on this system")
	}
	return index.CheckShard(index.ShardOf(path), s.baseLen)
}

// parents yields the folders that a path is in, outermost first.
func parents(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i]) {
				return
			}
		}
	}
}

// foldersOf returns every folder that any of the paths is in.
func foldersOf(paths iter.Seq[string]) map[string]bool {
	all := map[string]bool{}
	for path := range paths {
		for folder := range parents(path) {
			all[folder] = true
		}
	}
	return all
}
