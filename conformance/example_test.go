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
	fmt.Println(report.Cases[0].Outcome, report.Cases[0].Name)
	fmt.Println(report.Err())
	// Output:
	// passed namespaced-push
	// <nil>
}
