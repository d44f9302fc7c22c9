package cachesync_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/localstore"
)

func Example() {
	ctx := context.Background()
	datastore := localstore.OpenMemory() // or anystore.Open(ctx, "s3://acme/prod", …)
	dir, err := os.MkdirTemp("", "cache")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	service, err := cachesync.New(datastore, cachesync.Config{Dir: dir, Namespace: "infra"})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := service.Pull(ctx, cachesync.Options{}); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("hello"), 0o666); err != nil {
		log.Fatal(err)
	}
	result, err := service.Push(ctx, cachesync.Options{})
	if err != nil {
		log.Fatal(err) // result.Conflicts and result.Failures name the files
	}
	fmt.Println("uploaded", result.Copied)
	// Output: uploaded [notes.txt]
}
