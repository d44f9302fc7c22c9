// Package failure says what a driver's error means, and how long to wait before
// trying again.
package failure

import (
	"errors"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// Pauses add up to well over a second, since GCS and R2 allow one write a second
// for each key.
var Pauses = pace.Backoff{First: 100 * time.Millisecond, Most: 2 * time.Second}

// Classify gives every error of a driver an outcome, as driver.Error lays down.
func Classify(err error) *driver.Error {
	if classified, ok := errors.AsType[*driver.Error](err); ok {
		return classified
	}
	for _, final := range []error{
		driver.ErrNotFound, driver.ErrBucketNotFound, driver.ErrAccessDenied, driver.ErrConflict,
		driver.ErrInvalidKey, driver.ErrTooLarge, driver.ErrUnsupported,
	} {
		if errors.Is(err, final) {
			return &driver.Error{Outcome: driver.Refused, Err: err}
		}
	}
	return &driver.Error{Outcome: driver.MayHaveApplied, Err: err}
}

// MayPass reports whether a failure could go away by itself, as an outage does. A denial,
// a missing bucket and every other refusal will not.
func MayPass(err error) bool { return Classify(err).Outcome != driver.Refused }

// Permanent marks a failure of our own that trying again will not mend.
func Permanent(err error) error { return &driver.Error{Outcome: driver.Refused, Err: err} }

// ErrCredentials is matched, beside any sentinel, by a failure of the credentials
// themselves. Unlike the denial of one key, it awaits every other request too.
var ErrCredentials = errors.New("the credentials are missing, invalid or expired")

// OfCredentials returns a cause, for driver.Error.Err, that also matches [ErrCredentials].
func OfCredentials(cause error) error { return errors.Join(ErrCredentials, cause) }

// ErrKeyBusy is matched by the failure of a write that was turned away because another write to
// the same key is under way.
var ErrKeyBusy = errors.New("another write to the key is under way")

// RetryMessage is the text of the log line for each retry.
const RetryMessage = "retrying a request"
