//go:build bench

package bench

import (
	"context"
	"errors"
	"net/http"

	"cloud.google.com/go/storage"
	"gocloud.dev/blob/gcsblob"
	"google.golang.org/api/option"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// newGCS returns the SDK's client, with no credentials. Tuned, it has bucketplane's
// pool of connections. All read through the JSON API, as bucketplane does.
func newGCS(ctx context.Context, s *rig.Site, tuned bool) (*storage.Client, error) {
	options := []option.ClientOption{option.WithEndpoint(s.Endpoint + "/storage/v1/"), option.WithoutAuthentication(), storage.WithJSONReads()}
	if tuned {
		transport := &http.Transport{}
		widenPool(transport)
		options = append(options, option.WithHTTPClient(&http.Client{Transport: transport}))
	}
	return storage.NewClient(ctx, options...)
}

func openGCSSDK(tuned bool) opener {
	return func(ctx context.Context, s *rig.Site) (client, error) {
		sdk, err := newGCS(ctx, s, tuned)
		if err != nil {
			return client{}, err
		}
		bucket := sdk.Bucket(s.Bucket)
		object := func(key string) *storage.ObjectHandle { return bucket.Object(wholeKey(s, key)) }
		write := func(ctx context.Context, o *storage.ObjectHandle, data []byte) error {
			w := o.NewWriter(ctx)
			if tuned {
				w.ChunkSize, w.ContentType = 0, contentType
			}
			_, err := w.Write(data)
			return errors.Join(err, w.Close())
		}
		return client{
			get: func(ctx context.Context, key string) ([]byte, error) { return drain(object(key).NewReader(ctx)) },
			put: func(ctx context.Context, key string, data []byte) error { return write(ctx, object(key), data) },
			create: func(ctx context.Context, key string, data []byte) error {
				return write(ctx, object(key).If(storage.Conditions{DoesNotExist: true}), data)
			},
			remove: func(ctx context.Context, key string) error { return object(key).Delete(ctx) },
		}, nil
	}
}

func openGCSCDK(ctx context.Context, s *rig.Site) (client, error) {
	sdk, err := newGCS(ctx, s, true)
	if err != nil {
		return client{}, err
	}
	const unbuffered = -1
	b, err := gcsblob.OpenBucket(ctx, nil, s.Bucket, &gcsblob.Options{Client: sdk})
	return overCDK(b, s, unbuffered), err
}
