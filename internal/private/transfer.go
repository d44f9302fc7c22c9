package private

import (
	"io"

	"github.com/bucketplane/bucketplane/internal/flow"
)

// Transfer says how the requests of a sync differ from any others. The zero value changes nothing.
type Transfer struct {
	// Gate makes them take turns, and File tells it which file they are for.
	Gate *flow.Gate
	File *flow.File
	// Spool is filled by a download. Each byte that is read from the object has been stored there by
	// then. Nothing is stored before the first read, or after the close.
	Spool Spool
	// Tracker is told of the uploads in parts.
	Tracker Tracker
	// IsProbe says that a create tests the service, as failure.Probing does for a record.
	IsProbe bool
	// TrustsDeleteConditions says that the service is known to honour the condition on a delete.
	TrustsDeleteConditions bool
}

// Spool takes an object's bytes at their offsets, and gives them back. The ranges of a large object
// can then arrive in any order, and wait on the disk and not in memory. It is used concurrently.
type Spool interface {
	io.ReaderAt
	io.WriterAt
}

// Upload names an upload in parts. It holds no secret.
type Upload struct {
	// Key is relative to the datastore's prefix.
	Key string
	ID  string
}

// Tracker keeps track of the uploads that would need an abort if the process were killed, since a
// service bills for their parts until then. It is called concurrently.
type Tracker interface {
	// Began is called before the first part is sent. If it fails, none is.
	Began(Upload) error
	// Ended is called once the upload has been completed or aborted.
	Ended(Upload)
}
