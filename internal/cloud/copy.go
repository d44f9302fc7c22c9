package cloud

import (
	"context"
	"io"
	"sync"
)

type buffer = [64 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }} // any is sync.Pool's type

// Copy writes all of body to w, wherever its cursor is, and stops if ctx ends.
// Its buffer is pooled: io.Copy's would cost as much as the rest of a small request.
func Copy(ctx context.Context, w io.Writer, body *io.SectionReader) error {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for offset := int64(0); offset < body.Size(); {
		if err := ctx.Err(); err != nil {
			return err
		}
		chunk := buf[:min(int64(len(buf)), body.Size()-offset)]
		if n, err := body.ReadAt(chunk, offset); n < len(chunk) {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
	return nil
}

// Body is a write's body for an SDK that copies it itself, as AWS's does to sign
// it over plain HTTP. That copy then takes a pooled buffer too.
type Body struct{ *io.SectionReader }

// WriteTo writes the rest of the body to w.
func (b Body) WriteTo(w io.Writer) (int64, error) {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	return io.CopyBuffer(w, b.SectionReader, buf[:])
}
