package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

// The cases for what a driver owes beyond the five methods.

func (b *backEnd) cases(everyCondition bool) []testCase {
	if b == nil {
		return nil
	}
	on := func(run func(context.Context, *controlplane.Objects, string) error) func(*trial, context.Context) error {
		return func(t *trial, ctx context.Context) error {
			d, err := b.datastore(ctx)
			if err != nil {
				return err
			}
			return errors.Join(run(ctx, d.Objects(), t.name+"/"), removeObjects(ctx, d.Objects(), t.name+"/"))
		}
	}
	cases := []testCase{
		{name: "driver-swap", run: on(swap), fix: "Pass the condition on to the service, and give one version, which changes with the bytes, from every method"},
		{name: "driver-metadata", run: on(metadata), fix: "Store the metadata with the bytes, in place of any before"},
		{name: "driver-folders", run: on(listFolders), fix: "Honour ListOptions.ByFolder, and end each folder's whole name in a slash"},
		{name: "driver-swap-race", run: (*trial).swapRace, fix: "Use the service's own conditional write, and not a check of the version followed by a write"},
		{name: "driver-ranges", run: b.onBareObject(bareObject.ranges), fix: "Return exactly the bytes that were asked for, with the version of the object that they come from"},
		{name: "driver-parts", run: b.onBareObject(bareObject.parts), fix: "Join the parts by their indexes, and store them with the metadata in one step, if the condition holds at that moment"},
	}
	if everyCondition {
		cases = append(cases, testCase{name: "driver-conditions", run: (*trial).conditions, fix: "Pass every condition on to the service, and let none hold for a missing key"})
	}
	return cases
}

// conditions asks the bare driver, since a store makes up for a delete that has no condition.
func (t *trial) conditions(ctx context.Context) error {
	d, err := t.harness.backEnd.datastore(ctx)
	if err != nil {
		return err
	}
	key := t.key("record")
	stale, err := d.Root().Create(ctx, key, []byte("first"))
	if err != nil {
		return err
	}
	bucket, prefix := private.Of(d).Driver()
	return inOrder(ctx,
		t.root.put(key, "second"),
		attempt(func(ctx context.Context) error {
			return bucket.Delete(ctx, prefix+layout.Control+"/"+key, driver.DeleteOptions{Condition: driver.Condition{Kind: driver.IfVersion, Version: stale}})
		}),
		explained("a delete of a stale version took effect", t.root.holds(key, "second")),
		t.root.remove(key),
		attempt(func(ctx context.Context) error {
			_, err := d.Root().PutIfVersion(ctx, key, []byte("third"), stale)
			return err
		}),
		explained("a swap created a missing record", t.root.lacks(key)))
}

// swapRace uses records, so that the trial removes them.
func (t *trial) swapRace(ctx context.Context) error {
	racers := make([]*controlplane.Store, t.racers())
	for i := range racers {
		d, err := t.harness.backEnd.datastore(ctx)
		if err != nil {
			return err
		}
		racers[i] = d.Root()
	}
	return t.races(ctx, "swapped", len(racers), func(key string) (entry, error) {
		version, err := racers[0].Create(ctx, key, []byte("before the race"))
		return func(i int, data []byte) (bool, error) {
			_, err := racers[i].PutIfVersion(ctx, key, data, version)
			if errors.Is(err, controlplane.ErrConflict) {
				return false, nil
			}
			return err == nil, err
		}, err
	})
}

func body(data string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(data), 0, int64(len(data)))
}

func swap(ctx context.Context, objects *controlplane.Objects, folder string) error {
	key := folder + "object"
	first, err := objects.Create(ctx, key, body("first"), nil)
	if err != nil {
		return err
	}
	second, err := objects.PutIfVersion(ctx, key, body("again"), nil, first)
	if err != nil {
		return fmt.Errorf("a swap from the current version failed: %w", err)
	}
	if _, err := objects.PutIfVersion(ctx, key, body("third"), nil, first); !errors.Is(err, controlplane.ErrConflict) {
		return errors.Join(errors.New("a swap from a stale version should give ErrConflict"), err)
	}
	stat, err := objects.Stat(ctx, key)
	if err != nil {
		return err
	}
	listed, err := objects.List(ctx, folder)
	if err == nil && (stat.Version != second || len(listed) != 1 || listed[0].Version != second) {
		return errors.New("both Stat and List should give the version that the write returned")
	}
	if err != nil {
		return err
	}
	stream, read, err := objects.Open(ctx, key)
	if err != nil {
		return err
	}
	defer stream.Close()
	if size := int64(len("again")); read.Version != second || stat.Size != size || listed[0].Size != size {
		return errors.New("Read should give the version that the write returned, and Stat and List the object's size") //nolint:staticcheck // Read is a method's name
	}
	return nil
}

func metadata(ctx context.Context, objects *controlplane.Objects, folder string) error {
	for _, want := range []map[string]string{{"first": "1", "both": "A b"}, {"both": "c"}} {
		if _, err := objects.Put(ctx, folder+"object", body("the same bytes"), want); err != nil {
			return err
		}
		stat, err := objects.Stat(ctx, folder+"object")
		if err != nil {
			return err
		}
		if !maps.Equal(stat.Metadata, want) {
			return fmt.Errorf("the metadata from Stat is %q and should be %q: without it, a lost reply cannot be settled", stat.Metadata, want)
		}
	}
	return nil
}

func listFolders(ctx context.Context, objects *controlplane.Objects, folder string) error {
	for _, key := range []string{"top", "inner/one", "inner/deeper/two"} {
		if _, err := objects.Put(ctx, folder+key, body(key), nil); err != nil {
			return err
		}
	}
	files, folders, err := objects.ListFolder(ctx, folder)
	if err == nil && (len(files) != 1 || files[0].Key != folder+"top" || !slices.Equal(folders, []string{folder + "inner/"})) {
		return fmt.Errorf("a listing by folder gave %d objects and the folders %q, where there is one of each", len(files), folders)
	}
	return err
}

func removeObjects(ctx context.Context, objects *controlplane.Objects, folder string) error {
	ctx, cancel := pace.Outlast(ctx, cleanUpLimit)
	defer cancel()
	left, err := objects.List(ctx, folder)
	for _, object := range left {
		err = errors.Join(err, objects.Delete(ctx, object.Key))
	}
	return err
}
