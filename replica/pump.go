package replica

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// pumpedStream is the stream of a machine's snapshot. That is the user's code, and may block for
// ever, so a goroutine of its own reads it, which the node can leave behind.
type pumpedStream struct {
	*io.PipeReader
	stopWatching func() bool
	closeSource  func() error
	ended        chan error // gets the machine's failure, or nil
}

// pump starts reading source. A read of the result fails once ctx ends.
func (n *Node) pump(ctx context.Context, source io.Reader) *pumpedStream {
	reader, writer := io.Pipe()
	s := &pumpedStream{PipeReader: reader, ended: make(chan error, 1)}
	s.stopWatching = context.AfterFunc(ctx, func() { writer.CloseWithError(pace.Ended(ctx)) })
	s.closeSource = sync.OnceValue(func() error {
		if closer, ok := source.(io.Closer); ok {
			return callMachine("closing the stream of its Snapshot", closer.Close)
		}
		return nil
	})
	go func() {
		failure := callMachine("the stream of its Snapshot", func() error { return n.copyStream(writer, source) })
		if failure == nil {
			failure = s.closeSource() // before the end is told, so that nothing half made is stored
		}
		writer.CloseWithError(failure)
		_ = s.closeSource() // the first failure is enough
		s.ended <- failure
	}()
	return s
}

// copyStream returns only the failure of from. If nobody reads any more, it stops.
func (n *Node) copyStream(to io.Writer, from io.Reader) error {
	buffer := make([]byte, 64<<10)
	for {
		answered := n.warnIfLong("the stream of the machine's snapshot has stalled, so the log is not being compacted")
		count, err := from.Read(buffer)
		answered()
		if _, unread := to.Write(buffer[:count]); unread != nil || err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// finish closes the source, and returns the machine's failure if there was one.
func (s *pumpedStream) finish() error {
	s.stopWatching()
	_ = s.Close() // which cannot fail
	select {
	case failure := <-s.ended:
		return failure
	case <-time.After(time.Second):
		go func() { _ = s.closeSource() }() // which ends the read of a pipe or a file
		return nil
	}
}
