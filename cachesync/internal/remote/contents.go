package remote

import (
	"context"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// IsFile reports whether an object is one that the index should have an entry for.
func IsFile(path string) bool { return !paths.NeverSynced(path) && path != index.CatalogExport }

// eachObject visits the namespace's objects until visit returns false. It stays out of other
// namespaces, and of the folders that are never synced, but for the index's.
func (b *Bucket) eachObject(ctx context.Context, visit func(path string, info controlplane.ObjectInfo) bool) error {
	visitAll := func(objects []controlplane.ObjectInfo) bool {
		return !slices.ContainsFunc(objects, func(o controlplane.ObjectInfo) bool { return !visit(o.Key[len(b.folder):], o) })
	}
	objects, tops, err := b.objects.ListFolder(ctx, b.folder)
	if err != nil || !visitAll(objects) {
		return err
	}
	for _, top := range tops {
		name := top[len(b.folder):]
		if name != layout.IndexFolder && paths.NeverSynced(name) {
			continue
		}
		if b.isSolo() {
			if foreign, err := b.isNamespace(ctx, strings.TrimSuffix(name, "/")); err != nil {
				return err
			} else if foreign {
				continue
			}
		}
		if objects, err := b.objects.List(ctx, top); err != nil || !visitAll(objects) {
			return err
		}
	}
	return nil
}

// ListFiles describes each object that a sync would take for a file.
func (b *Bucket) ListFiles(ctx context.Context) (map[string]controlplane.ObjectInfo, error) {
	files := map[string]controlplane.ObjectInfo{}
	err := b.eachObject(ctx, func(path string, info controlplane.ObjectInfo) bool {
		if IsFile(path) && b.CheckPath(path) == nil {
			files[path] = info
		}
		return true
	})
	return files, err
}
