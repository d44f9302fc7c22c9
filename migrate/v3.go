package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/folders"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/marker"
	"github.com/bucketplane/bucketplane/internal/probe"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/internal/version"
)

// V3Options tune [EnableV3]. The zero value is a good default.
type V3Options struct {
	// WrittenBy names the program and its version in the marker, in 1,024 bytes at
	// most. It defaults to this library's name and version.
	WrittenBy string
}

// EnableV3 opts a datastore in to format 3 by creating its format marker. It
// cannot be undone, and file sync refuses the datastore from then on. p is the
// provider that d will be used through, so its store must be d's root: the marker
// is written there.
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
//     tried last, with a record that is deleted again.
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
	switch store, ours := root.(*controlplane.Store); {
	case d == nil:
		return errors.New("the datastore is nil")
	case len(o.WrittenBy) > 1024:
		return errors.New("V3Options.WrittenBy is over 1,024 bytes")
	case ours && store.Location() != d.Root().Location():
		return fmt.Errorf("the provider's store is %s, and the datastore's root is %s: they must be the same", store.Location(), d.Root().Location())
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
	if keys = slices.DeleteFunc(keys, func(key string) bool { return controlplane.IsDatastoreWide(key) || probe.IsLeftOver(key) }); len(keys) > 0 {
		return fmt.Errorf("%w: the root holds records that are not datastore-wide (%s): remove them, or use an empty prefix",
			controlplane.ErrConflict, text.Some(keys))
	}
	if err := probe.CreateOnlyWithoutTrace(ctx, root); err != nil {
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
	all, err := folders.All(ctx, objects)
	i := slices.IndexFunc(all, func(f folders.Folder) bool { return f.Legacy || f.Sharded })
	if i < 0 {
		return err
	}
	place, index := "the root", layout.IndexFolder
	if all[i].Name != "" {
		place = fmt.Sprintf("the namespace %q", all[i].Name)
	}
	if all[i].Legacy {
		index = layout.LegacyIndex
	}
	return fmt.Errorf("%w: %s has a format-2 index (%s), whose files format 3 would cut off: use an empty prefix",
		controlplane.ErrConflict, place, layout.Base(all[i].Name)+index)
}
