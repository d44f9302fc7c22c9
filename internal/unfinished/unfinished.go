// Package unfinished lets a caller keep track of its uploads in parts, so that it can abort
// them after it was killed. A service bills for their parts until then.
package unfinished

import "context"

// Upload names an upload in parts. It holds no secret.
type Upload struct {
	// Key is relative to the datastore's prefix.
	Key string
	ID  string
}

// Tracker is told of each upload that would need an abort. It is called concurrently.
type Tracker interface {
	// Began is called before the first part is sent. If it fails, none is.
	Began(Upload) error
	// Ended is called once the upload has been completed or aborted.
	Ended(Upload)
}

type trackerKey struct{}

// TrackedBy returns a context whose uploads are reported to t.
func TrackedBy(ctx context.Context, t Tracker) context.Context {
	return context.WithValue(ctx, trackerKey{}, t)
}

// TrackerOf returns the tracker in ctx, or one that does nothing.
func TrackerOf(ctx context.Context) Tracker {
	if t, ok := ctx.Value(trackerKey{}).(Tracker); ok {
		return t
	}
	return nobody{}
}

type nobody struct{}

func (nobody) Began(Upload) error { return nil }
func (nobody) Ended(Upload)       {}
