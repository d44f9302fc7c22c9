package rig

import (
	"context"
	"io"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/rawdriver"
)

// Op is a kind of request.
type Op string

// The kinds of request. Other is anything that a driver should never send.
const (
	Read   Op = "read"
	Stat   Op = "stat"
	Write  Op = "write"
	Delete Op = "delete"
	List   Op = "list"
	Other  Op = "other"
)

// Call is one request to a bucket.
type Call struct {
	Op Op
	// Key is the key, or a listing's prefix, relative to the datastore's prefix.
	Key       string
	Condition driver.ConditionKind
}

// Is reports whether the call is of that kind, for a key that contains part.
func (c Call) Is(op Op, part string) bool { return c.Op == op && strings.Contains(c.Key, part) }

// Mutates reports whether the call is a write or a delete.
func (c Call) Mutates() bool { return c.Op == Write || c.Op == Delete }

// Hook stands around a driver call. It may call do, or not, or later: a write's
// body stays readable after the hook has returned.
type Hook func(ctx context.Context, call Call, do func(context.Context) error) error

// Intercept returns a second handle on d whose driver calls go through hook. It
// needs no network, so on a memory datastore it works inside testing/synctest.
func Intercept(d *controlplane.Datastore, o controlplane.Options, hook Hook) *controlplane.Datastore {
	bucket, prefix := rawdriver.Of(d)
	handle, err := controlplane.New(intercepted{bucket, prefix, hook}, controlplane.Config{
		Type:         d.Provider().Type(),
		BucketURL:    strings.TrimSuffix(d.Location()+"/", prefix),
		Prefix:       prefix,
		Capabilities: d.Provider().Capabilities(),
		Options:      o,
	})
	must(err)
	return handle
}

type intercepted struct {
	next   driver.Bucket
	prefix string
	hook   Hook
}

// around runs one call through the hook. The result travels by channel, since a
// late do may run beside the caller.
func around[T any](ctx context.Context, b intercepted, call Call, do func(context.Context) (T, error)) (result T, err error) { // any: each call has its own result
	call.Key = strings.TrimPrefix(call.Key, b.prefix)
	results := make(chan T, 1)
	err = b.hook(ctx, call, func(ctx context.Context) error {
		result, err := do(ctx)
		select {
		case results <- result:
		default:
		}
		return err
	})
	if err == nil && len(results) > 0 {
		result = <-results
	}
	return result, err
}

func (b intercepted) Read(ctx context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	type opened struct {
		body  io.ReadCloser
		attrs driver.Attrs
	}
	o, err := around(ctx, b, Call{Op: Read, Key: key}, func(ctx context.Context) (o opened, err error) {
		o.body, o.attrs, err = b.next.Read(ctx, key)
		return o, err
	})
	return o.body, o.attrs, err
}

func (b intercepted) Stat(ctx context.Context, key string) (driver.Attrs, error) {
	return around(ctx, b, Call{Op: Stat, Key: key}, func(ctx context.Context) (driver.Attrs, error) { return b.next.Stat(ctx, key) })
}

func (b intercepted) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	data := make([]byte, body.Size())
	if _, err := io.ReadFull(body, data); err != nil {
		return driver.Attrs{}, err
	}
	return around(ctx, b, Call{Op: Write, Key: key, Condition: o.Condition.Kind}, func(ctx context.Context) (driver.Attrs, error) {
		return b.next.Write(ctx, key, Body(string(data)), o)
	})
}

func (b intercepted) Delete(ctx context.Context, key string, o driver.DeleteOptions) error {
	_, err := around(ctx, b, Call{Op: Delete, Key: key, Condition: o.Condition.Kind}, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, b.next.Delete(ctx, key, o)
	})
	return err
}

func (b intercepted) List(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	return around(ctx, b, Call{Op: List, Key: o.Prefix}, func(ctx context.Context) (driver.Page, error) { return b.next.List(ctx, o) })
}

func (intercepted) Close() error { return nil }
