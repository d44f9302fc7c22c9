package conformance_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/localstore"
)

// flawed is a driver with the flaw that the named case must find.
type flawed struct {
	driver.Bucket
	flaw string
}

func (b flawed) Read(ctx context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	body, attrs, err := b.Bucket.Read(ctx, key)
	if b.flaw == "round-trip" {
		attrs.Age += time.Hour
	}
	return body, attrs, err
}

func (b flawed) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	if b.flaw == "driver-metadata" {
		o.Metadata = nil
	}
	if b.flaw == "driver-swap" && o.Condition.Kind == driver.IfVersion {
		o.Condition = driver.Condition{}
	}
	return b.Bucket.Write(ctx, key, body, o)
}

func (b flawed) List(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	o.ByFolder = o.ByFolder && b.flaw != "driver-folders"
	return b.Bucket.List(ctx, o)
}

func TestAFlawedDriverFails(t *testing.T) {
	rig.Slow(t)
	for flaw, reason := range map[string]string{
		"round-trip": "Age", "driver-metadata": "lost reply", "driver-swap": "stale version", "driver-folders": "by folder",
	} {
		inFakeTime(t, flaw, func(t *testing.T) {
			report := conformance.Check(t.Context(), overDriver(t, func(b driver.Bucket) driver.Bucket { return flawed{b, flaw} }))
			require.Error(t, report.Err())
			requireCase(t, report, flaw, conformance.Failed, reason)
		})
	}
}

// overDriver returns the harness for a driver that is wrapped around a bucket in memory.
func overDriver(t *testing.T, wrap func(driver.Bucket) driver.Bucket) conformance.Harness {
	memory, _ := private.Of(localstore.OpenMemory()).Driver()
	return conformance.ForDatastore(func(context.Context) (*controlplane.Datastore, error) {
		return controlplane.New(wrap(memory), controlplane.Config{
			Type: "flawed", BucketURL: "flawed://test", Capabilities: capability.Set{DatastoreWideLease: true},
		})
	}, t.TempDir())
}
