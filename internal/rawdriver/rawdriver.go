// Package rawdriver lets this module reach the driver and the prefix behind a
// Datastore, without giving users a way round the key rules.
package rawdriver

import "github.com/bucketplane/bucketplane/controlplane/driver"

// Datastore stands for *controlplane.Datastore, which imports this package.
type Datastore interface{ Location() string }

// Of returns a datastore's driver, and its prefix (empty, or ending in a slash).
// Package controlplane sets it.
var Of func(Datastore) (bucket driver.Bucket, prefix string)

// HasAnswered reports whether the bucket has ever shown this handle that it exists.
// Package controlplane sets it.
var HasAnswered func(Datastore) bool
