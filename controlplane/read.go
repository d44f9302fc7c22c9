package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
)

func (c *client) stat(ctx context.Context, key string) (attrs driver.Attrs, err error) {
	_, err = c.retry(ctx, request{op: "stat", key: key, send: func(a *attempt) (err error) {
		attrs, err = versioned(c.bucket.Stat(a.ctx, key))
		return err
	}})
	return attrs, err
}

func versioned(attrs driver.Attrs, err error) (driver.Attrs, error) {
	if err == nil && attrs.Version == "" {
		err = errNoVersion
	}
	if err != nil {
		return driver.Attrs{}, err
	}
	return attrs, nil
}

func (c *client) beginDownload(a *attempt, key string) (*download, driver.Attrs, error) {
	body, attrs, err := c.bucket.Read(a.ctx, key)
	if err != nil {
		return nil, driver.Attrs{}, err
	}
	return a.receive(body, attrs, 0, attrs.Size)
}

var errRecordTooLarge = fmt.Errorf("%w: a record holds at most %d MiB", ErrTooLarge, layout.MaxRecord>>20)

// readRecord reads the body inside the attempt, so one that is cut short starts over.
func (c *client) readRecord(ctx context.Context, key string) (record Record, err error) {
	_, err = c.retry(ctx, request{op: "read", key: key, once: failure.ForbidsRetries(ctx), send: func(a *attempt) error {
		body, attrs, err := c.beginDownload(a, key)
		if err != nil {
			return err
		}
		defer body.Close()
		if attrs.Size > layout.MaxRecord {
			return errRecordTooLarge
		}
		data := bytes.NewBuffer(make([]byte, 0, max(attrs.Size, 0)+bytes.MinRead))
		if _, err := data.ReadFrom(io.LimitReader(body, layout.MaxRecord+1)); err != nil {
			return brokeOff(err)
		}
		if data.Len() > layout.MaxRecord {
			return errRecordTooLarge
		}
		record = Record{Data: data.Bytes(), Version: attrs.Version, Age: max(attrs.Age, 0)}
		return nil
	}})
	return record, err
}

func brokeOff(err error) error {
	return &driver.Error{Outcome: driver.MayHaveApplied, Err: fmt.Errorf("the download broke off: %w", err)}
}
