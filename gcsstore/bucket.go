package gcsstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/cloud"
)

// bucket is the driver: each method is one request.
type bucket struct{ *connection }

func version(generation int64) driver.Version {
	if generation <= 0 {
		return ""
	}
	return driver.Version(strconv.FormatInt(generation, 10))
}

func (b *bucket) object(ctx context.Context, key string, c driver.Condition) (*storage.ObjectHandle, error) {
	handle, err := b.handle(ctx)
	if err != nil {
		return nil, err
	}
	if c.Kind == driver.Always {
		return handle.Object(key), nil
	}
	generation, err := requiredGeneration(c)
	return handle.Object(key).If(storage.Conditions{GenerationMatch: generation, DoesNotExist: generation == 0}), err
}

// requiredGeneration returns the generation that a condition asks for, where 0 means "absent".
func requiredGeneration(c driver.Condition) (int64, error) {
	switch c.Kind {
	case driver.IfAbsent:
		return 0, nil
	case driver.IfVersion:
		generation, err := strconv.ParseInt(string(c.Version), 10, 64)
		if err != nil || generation <= 0 { // no object has such a version
			return 0, driver.ErrConflict
		}
		return generation, nil
	}
	return 0, driver.ErrUnsupported
}

func (b *bucket) Read(ctx context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	return b.read(ctx, key, &exchange{stored: true}, 0, -1)
}

func (b *bucket) ReadRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, driver.Attrs, error) {
	x := &exchange{stored: true, bulk: true}
	body, attrs, err := b.read(ctx, key, x, offset, length)
	status, header := x.reply()
	switch {
	case status == http.StatusRequestedRangeNotSatisfiable:
		return nil, driver.Attrs{}, driver.ErrConflict
	case status/100 != 2 || strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)):
		return body, attrs, err
	case err == nil:
		_ = body.Close()
	}
	return nil, driver.Attrs{}, cloud.ErrRangeIgnored
}

// read takes a length of -1 for all of an object.
func (b *bucket) read(ctx context.Context, key string, x *exchange, offset, length int64) (io.ReadCloser, driver.Attrs, error) {
	object, err := b.object(ctx, key, driver.Condition{})
	if err != nil {
		return nil, driver.Attrs{}, err
	}
	r, err := object.NewRangeReader(x.in(ctx), offset, length)
	if err != nil {
		return nil, driver.Attrs{}, x.classify(err, needsGet)
	}
	_, header := x.reply()
	return download{r}, driver.Attrs{Size: r.Attrs.Size, Version: version(r.Attrs.Generation), Age: cloud.Age(header, r.Attrs.LastModified)}, nil
}

// download keeps the request's URL out of a broken body's error.
type download struct{ io.ReadCloser }

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if errors.Is(err, errSecondRequest) {
		err = errSecondRequest
	}
	return n, err
}

func (b *bucket) Stat(ctx context.Context, key string) (driver.Attrs, error) {
	object, err := b.object(ctx, key, driver.Condition{})
	if err != nil {
		return driver.Attrs{}, err
	}
	var x exchange
	found, err := object.Attrs(x.in(ctx))
	if err != nil || found == nil {
		return driver.Attrs{}, x.classify(err, needsGet)
	}
	_, header := x.reply()
	metadata := make(map[string]string, len(found.Metadata))
	for name, value := range found.Metadata {
		metadata[strings.ToLower(name)] = value
	}
	return driver.Attrs{Size: found.Size, Version: version(found.Generation), Age: cloud.Age(header, found.Updated), Metadata: metadata}, nil
}

// What every object is stored with.
const (
	contentType  = "application/octet-stream"
	cacheControl = "no-store" // or a public bucket serves stale records for an hour
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (b *bucket) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	object, err := b.object(ctx, key, o.Condition)
	if err != nil {
		return driver.Attrs{}, err
	}
	sum := crc32.New(castagnoli)
	if err := cloud.Copy(ctx, sum, body); err != nil {
		return driver.Attrs{}, &driver.Error{Outcome: driver.NotApplied, Err: err}
	}

	var x exchange
	ctx, abandon := context.WithCancel(x.in(ctx))
	defer abandon()
	w := object.NewWriter(ctx)
	w.ChunkSize = 0 // one streamed request, and no 16 MiB buffer
	w.CRC32C = sum.Sum32()
	w.SendCRC32C = true
	w.ContentType = contentType
	w.CacheControl = cacheControl
	w.Metadata = o.Metadata

	upload := &sink{w: w}
	if err := cloud.Copy(ctx, upload, body); err != nil && !upload.failed {
		// The source failed. Close would store what was sent so far; cancelling does not.
		return driver.Attrs{}, &driver.Error{Outcome: driver.NotApplied, Err: err}
	}
	if err := w.Close(); err != nil || w.Attrs() == nil {
		return driver.Attrs{}, x.classify(err, needsCreate)
	}
	return driver.Attrs{Size: body.Size(), Version: version(w.Attrs().Generation)}, nil
}

// sink notes whether it was the upload that failed, in which case closing the
// writer gives the reason.
type sink struct {
	w      io.Writer
	failed bool
}

func (s *sink) Write(p []byte) (int, error) {
	n, err := s.w.Write(p)
	s.failed = err != nil
	return n, err
}

func (b *bucket) Delete(ctx context.Context, key string, o driver.DeleteOptions) error {
	if o.Condition.Kind == driver.IfAbsent {
		return driver.ErrUnsupported
	}
	object, err := b.object(ctx, key, o.Condition)
	if err != nil {
		return err
	}
	x := exchange{peek: true}
	if err := object.Delete(x.in(ctx)); err != nil {
		return x.classify(err, needsDelete)
	}
	// The answer has no version to tell it from a server that says 200 to anything.
	if status, header := x.reply(); status != http.StatusNoContent && (!isJSON(header) || !nothing.Match(x.start)) {
		return cloud.WrongEndpoint("GCS", status, nil)
	}
	return nil
}

// nothing matches the bodies with which emulators answer a delete.
var nothing = regexp.MustCompile(`^\s*(null|\{\s*\})?\s*$`)

// listing tells GCS's answer from other JSON, which the SDK reads as an empty page.
var listing = regexp.MustCompile(`"(storage#objects|items|prefixes|nextPageToken)"`)

func (b *bucket) List(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	handle, err := b.handle(ctx)
	if err != nil {
		return driver.Page{}, err
	}
	query := &storage.Query{Prefix: o.Prefix, Projection: storage.ProjectionNoACL}
	if o.ByFolder {
		query.Delimiter = "/"
	}
	x := exchange{peek: true}
	objects := handle.Objects(x.in(ctx), query)
	position := objects.PageInfo()
	position.Token = o.Token
	position.MaxSize = cmp.Or(o.Limit, 1000)

	var page driver.Page
	for more := true; more; more = position.Remaining() > 0 {
		found, err := objects.Next()
		switch {
		case errors.Is(err, iterator.Done) || errors.Is(err, errSecondRequest): // an empty page
		case err != nil:
			return driver.Page{}, x.classify(err, needsList)
		case found.Prefix != "":
			page.Folders = append(page.Folders, found.Prefix)
		default:
			page.Objects = append(page.Objects, driver.Attrs{Key: found.Name, Size: found.Size, Version: version(found.Generation)})
		}
	}
	if !listing.Match(x.start) {
		return driver.Page{}, x.classify(nil, needsList)
	}
	page.Next = position.Token
	return page, nil
}
