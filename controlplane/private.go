package controlplane

import (
	"context"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/private"
)

// These names keep the embedded fields out of the API.
type (
	inDatastore = private.InDatastore
	inStore     = private.InStore
)

// insides is what a datastore does for this module's other packages.
type insides struct{ *Datastore }

func (d insides) Driver() (driver.Bucket, string) { return d.client.bucket, d.client.prefix }
func (d insides) HasAnswered() bool               { return d.client.answered.Load() != nil }
func (d insides) PartSize() *int64                { return &d.client.leastPart }
func (d insides) Transfer() private.Transfer      { return d.client.transfer }

func (d insides) WithTransfer(t private.Transfer) private.Datastore {
	return newDatastore(&client{d.client.connection, t}, d.provider.Type(), d.provider.Capabilities())
}

func (d insides) Abort(ctx context.Context, upload private.Upload) error {
	return d.client.call(ctx, "abort", d.client.prefix+upload.Key, d.Objects().checkKey(upload.Key), func(ctx context.Context) error {
		return d.client.abort(ctx, upload)
	})
}

func (d insides) RecordSizes(ctx context.Context, prefix string) (map[string]int64, error) {
	records, err := d.Root().list(ctx, prefix)
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(records))
	for _, record := range records {
		sizes[record.Key] = record.Size
	}
	return sizes, nil
}
