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
