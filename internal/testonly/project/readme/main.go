// Command readme is the README's example.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/lease"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	datastore, err := anystore.Open(ctx, "./demo-datastore", controlplane.Options{}) // or s3://acme/prod
	if err != nil {
		return err
	}
	defer datastore.Close()
	orders, err := commitlog.New(datastore.Provider(), "orders", commitlog.Options{})
	if err != nil {
		return err
	}
	writer, err := lease.New(datastore.Provider(), lease.Options{Floor: orders.Floor}) // fences stay above the log's
	if err != nil {
		return err
	}
	return writer.Run(ctx, func(ctx context.Context, hold *lease.Hold) error { // ctx ends if the lease is lost
		w, err := orders.Open(ctx, hold.Fence()) // no earlier holder can append after this
		if err != nil {
			return err
		}
		index, err := w.Append(ctx, []byte("one tea"))
		if err == nil {
			fmt.Println("committed entry", index, "under fence", hold.Fence())
		}
		return errors.Join(err, w.Close(hold.Context())) // which outlasts a signal that ends ctx
	})
}
