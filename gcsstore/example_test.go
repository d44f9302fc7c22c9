package gcsstore_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/bucketplane/bucketplane/gcsstore"
)

func ExampleOpen() {
	// A stand-in for GCS. For Google's service, leave out Endpoint.
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.URL.Query().Get("name"), "ifGenerationMatch:", r.URL.Query().Get("ifGenerationMatch"))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"generation":"1"}`)
	}))
	defer service.Close()

	ctx := context.Background()
	d, err := gcsstore.Open(ctx, gcsstore.Config{Bucket: "acme", Prefix: "prod", Endpoint: service.URL})
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	fmt.Println(d.Root().PutIfAbsent(ctx, "jobs/nightly", []byte("alice")))
	// Output:
	// prod/_control/jobs/nightly ifGenerationMatch: 0
	// true <nil>
}
