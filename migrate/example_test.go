package migrate_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/bucketplane/bucketplane/localstore"
	"github.com/bucketplane/bucketplane/migrate"
)

func ExampleRootToNamespace() {
	ctx := context.Background()
	d := localstore.OpenMemory()
	for _, key := range []string{"jobs/nightly", "writer/fence-000000000001"} {
		if err := d.Root().Put(ctx, key, []byte("{}")); err != nil {
			log.Fatal(err)
		}
	}
	// A legacy index marks the namespace as upgraded from a solo datastore.
	index := strings.NewReader(`{"version":1,"entries":{}}`)
	if _, err := d.Objects().Put(ctx, "infra/.datastore-index.json", io.NewSectionReader(index, 0, index.Size()), nil); err != nil {
		log.Fatal(err)
	}

	report, err := migrate.RootToNamespace(ctx, d, "infra", migrate.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("moved", report.Moved, "kept", report.Kept)
	// Output: moved [jobs/nightly] kept [writer/fence-000000000001]
}

func ExampleEnableV3() {
	ctx := context.Background()
	d := localstore.OpenMemory()
	if err := migrate.EnableV3(ctx, d.Provider(), d, migrate.V3Options{WrittenBy: "acme 1.0"}); err != nil {
		log.Fatal(err)
	}
	marker, err := d.Root().Get(ctx, "datastore-format")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", marker)
	// Output:
	// {
	//   "format": 3,
	//   "minReaderFormat": 3,
	//   "writtenBy": "acme 1.0"
	// }
}
