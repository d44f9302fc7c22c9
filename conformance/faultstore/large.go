package faultstore

import (
	"context"
	"io"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// A handle has ranges and parts if its bucket has.

func (d faultyDriver) ReadRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, driver.Attrs, error) {
	ranges, ok := d.next.(driver.RangeReader)
	if !ok {
		return nil, driver.Attrs{}, driver.ErrUnsupported
	}
	return d.read(ctx, key, func(ctx context.Context) (io.ReadCloser, driver.Attrs, error) {
		return ranges.ReadRange(ctx, key, offset, length)
	})
}

// PartUnit is zero unless the bucket takes parts, and then the next two methods are not called.
func (d faultyDriver) PartUnit() int64 {
	if parts, ok := d.next.(driver.PartWriter); ok {
		return parts.PartUnit()
	}
	return 0
}

func (d faultyDriver) BeginUpload(ctx context.Context, key string, o driver.UploadOptions) (driver.Upload, error) {
	a, err := d.carry(ctx, Request{Op: BeginUpload, Key: key}, func(ctx context.Context) (a answer, err error) {
		a.upload, err = d.next.(driver.PartWriter).BeginUpload(ctx, key, o)
		return a, err
	})
	if err == nil && a.upload == nil { // a fault has claimed a success that the bucket did not give
		err = dropped()
	}
	return faultyUpload{a.upload, d, key, o.Condition.Kind}, err
}

func (d faultyDriver) AbortUpload(ctx context.Context, key, id string) error {
	_, err := d.carry(ctx, Request{Op: AbortUpload, Key: key}, func(ctx context.Context) (answer, error) {
		return answer{}, d.next.(driver.PartWriter).AbortUpload(ctx, key, id)
	})
	return err
}

type faultyUpload struct {
	driver.Upload
	via       faultyDriver
	key       string
	condition driver.ConditionKind
}

func (u faultyUpload) WritePart(ctx context.Context, index int, body *io.SectionReader) error {
	_, err := u.via.write(ctx, Request{Op: WritePart, Key: u.key}, body, func(ctx context.Context, body *io.SectionReader) (driver.Attrs, error) {
		return driver.Attrs{}, u.Upload.WritePart(ctx, index, body)
	})
	return err
}

func (u faultyUpload) Complete(ctx context.Context, last *io.SectionReader) (driver.Attrs, error) {
	return u.via.write(ctx, Request{Op: Write, Key: u.key, Condition: u.condition}, last, u.Upload.Complete)
}
