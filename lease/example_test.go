package lease_test

import (
	"context"
	"fmt"
	"log"

	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/localstore"
)

func Example() {
	datastore := localstore.OpenMemory() // or anystore.Open(ctx, "s3://acme/prod", …)
	writer, err := lease.New(datastore.Provider(), lease.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		err := writer.Run(context.Background(), func(ctx context.Context, hold *lease.Hold) error {
			// Claim the database with the fence, then write to it until ctx ends.
			fmt.Println("writing under fence", hold.Fence())
			return ctx.Err()
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// writing under fence 1
	// writing under fence 2
}
