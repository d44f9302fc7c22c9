package conformance_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/localstore"
)

// In a test, hand the same harness to Run.
func ExampleCheck() {
	dir, err := os.MkdirTemp("", "conformance")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	open := func(ctx context.Context) (*controlplane.Datastore, error) {
		return localstore.Open(ctx, localstore.Config{Dir: filepath.Join(dir, "datastore")})
	}
	report := conformance.Check(context.Background(), conformance.ForDatastore(open, filepath.Join(dir, "scratch")))
	for _, c := range report.Cases {
		fmt.Println(c.Outcome, c.Name)
	}
	fmt.Println(report.Err())
	// Output:
	// passed namespaced-push
	// passed round-trip
	// passed overwrite
	// passed empty-record
	// passed second-handle
	// passed list-by-prefix
	// passed repeated-delete
	// passed create-only
	// passed create-race
	// passed missing-record
	// passed ended-context
	// passed namespace-isolation
	// passed driver-swap
	// passed driver-metadata
	// passed driver-folders
	// passed declaration
	// <nil>
}
