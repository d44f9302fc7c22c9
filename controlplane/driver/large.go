package driver

import (
	"context"
	"io"
)

// RangeReader is a [Bucket] that can read a piece of an object. With it, a broken download
// goes on where it stopped, and a large one is fetched over several connections. It is optional.
//
// This interface never grows.
type RangeReader interface {
	// ReadRange opens length bytes of an object from offset, as [Bucket.Read] opens all of
	// them. length is positive. Attrs need have only the Version that the bytes belong to,
	// which the caller compares with the one that it began on. An object that ends before
	// offset is [ErrConflict]. A service that cannot serve the range is [ErrUnsupported], and
	// the caller then reads from the start.
	ReadRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, Attrs, error)
}

// PartWriter is a [Bucket] that can store an object in parts. With it, only the part that
// broke is sent again, and an object may hold 1 TiB and not 5 GiB. It is optional.
//
// This interface never grows.
type PartWriter interface {
	// PartUnit returns the number of bytes that a part's size must be a multiple of, or zero
	// if this bucket takes no parts. It makes no request.
	PartUnit() int64

	// BeginUpload starts an upload, which changes nothing at key until it is completed.
	BeginUpload(ctx context.Context, key string, o UploadOptions) (Upload, error)

	// AbortUpload discards the parts of the upload with that [Upload.ID], which another
	// process may have begun. It never touches an object. For an upload that has ended it
	// returns nil or [ErrNotFound].
	AbortUpload(ctx context.Context, key, id string) error
}

// UploadOptions are the settings of one [PartWriter.BeginUpload].
type UploadOptions struct {
	// WriteOptions hold the object's metadata, and the condition that must hold at the moment
	// when the upload is completed.
	WriteOptions
	// Size is the object's length in bytes. It is positive.
	Size int64
	// PartSize is the length of every part but the last, which may be shorter. There are
	// 10,000 parts at most.
	PartSize int64
}

// Upload is an object on its way, in parts. A call that failed may be made again. [ErrNotFound]
// from any call means that this upload cannot go on, and that a new one might succeed.
//
// This interface never grows.
type Upload interface {
	// ID names the upload for [PartWriter.AbortUpload]. It is stored in files, so it must be
	// no secret. It is empty if an abandoned upload costs nothing, and needs no abort.
	ID() string

	// InOrder reports that the service takes one part at a time, each after the one before,
	// and stores the object when it gets the last. That part then goes to Complete, and not to
	// WritePart. Otherwise parts are written concurrently, in any order.
	InOrder() bool

	// WritePart stores the part with that index, counted from 0. A part may arrive twice, with
	// the same bytes. If body cannot be read to its end, the part is not stored.
	WritePart(ctx context.Context, index int, body *io.SectionReader) error

	// Complete makes the parts the object, as [Bucket.Write] does a body. last is empty unless
	// the upload is InOrder.
	Complete(ctx context.Context, last *io.SectionReader) (Attrs, error)
}
