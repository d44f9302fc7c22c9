package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/flow"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

// stream is an object being read. With a file to fill, a large one comes over several
// connections. Only the sync gives one, and it starts again if the object is replaced. Any other
// caller counts on an open connection to deliver the version that it began with.
type stream struct {
	first *span
	file  private.Spool // may be nil
	// rest fetches all that follows the first range. It is nil while first reads the whole object.
	rest *rangedDownload
	err  error
}

func (s *stream) Read(p []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	n, err := s.read(p)
	if err == nil {
		return n, nil
	}
	_ = s.Close()                   // others may be waiting for its turn
	if s.err = err; err != io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the end
		s.err = s.first.client.describe("read", s.first.key, err)
	}
	return n, s.err
}

func (s *stream) read(p []byte) (int, error) {
	first := s.first
	if s.rest == nil && s.file != nil && first.next == 0 && first.client.isLarge(first.end) && first.ranges() != nil {
		s.rest = beginRanges(first, s.file)
	}
	switch {
	case s.rest == nil:
		return s.readFirst(p)
	case first.next < s.rest.from:
		return s.readFirst(p[:min(int64(len(p)), s.rest.from-first.next)])
	}
	_ = first.release(flow.Answered)
	n, err := s.rest.Read(p)
	if errors.Is(err, ErrUnsupported) {
		first.next = s.rest.delivered
		first.fromStart = true
		s.stopRanges()
		return s.readFirst(p)
	}
	return n, err
}

func (s *stream) readFirst(p []byte) (int, error) {
	offset := s.first.next
	n, err := s.first.Read(p)
	if s.file != nil && n > 0 {
		if _, err := s.file.WriteAt(p[:n], offset); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (s *stream) stopRanges() {
	if s.rest != nil {
		s.rest.close()
		s.rest = nil
	}
}

func (s *stream) Close() error {
	s.err = fs.ErrClosed
	s.stopRanges()
	return s.first.release(flow.Answered)
}

// span reads one version of an object, or a range of it, over one connection at a time. When
// that breaks, it opens another where it stopped.
type span struct {
	client *client
	ctx    context.Context
	key    string
	attrs  driver.Attrs // the object's, from the first answer
	// next is the offset of the next byte to deliver, and end that of the byte after the last.
	// end is negative if the service has not told the size.
	next, end int64
	// onlyRanges makes a service without ranges an error. fromStart says that it is one, so that
	// each connection skips what has been delivered.
	onlyRanges, fromStart bool

	body   *download
	breaks int // since the last progress that a new connection can build on
}

// ranges returns the driver if the rest of the span can be read as a range, or else nil.
func (s *span) ranges() driver.RangeReader {
	if s.fromStart || s.attrs.Version == "" || s.next >= s.end {
		return nil
	}
	ranges, _ := s.client.bucket.(driver.RangeReader)
	return ranges
}

func (s *span) open() error {
	expected := s.client.transfer.File.Size()
	if s.attrs.Version != "" {
		expected = max(s.end-s.next, 0)
	}
	_, err := s.client.retry(s.ctx, request{op: "read", key: s.key, download: expected, keepsTurn: true, send: func(a *attempt) error {
		body, attrs, err := s.connect(a)
		if err != nil {
			return err
		}
		if s.attrs.Version == "" {
			s.attrs = attrs
			s.end = attrs.Size
		}
		if attrs.Version != s.attrs.Version {
			_ = body.Close()
			return fmt.Errorf("%w: the object was replaced while it was being read", ErrConflict)
		}
		if _, err := io.CopyN(io.Discard, body, s.next-body.from); err != nil {
			_ = body.Close()
			return brokeOff(err)
		}
		a.kept = true
		s.body = body
		return nil
	}})
	return err
}

func (s *span) connect(a *attempt) (*download, driver.Attrs, error) {
	if ranges := s.ranges(); ranges != nil {
		body, attrs, err := ranges.ReadRange(a.ctx, s.key, s.next, s.end-s.next)
		switch {
		case err == nil:
			return a.receive(body, attrs, s.next, s.end-s.next)
		case errors.Is(err, ErrConflict): // it is shorter now
			return nil, attrs, fmt.Errorf("%w: the object was replaced while it was being read", ErrConflict)
		case !errors.Is(err, ErrUnsupported) || s.onlyRanges:
			return nil, attrs, err
		}
		s.fromStart = true
	}
	return s.client.beginDownload(a, s.key)
}

func (s *span) Read(p []byte) (int, error) {
	for {
		if s.body == nil {
			if err := s.open(); err != nil {
				return 0, err
			}
		}
		n, err := s.body.Read(p)
		s.next += int64(n)
		if n > 0 && s.breaks > 0 && s.ranges() != nil {
			s.breaks = 0
		}
		if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the end
			return n, err
		}
		if s.next == s.end { // it broke after the last byte
			return n, io.EOF
		}
		if err := s.pauseAfter(err); err != nil || n > 0 {
			return n, err
		}
	}
}

// pauseAfter gives up a broken connection, and returns nil when another may be opened.
func (s *span) pauseAfter(cause error) error {
	cause = s.body.attempt.explain(brokeOff(cause))
	_ = s.release(s.body.attempt.result(cause))
	s.breaks++
	if s.breaks == s.client.attempts {
		return errors.Join(pace.Ended(s.ctx), cause)
	}
	if err := pace.Sleep(s.ctx, failure.Pauses.Delay(s.breaks-1)); err != nil {
		return err
	}
	s.client.noteRetry(s.ctx, "read", s.key, s.breaks, cause)
	return nil
}

// release closes the connection, if there is one, and tells the gate how it went.
func (s *span) release(result flow.Result) error {
	body := s.body
	if body == nil {
		return nil
	}
	s.body = nil
	defer body.attempt.turn.Leave()
	defer body.attempt.end()
	body.attempt.turn.Report(result, body.read)
	return body.Close()
}
