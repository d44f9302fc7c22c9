// Package spool lets a caller give a download a file to fill. The ranges of a large object can
// then arrive in any order, and wait on the disk and not in memory.
package spool

import (
	"context"
	"io"
)

// File takes an object's bytes at their offsets, and gives them back. It is used concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
}

type fileKey struct{}

// Into returns a context for opening one object. Each byte that is read from that object has
// been stored in f by then. Nothing is stored before the first read, or after the close.
func Into(ctx context.Context, f File) context.Context {
	return context.WithValue(ctx, fileKey{}, f)
}

// FileOf returns the file that [Into] put into ctx, or nil.
func FileOf(ctx context.Context) File {
	f, _ := ctx.Value(fileKey{}).(File)
	return f
}
