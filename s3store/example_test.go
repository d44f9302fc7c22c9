package s3store_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/bucketplane/bucketplane/s3store"
)

func ExampleOpen() {
	// A stand-in for S3. For Amazon, leave out Endpoint and ForcePathStyle.
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Method, r.URL.Path, "If-None-Match:", r.Header.Get("If-None-Match"))
		w.Header().Set("ETag", `"1"`)
	}))
	defer service.Close()

	ctx := context.Background()
	d, err := s3store.Open(ctx, s3store.Config{Bucket: "acme", Prefix: "prod", Region: "eu-west-2", Endpoint: service.URL, ForcePathStyle: true})
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	fmt.Println(d.Root().PutIfAbsent(ctx, "jobs/nightly", []byte("alice")))
	// Output:
	// PUT /acme/prod/_control/jobs/nightly If-None-Match: *
	// true <nil>
}
