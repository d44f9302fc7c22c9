// Package rawdriver lets this module reach the driver and the prefix behind a
// Datastore, without giving users a way round the key rules.
package rawdriver

import (
	"context"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/unfinished"
)

// Datastore stands for *controlplane.Datastore, which imports this package.
type Datastore interface{ Location() string }

// Of returns a datastore's driver, and its prefix (empty, or ending in a slash).
// Package controlplane sets it.
var Of func(Datastore) (bucket driver.Bucket, prefix string)

// HasAnswered reports whether the bucket has ever shown this handle that it exists.
// Package controlplane sets it.
var HasAnswered func(Datastore) bool

// Abort discards the parts of an upload that an earlier process began. Package controlplane sets it.
var Abort func(context.Context, Datastore, unfinished.Upload) error

// PartSize points at the least size of a datastore's parts, for a test to change before the
// first request. An object of over twice that size is uploaded in parts, and downloaded in ranges
// of an eighth of it. A faultstore handle starts with its bucket's size. Package controlplane sets it.
var PartSize func(Datastore) *int64
