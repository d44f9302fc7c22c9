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

	if err := os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("hello"), 0o666); err != nil {
		log.Fatal(err)
	}

	service, err := cachesync.New(datastore, cachesync.Config{Dir: dir, Namespace: "infra", Ignore: []string{".git", ".env"}})
	if err != nil {
		log.Fatal(err)
	}
	result, err := service.Sync(ctx, cachesync.SyncOptions{})
	if err != nil {
		log.Fatal(err) // the result names each conflict, and each path that failed
	}
	fmt.Println("uploaded", result.Pushed.Copied)
	// Output: uploaded [notes.txt]
}
