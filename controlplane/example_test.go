package controlplane_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/localstore"
)

func Example() {
	ctx := context.Background()
	d := localstore.OpenMemory()
	defer d.Close()

	// Of all who try to create a record, one succeeds.
	for _, name := range []string{"alice", "bob"} {
		created, err := d.Root().PutIfAbsent(ctx, "jobs/nightly", []byte(name))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name, created)
	}

	_, err := d.Root().Get(ctx, "jobs/weekly")
	fmt.Println(errors.Is(err, controlplane.ErrNotFound))
	// Output:
	// alice true
	// bob false
	// true
}
