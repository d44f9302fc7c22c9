package controlplane

import (
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/text"
)

// The sentinels, for [errors.Is].
var (
	// ErrNotFound means that the bucket exists and the key holds nothing.
	ErrNotFound = driver.ErrNotFound
	// ErrBucketNotFound means that the bucket does not exist.
	ErrBucketNotFound = driver.ErrBucketNotFound
	// ErrAccessDenied means that the credentials are refused or lack a permission.
	ErrAccessDenied = driver.ErrAccessDenied
	// ErrConflict means that a condition did not hold: look again, then decide.
	ErrConflict = driver.ErrConflict
	// ErrOutcomeUnknown means that a write or delete may have applied, or may yet.
	ErrOutcomeUnknown = driver.ErrOutcomeUnknown
	// ErrInvalidKey means that a key, prefix or namespace breaks the rules.
	ErrInvalidKey = driver.ErrInvalidKey
	// ErrTooLarge means that a record or object is over its size limit.
	ErrTooLarge = driver.ErrTooLarge
	// ErrUnsupported means that the service cannot do what was asked.
	ErrUnsupported = driver.ErrUnsupported
)

// Error is the failure of a call on a [Store] or on [Objects]. It matches the
// sentinels with [errors.Is], and keeps the SDK's error for [errors.As].
type Error struct {
	// Op is the operation, such as "get".
	Op string
	// Location is the URL of the key or prefix.
	Location string
	// Err is the cause.
	Err error
	// Hint says what to do, if that is known.
	Hint string
}

// Error returns one line, and the hint on a second.
func (e *Error) Error() string {
	message := text.Printable(fmt.Sprintf("%s %s: %v", e.Op, e.Location, e.Err))
	if e.Hint != "" {
		message += "\n  " + text.Printable(e.Hint)
	}
	return message
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

var errNoVersion = &driver.Error{
	Outcome: driver.Refused,
	Message: "the answer carries no version",
	Hint:    "Check the endpoint: this does not look like an object store.",
}

// unknown reports a write without evidence. It does not match ErrConflict or
// ErrNotFound even if the last answer did, since callers act on those.
func unknown(cause error) error {
	if errors.Is(cause, ErrConflict) || errors.Is(cause, ErrNotFound) {
		return fmt.Errorf("%w: a reply was lost, and the key has changed since", ErrOutcomeUnknown)
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
}
