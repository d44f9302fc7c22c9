// Package anystore opens a datastore from a URL. It links both clouds' SDKs; a
// program for one cloud can import s3store or gcsstore alone.
package anystore

import (
	"context"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/gcsstore"
	"github.com/bucketplane/bucketplane/localstore"
	"github.com/bucketplane/bucketplane/s3store"
)

// Open returns the datastore at url, and makes no request. The forms are:
//
//	s3://bucket/prefix?region=&endpoint=&forcePathStyle=&sse=&kmsKeyId=
//	gs://bucket/prefix?endpoint=
//	file:///dir   /dir   ./dir   ../dir
//
// The prefix and every parameter are optional, and percent-escapes are decoded.
// An S3 endpoint implies path style unless forcePathStyle=false. Anything else is
// an error that names the cause; so is "acme/prod", which is neither a URL nor
// plainly a path.
func Open(ctx context.Context, url string, o controlplane.Options) (*controlplane.Datastore, error) {
	a, err := parse(url)
	if err != nil {
		return nil, err
	}
	switch a.scheme {
	case "s3":
		return s3store.Open(ctx, s3store.Config{
			Bucket:               a.bucket,
			Prefix:               a.path,
			Region:               a.parameters["region"],
			Endpoint:             a.parameters["endpoint"],
			ForcePathStyle:       a.pathStyle,
			ServerSideEncryption: a.parameters["sse"],
			KMSKeyID:             a.parameters["kmsKeyId"],
			Options:              o,
		})
	case "gs":
		return gcsstore.Open(ctx, gcsstore.Config{Bucket: a.bucket, Prefix: a.path, Endpoint: a.parameters["endpoint"], Options: o})
	}
	return localstore.Open(ctx, localstore.Config{Dir: a.path, Options: o})
}
