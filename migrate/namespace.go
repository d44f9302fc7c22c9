// Package migrate makes the one-way changes to a datastore's layout: the move of
// root records into an upgraded namespace, and the opt-in to format 3. It also brings
// back what an old client's move should have left at the root.
package migrate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Options tune [RootToNamespace] and [BackToRoot]. The zero value is a good default.
type Options struct {
	// DryRun reports what would happen, and writes nothing.
	DryRun bool
	// Concurrency is how many records move at once; 32 by default.
	Concurrency int
}

// Report says what [RootToNamespace] did with the root's records. Each list is sorted.
// In that of [BackToRoot], the root and the namespace change places.
type Report struct {
	// Moved are now in the namespace, and gone from the root.
	Moved []string
	// Kept stay at the root, uncopied: the datastore-wide records, and any whose
	// key or size the namespace's store cannot take.
	Kept []string
	// Conflicts stay at the root because the namespace holds other bytes under the
	// same key. Delete whichever is stale, and run the move again.
	Conflicts []string
}

// RootToNamespace moves the root's control records into a namespace that was
// upgraded from a solo datastore. It never reads, copies or deletes a record for
// which [controlplane.IsDatastoreWide] holds, so the writer lease stays put.
//
// A solo datastore has nothing to move: the empty namespace, like any invalid one,
// gives [controlplane.ErrInvalidKey].
//
// It acts only if the namespace has a legacy index, .datastore-index.json.
// Failing to find that out is an error. A conflict is not: it is in the report. On
// an error the report has what was done so far. It is safe to kill, to repeat and
// to run twice at once, within these limits:
//
//   - Where a service ignores the condition on a delete, stop the root's writers
//     first. A record rewritten just before its delete would be lost.
//   - Two namespaces that adopt at once can split the records, or both get one.
//   - A rerun can bring back a record that was copied, then deleted from the
//     namespace, while its source was still at the root.
func RootToNamespace(ctx context.Context, d *controlplane.Datastore, namespace string, o Options) (Report, error) {
	target, err := o.namespaceOf(d, namespace)
	if err != nil {
		return Report{}, err
	}
	_, err = d.Objects().Stat(ctx, layout.Base(namespace)+layout.LegacyIndex)
	if errors.Is(err, controlplane.ErrNotFound) {
		return Report{}, nil
	}
	if err != nil {
		return Report{}, fmt.Errorf("find out whether the namespace %q was upgraded: %w", namespace, err)
	}
	keys, err := d.Root().List(ctx, "")
	if err != nil {
		return Report{}, err
	}

	m := mover{from: d.Root(), to: target, dryRun: o.DryRun}
	fates := make([]fate, len(keys))
	for i, key := range keys {
		if controlplane.IsDatastoreWide(key) {
			fates[i] = kept
		}
	}
	err = o.forEach(ctx, len(keys), func(ctx context.Context, i int) (err error) {
		if fates[i] != kept {
			fates[i], err = m.move(ctx, keys[i])
		}
		return err
	})
	return report(keys, fates), err
}

// namespaceOf checks a move's arguments, and returns the namespace's store.
func (o Options) namespaceOf(d *controlplane.Datastore, namespace string) (*controlplane.Store, error) {
	if d == nil || o.Concurrency < 0 {
		return nil, errors.New("migrate: the datastore is nil, or Options.Concurrency is negative")
	}
	return d.Namespace(namespace)
}

// forEach calls work for each number below count, side by side, until one call fails.
func (o Options) forEach(ctx context.Context, count int, work func(context.Context, int) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(cmp.Or(o.Concurrency, 32))
	for i := 0; i < count && working.Err() == nil; i++ {
		group.Go(func() error { return work(working, i) })
	}
	return cmp.Or(group.Wait(), pace.Ended(ctx))
}

type fate int

const (
	untouched fate = iota // it was gone already, or the run stopped first
	moved
	kept
	conflicting
)

func report(keys []string, fates []fate) Report {
	var r Report
	lists := map[fate]*[]string{moved: &r.Moved, kept: &r.Kept, conflicting: &r.Conflicts}
	for i, key := range keys {
		if list := lists[fates[i]]; list != nil {
			*list = append(*list, key)
		}
	}
	return r
}

type mover struct {
	from, to *controlplane.Store
	dryRun   bool
}

// move reads a record, copies it, and deletes the source at the version read. If
// the source has changed by then, it goes round again with the new value.
func (m mover) move(ctx context.Context, key string) (fate, error) {
	const rounds = 10
	var ours controlplane.Version // of the copy that this run wrote
	soFar := untouched
	for range rounds {
		source, err := m.from.Read(ctx, key)
		if errors.Is(err, controlplane.ErrNotFound) {
			return soFar, nil
		}
		if err == nil {
			ours, err = m.copy(ctx, key, source.Data, ours)
		}
		switch {
		case errors.Is(err, controlplane.ErrInvalidKey) || errors.Is(err, controlplane.ErrTooLarge):
			return kept, nil
		case errors.Is(err, controlplane.ErrConflict):
			return conflicting, nil
		case errors.Is(err, controlplane.ErrNotFound): // what refused our copy has gone
			continue
		case err != nil: // an unknown outcome too: the source stays
			return untouched, err
		case m.dryRun:
			return moved, nil
		}

		soFar = moved
		err = m.from.DeleteIfVersion(ctx, key, source.Version)
		if err == nil {
			return moved, nil
		}
		if !errors.Is(err, controlplane.ErrConflict) {
			return untouched, err
		}
	}
	return untouched, fmt.Errorf("the record %q keeps changing: stop its writer, and run the move again", key)
}

// copy makes the destination hold data, and returns the version if this run wrote
// it. It replaces only ours, an earlier copy of this run's. Other bytes in the
// way give ErrConflict.
func (m mover) copy(ctx context.Context, key string, data []byte, ours controlplane.Version) (controlplane.Version, error) {
	if !m.dryRun {
		var err error
		if ours == "" {
			ours, err = m.to.Create(ctx, key, data)
		} else {
			ours, err = m.to.PutIfVersion(ctx, key, data, ours)
		}
		if !errors.Is(err, controlplane.ErrConflict) {
			return ours, err
		}
	}
	there, err := m.to.Get(ctx, key)
	switch {
	case m.dryRun && errors.Is(err, controlplane.ErrNotFound):
		return "", nil
	case errors.Is(err, controlplane.ErrTooLarge), err == nil && !bytes.Equal(there, data):
		return "", controlplane.ErrConflict
	}
	return "", err
}
