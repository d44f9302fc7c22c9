//go:build bench

package bench

import (
	"bytes"
	"context"
	"errors"
	"io"

	"gocloud.dev/blob"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// client is the four calls that every library has. Keys are those of root records.
type client struct {
	get         func(ctx context.Context, key string) ([]byte, error)
	put, create func(ctx context.Context, key string, data []byte) error
	remove      func(ctx context.Context, key string) error
}

type opener func(context.Context, *rig.Site) (client, error)

// The positions of the libraries, in openers and in the tables.
const (
	ours = iota
	tunedSDK
	defaultSDK
	goCDK
	thanos
)

var libraries = []string{"bucketplane", "SDK, tuned", "SDK, defaults", "Go CDK", "thanos"}

// openers has no thanos for GCS: its constructor cannot be told to go without
// credentials, and would look for a metadata server.
var openers = map[rig.Kind][]opener{
	rig.S3:  {openOurs, openS3SDK(true), openS3SDK(false), openS3CDK, openThanos},
	rig.GCS: {openOurs, openGCSSDK(true), openGCSSDK(false), openGCSCDK},
}

// byLibrary returns a cell for each library, of which the first n have a figure.
func byLibrary(n int, cell func(library int) string) []string {
	cells := make([]string, len(libraries))
	for i := range cells {
		if cells[i] = none; i < n {
			cells[i] = cell(i)
		}
	}
	return cells
}

// wholeKey is where bucketplane keeps a root record, so that all send the same names.
func wholeKey(s *rig.Site, key string) string { return s.Prefix + "/_control/" + key }

func openOurs(ctx context.Context, s *rig.Site) (client, error) {
	d, err := anystore.Open(ctx, s.URL(), controlplane.Options{})
	if err != nil {
		return client{}, err
	}
	store := d.Root()
	return client{get: store.Get, put: store.Put, remove: store.Delete, create: func(ctx context.Context, key string, data []byte) error {
		_, err := store.Create(ctx, key, data)
		return err
	}}, nil
}

// overCDK uploads with a content type, which spares Go CDK a pipe and the sniffing.
func overCDK(b *blob.Bucket, s *rig.Site, bufferSize int) client {
	write := func(ifAbsent bool) func(context.Context, string, []byte) error {
		return func(ctx context.Context, key string, data []byte) error {
			o := &blob.WriterOptions{ContentType: contentType, IfNotExist: ifAbsent, BufferSize: bufferSize}
			return b.Upload(ctx, wholeKey(s, key), bytes.NewReader(data), o)
		}
	}
	return client{
		get:    func(ctx context.Context, key string) ([]byte, error) { return b.ReadAll(ctx, wholeKey(s, key)) },
		put:    write(false),
		create: write(true),
		remove: func(ctx context.Context, key string) error { return b.Delete(ctx, wholeKey(s, key)) },
	}
}

const contentType = "application/octet-stream"

func drain(body io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(body)
	return data, errors.Join(err, body.Close())
}
