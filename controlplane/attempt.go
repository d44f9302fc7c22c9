package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/flow"
)

var (
	errStalled = errors.New("no progress")
	errBody    = errors.New("reading the body")
)

// attempt is one try at a request. Its context ends when it makes no progress
// for too long, so that a dead connection is noticed and a slow one is not.
type attempt struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	patience time.Duration
	turn     *flow.Turn
	kept     bool // a stream outlives the call, and ends the attempt itself
}

func beginAttempt(ctx context.Context, patience time.Duration, turn *flow.Turn) *attempt {
	a := &attempt{patience: patience, turn: turn}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.timer = time.AfterFunc(patience, func() { a.cancel(errStalled) })
	return a
}

func (a *attempt) end() {
	a.timer.Stop()
	a.cancel(nil)
}

// explain replaces the cancellation that a stall caused with the stall. A driver that was
// still waiting to send, for a token or a lock, has said so.
func (a *attempt) explain(err error) error {
	if !errors.Is(context.Cause(a.ctx), errStalled) {
		return err
	}
	stall := &driver.Error{Outcome: driver.MayHaveApplied, Message: fmt.Sprintf("timed out: no progress for %s", a.patience)}
	if said := failure.Classify(err); said.Outcome == driver.NotApplied {
		stall.Outcome = driver.NotApplied
		stall.Hint = said.Hint
	}
	return stall
}

// result says what an attempt's error tells of the line and of the service.
func (a *attempt) result(err error) flow.Result {
	switch {
	case err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrConflict):
		return flow.Answered
	case !failure.MayPass(err):
		return flow.Refused
	case errors.Is(context.Cause(a.ctx), errStalled):
		return flow.Stalled
	}
	return flow.Failed
}

// receive takes the body of a read, which holds size bytes of the object from an offset.
func (a *attempt) receive(body io.ReadCloser, attrs driver.Attrs, from, size int64) (*download, driver.Attrs, error) {
	if attrs.Version == "" {
		_ = body.Close()
		return nil, driver.Attrs{}, errNoVersion
	}
	a.timer.Stop()
	return &download{attempt: a, body: body, from: from, size: size}, attrs, nil
}

// download is the body of a read. The clock runs only inside Read, so a slow
// consumer is no stall. It fails if the body is not of the announced size.
type download struct {
	attempt *attempt
	body    io.ReadCloser
	from    int64 // the offset in the object of its first byte
	size    int64
	read    int64
}

func (d *download) Read(p []byte) (int, error) {
	d.attempt.timer.Reset(d.attempt.patience)
	n, err := d.body.Read(p)
	d.attempt.timer.Stop()
	d.read += int64(n)
	if err == io.EOF && d.size >= 0 && d.read != d.size {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (d *download) Close() error { return d.body.Close() }

// sendBody lets send read source for the length of the call.
func (a *attempt) sendBody(source *io.SectionReader, send func(body *io.SectionReader) error) error {
	body := &upload{attempt: a, source: source, size: source.Size()}
	err := send(io.NewSectionReader(body, 0, body.size))
	if failed := body.detach(); err != nil && failed != nil {
		return &driver.Error{Outcome: driver.Refused, Err: fmt.Errorf("%w: %w", errBody, failed)}
	}
	return err
}

// upload is the body of a write. It counts reading as progress, and remembers a
// failure of the source, which is not the network's fault.
type upload struct {
	attempt *attempt

	mu     sync.Mutex
	source io.ReaderAt
	size   int64
	failed error
}

func (u *upload) ReadAt(p []byte, off int64) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.source == nil {
		return 0, fs.ErrClosed
	}
	n, err := u.source.ReadAt(p, off)
	if err == io.EOF && off+int64(n) < u.size {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && err != io.EOF {
		u.failed = err
		return 0, err
	}
	u.attempt.timer.Reset(u.attempt.patience)
	return n, err
}

// detach cuts the source off, since an HTTP transport may go on reading after
// its call has returned. It returns the source's failure, if there was one.
func (u *upload) detach() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.source = nil
	return u.failed
}
