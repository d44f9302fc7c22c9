package conformance_test

import (
	"context"
	"io"
	"testing"

	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/inprocess"
)

// flawedLarge is a driver with one flaw in its ranges or its parts.
type flawedLarge struct {
	*inprocess.Memory
	flaw string
}

func (b flawedLarge) ReadRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, driver.Attrs, error) {
	switch b.flaw {
	case "a range starts at the first byte":
		offset = 0
	case "a range is one byte too long":
		length++
	}
	body, attrs, err := b.Memory.ReadRange(ctx, key, offset, length)
	if b.flaw == "a range has no true version" {
		attrs.Version = "1"
	}
	return body, attrs, err
}

func (b flawedLarge) BeginUpload(ctx context.Context, key string, o driver.UploadOptions) (driver.Upload, error) {
	switch {
	case b.flaw == "parts drop the metadata":
		o.Metadata = nil
	case b.flaw == "parts drop a swap's condition" && o.Condition.Kind == driver.IfVersion,
		b.flaw == "parts drop a create's condition" && o.Condition.Kind == driver.IfAbsent:
		o.Condition = driver.Condition{}
	}
	upload, err := b.Memory.BeginUpload(ctx, key, o)
	return &flawedUpload{Upload: upload, bucket: b, key: key, places: map[int]int{}}, err
}

func (b flawedLarge) AbortUpload(ctx context.Context, key, id string) error {
	switch b.flaw {
	case "an abort does nothing":
		return nil
	case "an abort deletes the object":
		_ = b.Delete(ctx, key, driver.DeleteOptions{})
	}
	return b.Memory.AbortUpload(ctx, key, id)
}

type flawedUpload struct {
	driver.Upload
	bucket flawedLarge
	key    string
	places map[int]int
}

func (u *flawedUpload) WritePart(ctx context.Context, index int, body *io.SectionReader) error {
	switch u.bucket.flaw {
	case "parts are joined as they arrive":
		if _, seen := u.places[index]; !seen {
			u.places[index] = len(u.places)
		}
		index = u.places[index]
	case "a part shows at once":
		_, _ = u.bucket.Write(ctx, u.key, io.NewSectionReader(body, 0, body.Size()), driver.WriteOptions{})
	}
	return u.Upload.WritePart(ctx, index, body)
}

func TestADriverWhoseRangesOrPartsAreWrongFails(t *testing.T) {
	for flaw, want := range map[string]struct{ name, reason string }{
		"a range starts at the first byte": {"driver-ranges", `should be "defg", and are "abcd"`},
		"a range is one byte too long":     {"driver-ranges", `should be "defg", and are "defgh"`},
		"a range has no true version":      {"driver-ranges", "could mix two objects"},
		"parts are joined as they arrive":  {"driver-parts", "in the order of their indexes"},
		"a part shows at once":             {"driver-parts", "should not show before"},
		"parts drop the metadata":          {"driver-parts", "lost reply"},
		"parts drop a swap's condition":    {"driver-parts", "a swap in parts that was overtaken"},
		"parts drop a create's condition":  {"driver-parts", "a create in parts that was overtaken"},
		"an abort does nothing":            {"driver-parts", "was aborted should give ErrNotFound"},
		"an abort deletes the object":      {"driver-parts", "not found"},
	} {
		t.Run(flaw, func(t *testing.T) {
			h := overDriver(t, func(b driver.Bucket) driver.Bucket { return flawedLarge{b.(*inprocess.Memory), flaw} })
			requireCase(t, conformance.CheckOne(t.Context(), h, want.name), want.name, conformance.Failed, want.reason)
		})
	}
}

func TestADriverWithoutRangesOrPartsSkipsTheirCases(t *testing.T) {
	h := overDriver(t, func(b driver.Bucket) driver.Bucket { return struct{ driver.Bucket }{b} })
	for _, name := range []string{"driver-ranges", "driver-parts"} {
		requireCase(t, conformance.CheckOne(t.Context(), h, name), name, conformance.Skipped, "the driver is no")
	}
}
