// Package driver defines what a back end implements.
//
// A driver translates one call into one request and classifies the answer. It
// never retries, and it does not check keys: package controlplane does both,
// once for all back ends. It may only reword a request that the service has
// refused outright, for instance to follow a bucket to its region.
//
// Hand a [Bucket] to controlplane.New to use it.
package driver

import (
	"context"
	"io"
	"time"
)

// Bucket is a flat, strongly consistent store of objects. Keys are whole: they
// include the datastore's prefix. Methods are called concurrently, return soon
// after their context ends, and report failures as [Error] describes.
//
// This interface never grows.
type Bucket interface {
	// Read opens an object. The stream may depend on ctx, and fails rather than
	// end early. Attrs need not have Metadata. A missing object is [ErrNotFound].
	Read(ctx context.Context, key string) (io.ReadCloser, Attrs, error)

	// Stat describes an object, Metadata included. A missing one is [ErrNotFound].
	Stat(ctx context.Context, key string) (Attrs, error)

	// Write stores body and its metadata as one atomic step, and returns at least
	// the new Version. If body cannot be read to its end, nothing is stored. A
	// condition that does not hold is [ErrConflict].
	Write(ctx context.Context, key string, body *io.SectionReader, o WriteOptions) (Attrs, error)

	// Delete removes an object. For a missing one it returns nil or
	// [ErrNotFound]. A condition that does not hold is [ErrConflict].
	Delete(ctx context.Context, key string, o DeleteOptions) error

	// List returns one page of a listing, in any order.
	List(ctx context.Context, o ListOptions) (Page, error)

	// Close releases connections.
	Close() error
}

// Version identifies the content of an object at one time. It is opaque and
// never empty. Different bytes have different versions; equal bytes may have
// equal ones, as on S3.
type Version string

// Attrs describes an object.
type Attrs struct {
	// Key is the object's key. A driver need set it only in a [Page].
	Key string
	// Size is the length in bytes, or -1 if a Read was not told.
	Size int64
	// Version is the object's current version.
	Version Version
	// Age is a lower bound on the time since the object was written, by the
	// bucket's own clock. It is zero when the bucket does not tell.
	Age time.Duration
	// Metadata holds what the writer attached, under lower-case names.
	Metadata map[string]string
}

// ConditionKind says what a [Condition] tests. More kinds may be added: a
// driver answers [ErrUnsupported] to one that it does not know, and never drops
// a condition.
type ConditionKind int

// The kinds of condition.
const (
	Always    ConditionKind = iota // no condition
	IfAbsent                       // the key holds no object; for writes only
	IfVersion                      // the key holds Condition.Version
)

// Condition guards a write or a delete, atomically. The zero value always holds.
type Condition struct {
	// Kind is the test to make.
	Kind ConditionKind
	// Version is the version that [IfVersion] requires.
	Version Version
}

// WriteOptions are the settings of one [Bucket.Write].
type WriteOptions struct {
	// Condition must hold for the write to apply.
	Condition Condition
	// Metadata is stored with the bytes. Names are lower-case; all is ASCII.
	Metadata map[string]string
}

// DeleteOptions are the settings of one [Bucket.Delete].
type DeleteOptions struct {
	// Condition must hold for the delete to apply.
	Condition Condition
}

// ListOptions select one page of a listing.
type ListOptions struct {
	// Prefix is a plain string that keys start with.
	Prefix string
	// ByFolder rolls the keys that have a slash after Prefix up into [Page.Folders].
	ByFolder bool
	// Token is [Page.Next] of the page before, or empty for the first.
	Token string
	// Limit, if positive, hints that the caller wants no more entries than this.
	Limit int
}

// Page is one page of a listing. It may be empty and still have a next one.
type Page struct {
	// Objects have at least Key, Size and Version.
	Objects []Attrs
	// Folders are whole prefixes, each ending in a slash.
	Folders []string
	// Next is the token of the next page, or empty after the last.
	Next string
}
