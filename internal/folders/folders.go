// Package folders finds out which of a datastore's top folders are namespaces, and
// which index each has.
package folders

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// Folder is the root, or a top folder whose name could be a namespace's.
type Folder struct {
	Name       string // empty for the root
	Legacy     bool   // it has a legacy index
	Sharded    bool   // it has something under _index/
	Registered bool   // swamp has registered it

	inside []string
}

// Describe looks at one folder.
func Describe(ctx context.Context, objects *controlplane.Objects, name string) (Folder, error) {
	base := layout.Base(name)
	files, inside, err := objects.ListFolder(ctx, base)
	has := func(file string) bool {
		return slices.ContainsFunc(files, func(o controlplane.ObjectInfo) bool { return o.Key == base+file })
	}
	f := Folder{Name: name, Legacy: has(layout.LegacyIndex), Registered: has(layout.Registration), inside: inside}
	if slices.Contains(inside, base+layout.IndexFolder) { // on some services a folder outlasts its last object
		files, err = objects.List(ctx, base+layout.IndexFolder)
		f.Sharded = len(files) > 0
	}
	return f, err
}

// All describes the root, and then each folder in it, sorted.
func All(ctx context.Context, objects *controlplane.Objects) ([]Folder, error) {
	root, err := Describe(ctx, objects, "")
	if err != nil {
		return nil, err
	}
	all := []Folder{root}
	for _, folder := range root.inside {
		if name := strings.TrimSuffix(folder, "/"); layout.IsNamespace(name) {
			all = append(all, Folder{Name: name})
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := 1; i < len(all); i++ {
		group.Go(func() (err error) {
			all[i], err = Describe(ctx, objects, all[i].Name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return all, nil
}
