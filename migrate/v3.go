package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/marker"
	"github.com/bucketplane/bucketplane/internal/probe"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/internal/version"
)

// V3Options tune [EnableV3]. The zero value is a good default.
type V3Options struct {
	// WrittenBy names the program and its version in the marker. It defaults to
	// this library's name and version.
	WrittenBy string
}

// EnableV3 opts a datastore in to format 3 by creating its format marker. It
// cannot be undone, and file sync refuses the datastore from then on. p is the
// provider that d will be used through.
//
// With a format-3 marker in place it succeeds at once. Otherwise it refuses, and
// leaves the datastore unchanged, if:
//
//   - p may not hold a lease, as [controlplane.WriterLeaseStore] says, before any request;
//   - there is a marker of another format, or a garbled one; a format-2 index at
//     the root or in a namespace; or a root record that is not datastore-wide
//     (each matches [controlplane.ErrConflict]);
//   - looking fails;
//   - the endpoint ignores create-only ([controlplane.ErrUnsupported]). This is
//     tried last, with the lease's probe record, which stays.
//
// The look and the write are not one step: stop format-2 clients first.
func EnableV3(ctx context.Context, p controlplane.Provider, d *controlplane.Datastore, o V3Options) error {
	if err := enableV3(ctx, p, d, o); err != nil {
		return fmt.Errorf("enable format 3: %w", err)
	}
	return nil
}

func enableV3(ctx context.Context, p controlplane.Provider, d *controlplane.Datastore, o V3Options) error {
	root, err := controlplane.WriterLeaseStore(p)
	if err != nil {
		return err
	}
	if d == nil || len(o.WrittenBy) > 1024 {
		return errors.New("the datastore is nil, or V3Options.WrittenBy is over 1,024 bytes")
	}
	if enabled, err := isV3(ctx, root); enabled || err != nil {
		return err
	}
	if err := refuseIndexes(ctx, d.Objects()); err != nil {
		return err
	}
	keys, err := root.List(ctx, "")
	if err != nil {
		return err
	}
	if keys = slices.DeleteFunc(keys, controlplane.IsDatastoreWide); len(keys) > 0 {
		return fmt.Errorf("%w: the root holds records that are not datastore-wide (%s): remove them, or use an empty prefix",
			controlplane.ErrConflict, text.Some(keys))
	}
	if err := probe.CreateOnly(ctx, root); err != nil {
		return err
	}

	m := marker.Marker{Format: marker.V3, MinReaderFormat: marker.V3, WrittenBy: cmp.Or(o.WrittenBy, "bucketplane "+version.String())}
	if created, err := root.PutIfAbsent(ctx, layout.Marker, m.Encode()); created || err != nil {
		return err
	}
	if enabled, err := isV3(ctx, root); enabled || err != nil { // a rival was first
		return err
	}
	return errors.New("another marker appeared and vanished: try again")
}

// isV3 reports whether a format-3 marker is in place. Any other is an error.
func isV3(ctx context.Context, root controlplane.WritableControlPlaneStore) (bool, error) {
	m, found, err := marker.Read(ctx, root)
	switch {
	case errors.Is(err, marker.ErrGarbled):
		return false, fmt.Errorf("%w: %w; it is never overwritten", controlplane.ErrConflict, err)
	case err != nil || !found:
		return false, err
	case m.Format != marker.V3:
		return false, fmt.Errorf("%w: the datastore is marked as format %d already, and a marker is never overwritten", controlplane.ErrConflict, m.Format)
	}
	return true, nil
}

// refuseIndexes fails if the root or any folder in it has a format-2 index.
func refuseIndexes(ctx context.Context, objects *controlplane.Objects) error {
	folders, err := refuseIndex(ctx, objects, "")
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, folder := range folders {
		if layout.IsNamespace(strings.TrimSuffix(folder, "/")) {
			group.Go(func() error {
				_, err := refuseIndex(ctx, objects, folder)
				return err
			})
		}
	}
	return group.Wait()
}

func refuseIndex(ctx context.Context, objects *controlplane.Objects, base string) (folders []string, err error) {
	files, folders, err := objects.ListFolder(ctx, base)
	if err != nil {
		return nil, err
	}
	found := base + layout.IndexFolder
	if slices.ContainsFunc(files, func(f controlplane.ObjectInfo) bool { return f.Key == base+layout.LegacyIndex }) {
		found = base + layout.LegacyIndex
	} else if !slices.Contains(folders, found) {
		return folders, nil
	} else if shards, err := objects.List(ctx, found); len(shards) == 0 { // a folder can outlast its last object
		return folders, err
	}
	place := "the root"
	if base != "" {
		place = fmt.Sprintf("the namespace %q", strings.TrimSuffix(base, "/"))
	}
	return nil, fmt.Errorf("%w: %s has a format-2 index (%s), whose files format 3 would cut off: use an empty prefix",
		controlplane.ErrConflict, place, found)
}
