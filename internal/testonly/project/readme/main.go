// Command readme is the README's example.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/lease"
)

func main() {
	ctx := context.Background()
	datastore, err := anystore.Open(ctx, "./demo-datastore", controlplane.Options{}) // or s3://acme/prod
	if err != nil {
		log.Fatal(err)
	}
	writer, err := lease.New(datastore.Provider(), lease.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = writer.Run(ctx, func(ctx context.Context, hold *lease.Hold) error {
		fmt.Println("the only writer, under fence", hold.Fence())
		return ctx.Err() // ctx ends if the lease is lost
	})
	if err != nil {
		log.Fatal(err)
	}
}
