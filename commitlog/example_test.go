package commitlog_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/localstore"
)

// The holder of the lease opens the log with its fence, and appends.
func Example() {
	ctx, datastore := context.Background(), localstore.OpenMemory()
	orders, err := commitlog.New(datastore.Provider(), "orders", commitlog.Options{})
	if err != nil {
		log.Fatal(err)
	}
	writer, err := lease.New(datastore.Provider(), lease.Options{Floor: orders.Floor})
	if err != nil {
		log.Fatal(err)
	}
	err = writer.Run(ctx, func(ctx context.Context, hold *lease.Hold) error {
		w, err := orders.Open(ctx, hold.Fence())
		if err != nil {
			return err
		}
		_, err = w.Append(ctx, []byte("one tea"), []byte("two coffees"))
		return errors.Join(err, w.Close(hold.Context())) // which outlasts a signal that ends ctx
	})
	if err != nil {
		log.Fatal(err)
	}

	for entry, err := range orders.Entries(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d, under fence %d: %s\n", entry.Index, entry.Fence, entry.Data)
	}
	// Output:
	// 1, under fence 1: one tea
	// 2, under fence 1: two coffees
}

// replay loads the snapshot, and applies the entries after it.
func replay(ctx context.Context, orders *commitlog.Log, load, apply func([]byte)) error {
	snapshot, err := orders.Snapshot(ctx)
	if err != nil {
		return err
	}
	load(snapshot.Data)
	for entry, err := range orders.Entries(ctx, snapshot.Index) {
		if err != nil {
			return err // after ErrCompacted, call replay again
		}
		apply(entry.Data)
	}
	return nil
}

func ExampleWriter_Compact() {
	ctx := context.Background()
	orders, _ := commitlog.New(localstore.OpenMemory().Provider(), "orders", commitlog.Options{})
	w, _ := orders.Open(ctx, 1)
	last, _ := w.Append(ctx, []byte("tea"), []byte("tea"))
	if err := w.Compact(ctx, last, []byte("2 teas")); err != nil {
		log.Fatal(err)
	}
	_, _ = w.Append(ctx, []byte("coffee"))

	show := func(data []byte) { fmt.Println(string(data)) }
	fmt.Println(replay(ctx, orders, show, show))
	// Output:
	// 2 teas
	// coffee
	// <nil>
}

// A snapshot of up to 64 GiB is stored from a stream, and read as one.
func ExampleWriter_CompactFrom() {
	ctx := context.Background()
	orders, _ := commitlog.New(localstore.OpenMemory().Provider(), "orders", commitlog.Options{})
	w, _ := orders.Open(ctx, 1)
	last, _ := w.Append(ctx, []byte("tea"))
	state := strings.NewReader(strings.Repeat("tea\n", 5_000_000))

	if err := w.CompactFrom(ctx, last, state); err != nil {
		log.Fatal(err)
	}
	index, snapshot, err := orders.OpenSnapshot(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer snapshot.Close()
	size, err := io.Copy(io.Discard, snapshot)
	fmt.Println(index, size, err)
	// Output: 1 20000000 <nil>
}

// Before a writer answers from its own state, it makes sure that it has not been replaced.
func ExampleWriter_Confirm() {
	ctx := context.Background()
	orders, _ := commitlog.New(localstore.OpenMemory().Provider(), "orders", commitlog.Options{})
	w, _ := orders.Open(ctx, 1)
	fmt.Println(w.Confirm(ctx))

	_, _ = orders.Open(ctx, 2)
	fmt.Println(errors.Is(w.Confirm(ctx), commitlog.ErrFenced))
	// Output:
	// <nil>
	// true
}
