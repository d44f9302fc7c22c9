package anystore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "datastore")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// "s3://acme/prod" and "gs://acme/prod" open the same way.
	ctx := context.Background()
	d, err := anystore.Open(ctx, dir, controlplane.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	if err := d.Root().Put(ctx, "jobs/nightly", []byte("alice")); err != nil {
		log.Fatal(err)
	}
	keys, err := d.Root().List(ctx, "jobs/")
	fmt.Println(d.Provider().Type(), keys, err)
	// Output: directory [jobs/nightly] <nil>
}
