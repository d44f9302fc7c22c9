package commitlog_test

import (
	"context"
	"crypto/rand"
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

// Data that does not fit an entry goes into an object under a new name. The object counts
// once an entry names it, so a writer that has been replaced cannot change what readers see.
func ExampleWriter_Append_largeObject() {
	ctx, datastore := context.Background(), localstore.OpenMemory()
	backups, _ := commitlog.New(datastore.Provider(), "backups", commitlog.Options{})
	w, _ := backups.Open(ctx, 1)
	body := io.NewSectionReader(strings.NewReader("a large file"), 0, 12)

	name := "_blobs/" + rand.Text()
	if _, err := datastore.Objects().Create(ctx, name, body, nil); err != nil {
		log.Fatal(err)
	}
	index, err := w.Append(ctx, []byte(name))
	fmt.Println(index, err)
	// Output: 1 <nil>
}
