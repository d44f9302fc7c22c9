package migrate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// BackToRoot returns the logs, and the periods in which jobs were done, that an old client's
// migration has carried into a namespace. Stop the logs' writers first. It overwrites nothing,
// and if it is killed, it can be repeated before they start again. A datastore of its own whose
// prefix is the namespace's folder looks just the same, and would lose its logs.
//
// A log is returned whole or not at all. If it has been written at the root since, and the two
// copies cannot be shown to be one history, the keys at which they clash are among the Conflicts,
// and its other records are Kept. So are the records of named leases, always: an old mark of a
// release would free a lease that someone holds now, and a lease goes on above moved fences by itself.
func BackToRoot(ctx context.Context, d *controlplane.Datastore, namespace string, o Options) (Report, error) {
	source, err := o.namespaceOf(d, namespace)
	if err != nil {
		return Report{}, err
	}
	keys, err := source.List(ctx, layout.Own)
	if err != nil {
		return Report{}, err
	}
	m := mover{from: source, to: d.Root(), dryRun: o.DryRun}
	fates := make([]fate, len(keys))
	logs := map[string][]string{}
	for i, key := range keys {
		if name, ok := layout.OwnerOf(layout.Logs, key); ok {
			logs[name] = append(logs[name], key)
		} else if strings.HasPrefix(key, layout.Leases) {
			fates[i] = kept
		}
	}

	for _, name := range slices.Sorted(maps.Keys(logs)) {
		first := slices.Index(keys, logs[name][0]) // a log's keys are in a row, since the list is sorted
		log := movedLog{mover: m, options: o, folder: layout.LogNamed(name), keys: logs[name]}
		if err := log.bringBack(ctx, fates[first:first+len(log.keys)]); err != nil {
			return report(keys, fates), fmt.Errorf("return the log %q: %w", name, err)
		}
	}
	err = o.forEach(ctx, len(keys), func(ctx context.Context, i int) (err error) {
		if strings.HasPrefix(keys[i], layout.Done) {
			fates[i], err = m.move(ctx, keys[i])
		}
		return err
	})
	return report(keys, fates), err
}

// movedLog is one log's records in a namespace.
type movedLog struct {
	mover
	options Options
	folder  layout.LogFolder
	keys    []string
}

// bringBack sets the fate of each of the log's keys.
func (l movedLog) bringBack(ctx context.Context, fates []fate) error {
	atRoot, err := l.to.List(ctx, l.folder.Path)
	if err != nil {
		return err
	}
	clashes, err := l.findClashes(ctx, atRoot)
	if err != nil {
		return err
	}
	if slices.Contains(clashes, true) {
		for i, clash := range clashes {
			fates[i] = kept
			if clash {
				fates[i] = conflicting
			}
		}
		return nil
	}
	if !l.dryRun {
		if err := l.copyAll(ctx, atRoot); err != nil {
			return err
		}
	}
	// Only now that the root has all of it does the namespace lose any.
	return l.options.forEach(ctx, len(l.keys), func(ctx context.Context, i int) error {
		if !l.dryRun {
			if err := l.from.Delete(ctx, l.keys[i]); err != nil {
				return err
			}
		}
		fates[i] = moved
		return nil
	})
}

// findClashes reports, for each key, whether it shows that the root has another history.
func (l movedLog) findClashes(ctx context.Context, atRoot []string) ([]bool, error) {
	clashes := make([]bool, len(l.keys))
	err := l.options.forEach(ctx, len(l.keys), func(ctx context.Context, i int) error {
		if !holds(atRoot, l.keys[i]) {
			return nil
		}
		ours, theirs, err := l.readBoth(ctx, l.keys[i], l.keys[i])
		clashes[i] = !bytes.Equal(ours, theirs)
		return err
	})
	last := lastSlot(l.folder, l.keys)
	if err != nil || last == 0 || lastSlot(l.folder, atRoot) <= last || holds(atRoot, l.folder.Slot(last)) {
		return clashes, err
	}

	// The root goes on beyond the namespace. That is one history only if the next slot, whose
	// first line holds the checksum of the one before, is there and names the namespace's last.
	before, after, err := l.readBoth(ctx, l.folder.Slot(last), l.folder.Slot(last+1))
	if err != nil && !errors.Is(err, controlplane.ErrNotFound) {
		return nil, err
	}
	header, _, _ := bytes.Cut(after, []byte("\n"))
	checksum := hex.EncodeToString(before[max(len(before)-sha256.Size, 0):])
	clashes[slices.Index(l.keys, l.folder.Slot(last))] = !bytes.Contains(header, []byte(`"`+checksum+`"`))
	return clashes, nil
}

func (l movedLog) readBoth(ctx context.Context, inNamespace, atRoot string) (ours, theirs []byte, err error) {
	if ours, err = l.from.Get(ctx, inNamespace); err != nil {
		return nil, nil, err
	}
	theirs, err = l.to.Get(ctx, atRoot)
	return ours, theirs, err
}

func (l movedLog) copyAll(ctx context.Context, atRoot []string) error {
	for _, stage := range returnOrder(l.folder, l.keys) {
		err := l.options.forEach(ctx, len(stage), func(ctx context.Context, i int) error {
			if holds(atRoot, stage[i]) {
				return nil
			}
			data, err := l.from.Get(ctx, stage[i])
			if err == nil {
				_, err = l.copy(ctx, stage[i], data, "")
			}
			if errors.Is(err, controlplane.ErrConflict) {
				return fmt.Errorf("%s was written at the root meanwhile: stop the log's writers, and run this again", stage[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// returnOrder sorts a log's keys into stages, of which each must be done before the next.
//
// With its last slot back and its start not, the log is refused as one that has lost its start.
// So nobody can open it while it is incomplete, and append in the place of a slot that is still
// to come. Its start is its marks, of which the highest comes first, and its first slot.
func returnOrder(folder layout.LogFolder, keys []string) [][]string {
	lastNumber := lastSlot(folder, keys)
	var last, middle, first []string
	var marks [][]string
	for _, key := range slices.Backward(keys) {
		switch number := folder.ParseSlot(key); {
		case number == 1:
			first = append(first, key)
		case number > 1 && number == lastNumber:
			last = append(last, key)
		case strings.HasPrefix(key, folder.Marks()):
			marks = append(marks, []string{key})
		default:
			middle = append(middle, key)
		}
	}
	return slices.Concat([][]string{last, middle}, marks, [][]string{first})
}

func lastSlot(folder layout.LogFolder, keys []string) (last int64) {
	for _, key := range keys {
		last = max(last, folder.ParseSlot(key))
	}
	return last
}

func holds(sorted []string, key string) bool {
	_, found := slices.BinarySearch(sorted, key)
	return found
}
