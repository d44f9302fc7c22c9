// Package sentinel holds the errors that package cachesync exports and explains, so that the
// packages below it can return them.
package sentinel

import "errors"

// The sentinels.
var (
	ErrBusy              = errors.New("another sync is in the way")
	ErrBucketUnavailable = errors.New("the bucket is unavailable")
	ErrTooManyDeletions  = errors.New("too many deletions")
	ErrFinishedInPart    = errors.New("some paths could not be synced")
	ErrNeedsRepair       = errors.New("the bucket needs repair")
	ErrStateMismatch     = errors.New("the directory's state does not fit")
	ErrInvalidIgnore     = errors.New("the ignore rules cannot be used")
)

// Mark returns an error that reads as err does, and also matches the sentinel.
func Mark(sentinel, err error) error { return marked{err, sentinel} }

type marked struct {
	error
	sentinel error
}

func (m marked) Is(target error) bool { return target == m.sentinel }
func (m marked) Unwrap() error        { return m.error }
