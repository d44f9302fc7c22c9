package faultstore

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// faultyDriver passes each of a handle's requests through its faults. It holds whole
// bodies in memory, so that a request can land after its caller has gone.
type faultyDriver struct {
	handle *Handle
	next   driver.Bucket
	prefix string
}

// answer is what the bucket says to a request of any kind.
type answer struct {
	data   []byte
	attrs  driver.Attrs
	page   driver.Page
	upload driver.Upload
}

// carry takes a request to the bucket and its answer back.
func (d faultyDriver) carry(ctx context.Context, r Request, deliver func(context.Context) (answer, error)) (answer, error) {
	r.Key = strings.TrimPrefix(r.Key, d.prefix)
	answers := make(chan answer, 1) // a late delivery runs beside the caller
	send := func(ctx context.Context) error {
		a, err := deliver(ctx)
		select {
		case answers <- a:
		default:
		}
		return err
	}
	for _, fault := range slices.Backward(d.handle.record(r)) {
		inner := send
		send = func(ctx context.Context) error { return fault(ctx, r, inner) }
	}

	d.handle.waitWhileFrozen()
	err := send(ctx)
	d.handle.waitWhileFrozen()
	if err != nil || len(answers) == 0 {
		return answer{}, err
	}
	return <-answers, nil
}

func (d faultyDriver) Read(ctx context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	return d.read(ctx, key, func(ctx context.Context) (io.ReadCloser, driver.Attrs, error) { return d.next.Read(ctx, key) })
}

func (d faultyDriver) read(ctx context.Context, key string, open func(context.Context) (io.ReadCloser, driver.Attrs, error)) (io.ReadCloser, driver.Attrs, error) {
	a, err := d.carry(ctx, Request{Op: Read, Key: key}, func(ctx context.Context) (answer, error) {
		body, attrs, err := open(ctx)
		if err != nil {
			return answer{}, err
		}
		defer body.Close()
		data, err := io.ReadAll(body)
		return answer{data: data, attrs: attrs}, err
	})
	return io.NopCloser(bytes.NewReader(a.data)), a.attrs, err
}

func (d faultyDriver) Stat(ctx context.Context, key string) (driver.Attrs, error) {
	a, err := d.carry(ctx, Request{Op: Stat, Key: key}, func(ctx context.Context) (a answer, err error) {
		a.attrs, err = d.next.Stat(ctx, key)
		return a, err
	})
	return a.attrs, err
}

func (d faultyDriver) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	return d.write(ctx, Request{Op: Write, Key: key, Condition: o.Condition.Kind}, body, func(ctx context.Context, body *io.SectionReader) (driver.Attrs, error) {
		return d.next.Write(ctx, key, body, o)
	})
}

// write carries a request that has a body.
func (d faultyDriver) write(ctx context.Context, r Request, body *io.SectionReader, store func(context.Context, *io.SectionReader) (driver.Attrs, error)) (driver.Attrs, error) {
	data := make([]byte, body.Size())
	if _, err := io.ReadFull(body, data); err != nil {
		return driver.Attrs{}, err
	}
	a, err := d.carry(ctx, r, func(ctx context.Context) (a answer, err error) {
		a.attrs, err = store(ctx, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
		return a, err
	})
	return a.attrs, err
}

func (d faultyDriver) Delete(ctx context.Context, key string, o driver.DeleteOptions) error {
	_, err := d.carry(ctx, Request{Op: Delete, Key: key, Condition: o.Condition.Kind}, func(ctx context.Context) (answer, error) {
		return answer{}, d.next.Delete(ctx, key, o)
	})
	return err
}

func (d faultyDriver) List(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	a, err := d.carry(ctx, Request{Op: List, Key: o.Prefix}, func(ctx context.Context) (a answer, err error) {
		a.page, err = d.next.List(ctx, o)
		return a, err
	})
	return a.page, err
}

func (d faultyDriver) Close() error {
	d.handle.Thaw()
	return nil
}
