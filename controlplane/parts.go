package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

const (
	// mostUploads bounds how often an object is begun, since each time sends all of it.
	mostUploads = 3
	// abortLimit is how long an abort goes on after its caller has given up.
	abortLimit = 2 * time.Second
)

var errNotNoted = errors.New("the upload could not be noted on the disk")

// partedWrite is one write of a large object.
type partedWrite struct {
	*client
	parts   driver.PartWriter
	key     string
	body    *io.SectionReader
	options driver.UploadOptions

	lost bool // an attempt to complete it failed in a way that may have applied
}

// sendInParts is sendWhole for a large object.
func (c *client) sendInParts(ctx context.Context, w write, o driver.WriteOptions) (stored driver.Attrs, lost bool, err error) {
	parts, size := c.partWriter(), w.body.Size()
	p := &partedWrite{client: c.gated(), parts: parts, key: w.key, body: w.body,
		options: driver.UploadOptions{WriteOptions: o, Size: size, PartSize: c.partSize(size, parts.PartUnit())}}
	stored, err = p.uploadUntilFinal(ctx)
	if p.lost || size > layout.MaxSingleWrite || ctx.Err() != nil || !mayBeAboutParts(err) {
		return stored, p.lost, err
	}
	c.log.WarnContext(ctx, "an upload in parts was refused, so the object is sent whole", "location", c.url+w.key, "error", err.Error())
	return c.sendWhole(ctx, w, o)
}

// mayBeAboutParts reports whether a plain write might succeed where parts were refused. A policy
// can allow the one and not the other, and so can a service.
func mayBeAboutParts(err error) bool {
	return err != nil && !failure.MayPass(err) && !errors.Is(err, errBody) && !errors.Is(err, errNotNoted) && !errors.Is(err, ErrOutcomeUnknown) &&
		!errors.Is(err, ErrConflict) && !errors.Is(err, ErrBucketNotFound) && !errors.Is(err, failure.ErrCredentials)
}

// uploadUntilFinal begins again when the service gives an upload up, as S3 does after a race.
func (p *partedWrite) uploadUntilFinal(ctx context.Context) (driver.Attrs, error) {
	for n := 1; ; n++ {
		stored, err := p.upload(ctx)
		if !errors.Is(err, ErrNotFound) {
			return stored, err
		}
		if p.lost { // the upload may be gone because it was completed
			if found, err := p.stat(ctx, p.key); err == nil && found.Metadata[writeIDName] == p.options.Metadata[writeIDName] {
				return found, nil
			}
		}
		// The answer was about the upload, so it must not pass for one about the key.
		err = &driver.Error{Outcome: driver.NotApplied, Message: "the service gave the upload up: " + failure.Classify(err).Message}
		if n == min(mostUploads, p.attempts) {
			return driver.Attrs{}, err
		}
		p.noteRetry(ctx, "write", p.key, n, err)
	}
}

// upload makes one upload, and leaves none of its parts behind if it can help that.
func (p *partedWrite) upload(ctx context.Context) (stored driver.Attrs, err error) {
	if err := p.checkCondition(ctx); err != nil {
		return stored, err
	}
	var upload driver.Upload
	if _, err := p.retry(ctx, request{op: "write", key: p.key, send: func(a *attempt) (err error) {
		upload, err = p.parts.BeginUpload(a.ctx, p.key, p.options)
		return writeFailure(err, p.options.Condition)
	}}); err != nil {
		return stored, err
	}
	if upload.ID() == "" {
		return p.fill(ctx, upload)
	}

	name := private.Upload{Key: p.key[len(p.prefix):], ID: upload.ID()}
	tracker := cmp.Or[private.Tracker](p.transfer.Tracker, untracked{})
	if err = tracker.Began(name); err != nil {
		err = failure.Permanent(fmt.Errorf("%w: %w", errNotNoted, err))
	} else {
		stored, err = p.fill(ctx, upload)
	}
	if err == nil || p.discard(ctx, name) {
		tracker.Ended(name)
	}
	return stored, err
}

// untracked is the tracker of a caller that has none.
type untracked struct{}

func (untracked) Began(private.Upload) error { return nil }
func (untracked) Ended(private.Upload)       {}

// fill sends the parts, and completes the upload.
func (p *partedWrite) fill(ctx context.Context, upload driver.Upload) (stored driver.Attrs, err error) {
	count := int(divideUp(p.options.Size, p.options.PartSize))
	atOnce := partsAtOnce
	last := io.NewSectionReader(p.body, 0, 0)
	if upload.InOrder() {
		count-- // The last part goes with the completion.
		last = p.part(count)
		atOnce = 1
	}
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for index := 0; index < count && sending.Err() == nil; index++ {
		group.Go(func() error {
			part := p.part(index)
			_, err := p.retry(sending, request{op: "write", key: p.key, upload: part.Size(), send: func(a *attempt) error {
				return a.sendBody(part, func(body *io.SectionReader) error { return upload.WritePart(a.ctx, index, body) })
			}})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return stored, err
	}
	if err := p.checkCondition(ctx); err != nil {
		return stored, err
	}

	lost, err := p.retry(ctx, request{op: "write", key: p.key, upload: last.Size(), assembles: p.options.Size, send: func(a *attempt) error {
		return a.sendBody(last, func(body *io.SectionReader) (err error) {
			stored, err = versioned(upload.Complete(a.ctx, body))
			return err
		})
	}})
	p.lost = p.lost || lost
	return stored, err
}

func (p *partedWrite) part(index int) *io.SectionReader {
	offset := int64(index) * p.options.PartSize
	return io.NewSectionReader(p.body, offset, min(p.options.PartSize, p.options.Size-offset))
}

// checkCondition looks whether the condition has failed already. Before the parts, that spares
// sending them. After them, it guards against a service that tests conditions only on plain writes.
func (p *partedWrite) checkCondition(ctx context.Context) error {
	if p.options.Condition.Kind == driver.Always {
		return nil
	}
	found, err := p.stat(ctx, p.key)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return pace.Ended(ctx) // the credentials may allow only writing, and the service has the last word anyway
	}
	return brokenCondition(p.options.Condition, found.Version)
}

// discard aborts an upload that failed, even if ctx has ended, and reports whether it could.
func (p *partedWrite) discard(ctx context.Context, upload private.Upload) bool {
	ctx, cancel := pace.Outlast(ctx, abortLimit)
	defer cancel()
	err := p.abort(ctx, upload)
	if err != nil {
		p.log.WarnContext(ctx, "could not abort an upload, so its parts stay in the bucket", "location", p.url+p.key, "error", err.Error())
	}
	return err == nil
}

// abort discards an upload's parts. One that has ended already is no failure.
func (c *client) abort(ctx context.Context, upload private.Upload) error {
	parts, key := c.partWriter(), c.prefix+upload.Key
	if parts == nil {
		return ErrUnsupported
	}
	_, err := c.retry(ctx, request{op: "delete", key: key, send: func(a *attempt) error { return parts.AbortUpload(a.ctx, key, upload.ID) }})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
