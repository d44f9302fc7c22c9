package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

// The cases for a driver's ranges and parts. They ask the bare driver, since a datastore would use
// those only for a large object, and makes up for some of their faults.

// bareObject is one key, both through a datastore and through its driver.
type bareObject struct {
	objects       *controlplane.Objects
	bucket        driver.Bucket
	key, wholeKey string
}

func (b *backEnd) onBareObject(run func(bareObject, context.Context) error) func(*trial, context.Context) error {
	return func(t *trial, ctx context.Context) error {
		d, err := b.datastore(ctx)
		if err != nil {
			return err
		}
		bucket, prefix := private.Of(d).Driver()
		key := t.name + "/object"
		err = run(bareObject{d.Objects(), bucket, key, prefix + key}, ctx)
		if left := removeObjects(ctx, d.Objects(), key); left != nil && (err == nil || errors.As(err, new(skip))) {
			return left
		}
		return err
	}
}

// patiently repeats a request to the bare driver through a passing failure.
func patiently(ctx context.Context, send func(context.Context) error) error {
	const mostAttempts = 4
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for n := 0; ; n++ {
		err := send(ctx)
		if err == nil || !failure.MayPass(err) || n+1 == mostAttempts || pace.Sleep(ctx, failure.Pauses.Delay(n)) != nil {
			return err
		}
	}
}

func (o bareObject) ranges(ctx context.Context) error {
	ranges, ok := o.bucket.(driver.RangeReader)
	if !ok {
		return skip("the driver is no RangeReader")
	}
	read := func(offset, length int64) (data []byte, attrs driver.Attrs, err error) {
		err = patiently(ctx, func(ctx context.Context) (err error) {
			var body io.ReadCloser
			if body, attrs, err = ranges.ReadRange(ctx, o.wholeKey, offset, length); err == nil {
				defer body.Close()
				data, err = io.ReadAll(io.LimitReader(body, length+1))
			}
			return err
		})
		return data, attrs, err
	}
	for _, content := range []string{"abcdefghij", "0123456789"} {
		version, err := o.objects.Put(ctx, o.key, body(content), nil)
		if err != nil {
			return err
		}
		for _, r := range []struct{ from, to int64 }{{3, 7}, {0, 1}, {9, 10}} {
			data, attrs, err := read(r.from, r.to-r.from)
			switch want := content[r.from:r.to]; {
			case errors.Is(err, driver.ErrUnsupported):
				return skip("the service serves no ranges")
			case err != nil:
				return err
			case string(data) != want:
				return fmt.Errorf("%d bytes from offset %d of %q should be %q, and are %q", len(want), r.from, content, want, data)
			case attrs.Version != version:
				return errors.New("a range should have the version of the object that it is from, or a download could mix two objects")
			}
		}
	}
	if _, _, err := read(20, 5); !errors.Is(err, driver.ErrConflict) {
		return errors.Join(errors.New("a range beyond the object's end should give ErrConflict"), err)
	}
	return nil
}
