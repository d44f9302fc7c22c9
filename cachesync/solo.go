package cachesync

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/internal/folders"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// A solo datastore's files share the prefix with the namespaces' folders, so a
// solo sync must find those and stay out.

var errInNamespace = errors.New("its top folder is a namespace in the bucket, which a solo sync leaves alone")

// topFolder returns a path's outermost folder, or "" if it is in none.
func topFolder(path string) string {
	if top, _, nested := strings.Cut(path, "/"); nested {
		return top
	}
	return ""
}

// namespacesAmong returns those top folders of the paths that are namespaces.
func (r *run) namespacesAmong(ctx context.Context, paths iter.Seq[string]) (map[string]bool, error) {
	if r.config.Namespace != "" {
		return nil, nil
	}
	tops := map[string]bool{}
	for path := range paths {
		tops[topFolder(path)] = false
	}
	var mu sync.Mutex
	err := each(ctx, r.config.Concurrency, slices.Collect(maps.Keys(tops)), func(ctx context.Context, top string) error {
		foreign, err := r.isNamespace(ctx, top)
		mu.Lock()
		defer mu.Unlock()
		tops[top] = foreign
		return err
	})
	return tops, err
}

// isNamespace reports whether a solo sync must stay out of a top folder.
func (r *run) isNamespace(ctx context.Context, top string) (bool, error) {
	if r.config.Namespace != "" || !layout.IsNamespace(top) {
		return false, nil
	}
	f, err := folders.Describe(ctx, r.objects, top)
	return f.Legacy || f.Sharded || f.Registered, err
}
