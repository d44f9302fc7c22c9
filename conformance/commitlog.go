package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// commitLog runs a real log, with a handle for each of two writers.
func (t *trial) commitLog(ctx context.Context) error {
	if !t.provider.Capabilities().DatastoreWideLease {
		return skip("the provider does not declare datastoreWideLease")
	}
	probed, err := t.requireEmptyRoot(ctx) // its push could take other people's records
	if err != nil {
		return err
	}
	if !probed {
		t.own(t.root, layout.Probe)
	}
	folder := layout.Logs + t.name + "/"
	defer t.ownFolder(ctx, t.root, folder)

	var log *commitlog.Log
	var stale, current *commitlog.Writer
	open := func(w **commitlog.Writer, fence int64) step {
		return func(ctx context.Context) error {
			p, err := t.open(ctx)
			if err == nil {
				log, err = commitlog.New(p, t.name, commitlog.Options{})
			}
			if err == nil {
				*w, err = log.Open(ctx, fence)
			}
			return err
		}
	}
	commit := func(w **commitlog.Writer, data string) step {
		return func(ctx context.Context) error {
			_, err := (*w).Append(ctx, []byte(data))
			return err
		}
	}
	compact := func(ctx context.Context) error { return current.Compact(ctx, current.Last(), []byte("a snapshot")) }
	return inOrder(ctx,
		open(&stale, 1), commit(&stale, "first"), t.pullAndPush(folder), commit(&stale, "second"),
		open(&current, 2), func(ctx context.Context) error { return holdsEntries(ctx, log, "first", "second") },
		commit(&current, "third"), compact, commit(&current, "fourth"), compact, commit(&current, "fifth"),
		func(ctx context.Context) error {
			if err := commit(&stale, "stale")(ctx); !errors.Is(err, commitlog.ErrFenced) {
				return errors.Join(errors.New("a writer that has been replaced should get ErrFenced"), err)
			}
			return errors.Join(current.Close(ctx), holdsEntries(ctx, log, "a snapshot", "fifth"))
		})
}

// holdsEntries expects a log's snapshot, if it has one, and then its entries.
func holdsEntries(ctx context.Context, log *commitlog.Log, want ...string) error {
	snapshot, err := log.Snapshot(ctx)
	if err != nil {
		return err
	}
	var got []string
	if snapshot.Index > 0 {
		got = append(got, string(snapshot.Data))
	}
	for entry, err := range log.Entries(ctx, snapshot.Index) {
		if err != nil {
			return err
		}
		got = append(got, string(entry.Data))
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("a log reads as %q, and should read as %q", got, want)
	}
	return nil
}
