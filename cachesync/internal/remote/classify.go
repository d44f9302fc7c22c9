package remote

import (
	"context"
	"errors"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Trouble says how far a failure to read or write one object reaches.
type Trouble int

// The kinds of trouble.
const (
	WholeSync Trouble = iota // the bucket is failing, or a write may have applied: stop
	OnePath                  // nothing was stored, and this key would fail again: go on without it
	LostRace                 // the object is not what it was taken to be: look again
)

// Classify judges an error from a call for one path, and returns the error to report.
//
// A service may refuse a barred key and expired credentials alike: its answer to a HEAD
// gives no reason. So after a refusal, Classify repeats a request that this run has made
// before. If that now fails too, the key is not to blame.
func (b *Bucket) Classify(ctx context.Context, err error) (Trouble, error) {
	switch {
	case ctx.Err() != nil:
		return WholeSync, pace.Ended(ctx)
	case errors.Is(err, controlplane.ErrConflict):
		return LostRace, err
	case errors.Is(err, ErrMismatch):
		return OnePath, err
	case errors.Is(err, controlplane.ErrOutcomeUnknown) || errors.Is(err, failure.ErrCredentials) || failure.MayPass(err):
		return WholeSync, err
	}
	if err := b.checkFormat(ctx); err != nil {
		return WholeSync, err
	}
	return OnePath, err
}
