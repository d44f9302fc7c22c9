package driver

import "errors"

// The sentinels, for [errors.Is]. Package controlplane has the same values.
var (
	// ErrNotFound means that the bucket exists and the key holds nothing.
	ErrNotFound = errors.New("not found")
	// ErrBucketNotFound means that the bucket does not exist.
	ErrBucketNotFound = errors.New("bucket does not exist")
	// ErrAccessDenied means that the credentials are refused or lack a permission.
	ErrAccessDenied = errors.New("access denied")
	// ErrConflict means that a condition did not hold: look again, then decide.
	ErrConflict = errors.New("conflict")
	// ErrOutcomeUnknown means that a write or delete may have applied, or may yet.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrInvalidKey means that a key, prefix or namespace breaks the rules.
	ErrInvalidKey = errors.New("invalid key")
	// ErrTooLarge means that a record or object is over its size limit.
	ErrTooLarge = errors.New("too large")
	// ErrUnsupported means that the service cannot do what was asked.
	ErrUnsupported = errors.New("not supported")
)

// Outcome says what became of a failed request, and so whether it is sent again.
type Outcome int

// The outcomes. The zero value is the cautious one.
const (
	MayHaveApplied Outcome = iota // a time-out, a dropped connection, most 5xx: try again
	NotApplied                    // throttled, raced or never sent: try again
	Refused                       // not applied, and trying again will not help
)

// Error is a classified failure.
//
// Its Outcome alone decides whether the request is sent again, so set [Refused]
// beside a Sentinel.
//
// A driver need not use this type for the plain cases. Any other error counts as
// [Refused] if it matches a sentinel but [ErrOutcomeUnknown], and otherwise as
// [MayHaveApplied].
type Error struct {
	// Outcome says whether the request took effect.
	Outcome Outcome
	// Sentinel is the sentinel that the failure matches, if any.
	Sentinel error
	// Unconfirmed marks an [ErrNotFound] that might be about the bucket, or come
	// from a wrong endpoint. The caller checks before it believes it.
	Unconfirmed bool
	// Message says what happened. It holds no secret and none of an object's
	// bytes. If it is empty, the text of Err is used.
	Message string
	// Hint says what the user can do, if that is known.
	Hint string
	// Err is the cause, kept for [errors.As].
	Err error
}

// Error returns the sentinel's text and the message.
func (e *Error) Error() string {
	message := e.Message
	if message == "" && e.Err != nil {
		message = e.Err.Error()
	}
	switch {
	case e.Sentinel == nil:
		return message
	case message == "":
		return e.Sentinel.Error()
	}
	return e.Sentinel.Error() + ": " + message
}

// Is reports whether target is e's sentinel.
func (e *Error) Is(target error) bool { return e.Sentinel != nil && target == e.Sentinel }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }
