package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// Objects is everything under a datastore's prefix but its control records: the
// files and indexes of a sync service. Keys are relative to the prefix, so those
// of a namespace start with its name. Retries and errors are as for [Store].
//
// It neither shows nor touches a key that has "_control" as its first or second
// segment ([ErrInvalidKey]), so a sync service built on it cannot move or copy
// the lease.
//
// A write takes its body as a section of a file or of a bytes.Reader, which may be read
// more than once, and at several places at a time, and must not change meanwhile. One of over
// 16 MiB goes in parts, so that only a part that broke is sent again. It is still atomic, and
// if it fails, its parts are discarded. Over 1 TiB gives [ErrTooLarge], and so does over 5 GiB
// on another author's driver that is no [driver.PartWriter].
//
// A write's metadata may be nil. Names are lower-case letters, digits and
// hyphens, not starting with "bucketplane-", and values are printable ASCII.
type Objects struct{ client *client }

// ObjectInfo describes an object.
type ObjectInfo struct {
	// Key is relative to the datastore's prefix.
	Key string
	// Size is the length in bytes. From [Objects.Open] it is -1 if the service does not tell.
	Size int64
	// Version is for [Objects.PutIfVersion] and [Objects.DeleteIfVersion].
	Version Version
	// Age is as [Record.Age]. It is zero in a listing, and on S3 for an object that was stored in parts.
	Age time.Duration
	// Metadata is what the writer attached. Only [Objects.Stat] fills it in.
	Metadata map[string]string
}

// ownMetadata starts the names that this package writes, and callers never see.
const ownMetadata = "bucketplane-"

// Open returns one version of an object as a stream, or [ErrNotFound]. The caller closes it, and
// ctx must last until then. A broken connection is resumed where it stopped, for as long as that
// makes progress. If the object has changed by then, reading fails with [ErrConflict] or
// [ErrNotFound]. To stop a Read from another goroutine, end ctx.
func (o *Objects) Open(ctx context.Context, key string) (io.ReadCloser, ObjectInfo, error) {
	s := &span{client: o.client, key: o.client.prefix + key}
	err := o.client.call(ctx, "read", s.key, o.checkKey(key), func(ctx context.Context) error {
		s.ctx = ctx
		return s.open()
	})
	if err != nil {
		return nil, ObjectInfo{}, err
	}
	return &stream{first: s, file: o.client.transfer.Spool}, ObjectInfo{Key: key, Size: s.attrs.Size, Version: s.attrs.Version, Age: max(s.attrs.Age, 0)}, nil
}

// Stat describes an object, with its metadata, or gives [ErrNotFound].
func (o *Objects) Stat(ctx context.Context, key string) (info ObjectInfo, err error) {
	err = o.client.call(ctx, "stat", o.client.prefix+key, o.checkKey(key), func(ctx context.Context) error {
		attrs, err := o.client.stat(ctx, o.client.prefix+key)
		if err != nil {
			return err
		}
		info = ObjectInfo{Key: key, Size: attrs.Size, Version: attrs.Version, Age: max(attrs.Age, 0), Metadata: maps.Clone(attrs.Metadata)}
		maps.DeleteFunc(info.Metadata, func(name, _ string) bool { return strings.HasPrefix(name, ownMetadata) })
		return nil
	})
	return info, err
}

// Put stores an object, replacing any that is there, and returns its version.
func (o *Objects) Put(ctx context.Context, key string, body *io.SectionReader, metadata map[string]string) (Version, error) {
	return o.write(ctx, "put", key, write{body: body, metadata: metadata})
}

// Create stores an object only if key holds none, as [Store.Create] does a record.
func (o *Objects) Create(ctx context.Context, key string, body *io.SectionReader, metadata map[string]string) (Version, error) {
	return o.write(ctx, "create", key, write{body: body, metadata: metadata, condition: ifAbsent, isProbe: o.client.transfer.IsProbe})
}

