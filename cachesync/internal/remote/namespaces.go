package remote

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// The root's files share the prefix with the namespaces' folders. So whatever reads or
// writes at the root, a solo sync or the fallback for inherited files, must stay out of those.

// ErrInNamespace is the warning for a path that a solo sync leaves alone.
var ErrInNamespace = errors.New("its top folder is a namespace in the bucket, which a solo sync leaves alone")

// ForeignFolders returns those top folders of the paths that a solo sync must stay out of.
// A namespace's sync has none.
func (b *Bucket) ForeignFolders(ctx context.Context, among iter.Seq[string]) (paths.Set, error) {
	if !b.isSolo() {
		return nil, nil
	}
	tops := paths.Set{}
	for path := range among {
		tops[paths.TopFolder(path)] = true
	}
	err := parallel.Each(ctx, b.config.Concurrency, slices.Collect(maps.Keys(tops)), func(ctx context.Context, top string) error {
		_, err := b.isNamespace(ctx, top)
		return err
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.namespaces), err
}

// isNamespace reports whether one of the datastore's top folders is a namespace. It asks
// the bucket once in a run.
func (b *Bucket) isNamespace(ctx context.Context, top string) (bool, error) {
	if !layout.IsNamespace(top) {
		return false, nil
	}
	answer, err, _ := b.asking.Do(top, func() (any, error) { // any: as singleflight demands
		b.mu.Lock()
		answer, known := b.namespaces[top]
		b.mu.Unlock()
		if known {
			return answer, nil
		}
		answer, err := b.hasSignsOfANamespace(ctx, top+"/")
		if err == nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.namespaces[top] = answer
		}
		return answer, err
	})
	return answer.(bool), err
}

// hasSignsOfANamespace asks for each sign by name, since the folder may hold thousands of files.
func (b *Bucket) hasSignsOfANamespace(ctx context.Context, folder string) (bool, error) {
	var registration, legacyIndex controlplane.ObjectInfo
	var shards []controlplane.ObjectInfo
	err := parallel.Together(
		func() (err error) { registration, err = b.stat(ctx, folder+layout.Registration); return err },
		func() (err error) { legacyIndex, err = b.stat(ctx, folder+layout.LegacyIndex); return err },
		func() (err error) { shards, err = b.objects.List(ctx, folder+layout.IndexFolder); return err })
	return registration.Version != "" || legacyIndex.Version != "" || len(shards) > 0, err
}
