package flow

import (
	"context"
	"sync/atomic"
)

// A gate travels in a context, so that it reaches every request of one call and none of
// anyone else's on the same datastore.
type (
	gateKey struct{}
	fileKey struct{}
)

// Through returns a context whose requests pass through g. With nil, they wait for nothing.
func Through(ctx context.Context, g *Gate) context.Context {
	return context.WithValue(ctx, gateKey{}, g)
}

// GateOf returns the gate that [Through] put into ctx, or nil.
func GateOf(ctx context.Context) *Gate {
	g, _ := ctx.Value(gateKey{}).(*Gate)
	return g
}

// Gated returns ctx if it has a gate, and otherwise a context with a new one.
func Gated(ctx context.Context) context.Context {
	if GateOf(ctx) != nil {
		return ctx
	}
	return Through(ctx, NewGate(0))
}

// file is what a gate knows of the file that a request is for.
type file struct {
	size  int64
	begun atomic.Bool // one of its requests has asked for a turn
}

// ForFile marks the requests that move one file, and says how large a download will be.
func ForFile(ctx context.Context, size int64) context.Context {
	return context.WithValue(ctx, fileKey{}, &file{size: max(size, 0)})
}

func fileOf(ctx context.Context) *file {
	f, _ := ctx.Value(fileKey{}).(*file)
	return f
}

// FileSize returns what [ForFile] was given, or zero.
func FileSize(ctx context.Context) int64 {
	if f := fileOf(ctx); f != nil {
		return f.size
	}
	return 0
}
