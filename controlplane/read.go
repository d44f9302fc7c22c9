package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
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
	if attrs.Version == "" {
		_ = body.Close()
		return nil, driver.Attrs{}, errNoVersion
	}
	a.timer.Stop()
	return &download{attempt: a, body: body, size: attrs.Size}, attrs, nil
}

var errRecordTooLarge = fmt.Errorf("%w: a record holds at most %d MiB", ErrTooLarge, layout.MaxRecord>>20)

// readRecord reads the body inside the attempt, so one that is cut short starts over.
func (c *client) readRecord(ctx context.Context, key string) (record Record, err error) {
	_, err = c.retry(ctx, request{op: "read", key: key, send: func(a *attempt) error {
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

// stream is an object being read. When the connection breaks, it opens the same
// version again and skips what it has delivered.
type stream struct {
	client    *client
	ctx       context.Context
	key       string
	attrs     driver.Attrs
	body      *download
	delivered int64
	breaks    int
	err       error
}

func (s *stream) open() error {
	_, err := s.client.retry(s.ctx, request{op: "read", key: s.key, send: func(a *attempt) error {
		body, attrs, err := s.client.beginDownload(a, s.key)
		if err != nil {
			return err
		}
		if s.attrs.Version != "" && attrs.Version != s.attrs.Version {
			_ = body.Close()
			return fmt.Errorf("%w: the object was replaced while it was being read", ErrConflict)
		}
		if _, err := io.CopyN(io.Discard, body, s.delivered); err != nil {
			_ = body.Close()
			return brokeOff(err)
		}
		a.kept, s.body, s.attrs = true, body, attrs
		return nil
	}})
	return err
}

func (s *stream) Read(p []byte) (int, error) {
	for s.err == nil {
		n, err := s.body.Read(p)
		s.delivered += int64(n)
		if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the end
			return n, err
		}
		if err := s.resume(err); err != nil {
			s.err = s.client.describe("read", s.key, err)
		}
		if n > 0 {
			return n, nil
		}
	}
	return 0, s.err
}

func (s *stream) resume(cause error) error {
	cause = s.body.attempt.explain(brokeOff(cause))
	_ = s.release()
	s.breaks++
	if s.breaks == s.client.attempts {
		return errors.Join(pace.Ended(s.ctx), cause)
	}
	if err := pace.Sleep(s.ctx, failure.Pauses.Delay(s.breaks-1)); err != nil {
		return err
	}
	s.client.noteRetry(s.ctx, "read", s.key, s.breaks, cause)
	return s.open()
}

func (s *stream) release() error {
	body := s.body
	if body == nil {
		return nil
	}
	s.body = nil
	defer body.attempt.end()
	return body.Close()
}

func (s *stream) Close() error {
	s.err = fs.ErrClosed
	return s.release()
}