// PutIfVersion replaces an object as [Store.PutIfVersion] does a record.
func (o *Objects) PutIfVersion(ctx context.Context, key string, body *io.SectionReader, metadata map[string]string, v Version) (Version, error) {
	return o.write(ctx, "swap", key, write{body: body, metadata: metadata, condition: ifVersion(v)})
}

// Delete removes an object. Deleting a missing one succeeds.
func (o *Objects) Delete(ctx context.Context, key string) error {
	return o.remove(ctx, key, driver.Condition{})
}

// DeleteIfVersion removes an object as [Store.DeleteIfVersion] does a record.
func (o *Objects) DeleteIfVersion(ctx context.Context, key string, v Version) error {
	return o.remove(ctx, key, ifVersion(v))
}

// List returns the objects whose keys start with the plain string prefix, sorted
// by key. It returns all of them, or an error.
func (o *Objects) List(ctx context.Context, prefix string) ([]ObjectInfo, error) {
	objects, _, err := o.list(ctx, prefix, false)
	return objects, err
}

// ListFolder returns what is directly in a folder, or at the top if folder is
// empty. Both results are sorted and hold whole keys; folders end in a slash.
func (o *Objects) ListFolder(ctx context.Context, folder string) (objects []ObjectInfo, folders []string, err error) {
	if folder != "" && !strings.HasSuffix(folder, "/") {
		folder += "/"
	}
	return o.list(ctx, folder, true)
}

func (o *Objects) list(ctx context.Context, prefix string, byFolder bool) ([]ObjectInfo, []string, error) {
	var page driver.Page
	base := o.client.prefix
	err := o.client.call(ctx, "list", base+prefix, layout.CheckListPrefix(prefix, len(base)), func(ctx context.Context) (err error) {
		page, err = o.client.list(ctx, base, prefix, byFolder)
		return err
	})
	objects := slices.Grow([]ObjectInfo(nil), len(page.Objects))
	for _, found := range page.Objects {
		if !layout.InControl(found.Key) {
			objects = append(objects, ObjectInfo{Key: found.Key, Size: found.Size, Version: found.Version})
		}
	}
	return objects, slices.DeleteFunc(page.Folders, layout.InControl), err
}

func (o *Objects) write(ctx context.Context, op, key string, w write) (v Version, err error) {
	w.key = o.client.prefix + key
	w.mayBeParted = true
	err = o.client.call(ctx, op, w.key, o.checkWrite(key, w), func(ctx context.Context) (err error) {
		v, err = o.client.writeObject(ctx, w)
		return err
	})
	return v, err
}

func (o *Objects) remove(ctx context.Context, key string, condition driver.Condition) error {
	return o.client.call(ctx, "delete", o.client.prefix+key, o.checkKey(key), func(ctx context.Context) error {
		return o.client.remove(ctx, o.client.prefix+key, condition)
	})
}

func (o *Objects) checkKey(key string) error {
	if layout.InControl(key) {
		return fmt.Errorf("%w: it is inside %s, which only a control-plane store may touch", ErrInvalidKey, layout.Control)
	}
	return layout.CheckKey(key, len(o.client.prefix))
}

var (
	metadataName  = regexp.MustCompile(`^[a-z0-9-]+$`)
	metadataValue = regexp.MustCompile(`^[ -~]*$`)
)

func (o *Objects) checkWrite(key string, w write) error {
	switch {
	case w.body == nil:
		return errors.New("the body is nil")
	case w.body.Size() > o.client.largestObject():
		return fmt.Errorf("%w: an object holds at most %d GiB", ErrTooLarge, o.client.largestObject()>>30)
	}
	for name, value := range w.metadata {
		if !metadataName.MatchString(name) || strings.HasPrefix(name, ownMetadata) || !metadataValue.MatchString(value) {
			return fmt.Errorf(`metadata %q: a name is lower-case letters, digits and hyphens, not starting with "bucketplane-", and a value is printable ASCII`, name)
		}
	}
	return o.checkKey(key)
}
