package localstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/bucketplane/bucketplane/localstore"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "datastore")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// Each handle could be in a process of its own.
	ctx := context.Background()
	for _, name := range []string{"alice", "bob"} {
		d, err := localstore.Open(ctx, localstore.Config{Dir: dir})
		if err != nil {
			log.Fatal(err)
		}
		created, err := d.Root().PutIfAbsent(ctx, "jobs/nightly", []byte(name))
		fmt.Println(name, created, err)
		d.Close()
	}
	// Output:
	// alice true <nil>
	// bob false <nil>
}
