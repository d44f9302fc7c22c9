package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
)

// The metadata of an upload.
const (
	hashMetadata = "sha256"  // lets an object vouch for itself when its entry is behind
	pushMetadata = "push-id" // lets an unfinished push know its own uploads
)

// ErrMismatch means that nothing vouches for an object's bytes.
var ErrMismatch = sentinel.Mark(sentinel.ErrNeedsRepair, errors.New("its object matches neither its index entry nor its own hash; not pulled: run repair in a directory that has the file"))

// Object is what the bucket holds for a path. With no hash, that is nothing.
type Object struct {
	SHA256  string
	Size    int64
	Version controlplane.Version
	PushID  string
	// SelfHashed says that a look found the hash in the object's metadata, where a push puts it.
	SelfHashed bool
	// Garbled says that the bytes are not those that this hash stands for.
	Garbled bool
	// Inherited says that the namespace has no object of its own, and that the root has
	// the one that the entry describes, from before the upgrade. It then has no Version.
	Inherited bool
	// RootDiffers says that the root has an object, but not the one that the entry describes.
	RootDiffers bool
}

// Exists reports whether the bucket holds anything for the path.
func (o Object) Exists() bool { return o.SHA256 != "" }

// Fits reports whether an entry may be for this object.
func (o Object) Fits(e index.Entry) bool {
	return e.SHA256 == o.SHA256 || (e.SHA256 == "" && e.Size == o.Size)
}

// findObject returns the namespace's object for a path or, if it has none, the root's copy
// from before the upgrade. The root's counts only if it is what the entry describes: it is
// never deleted, so it may be long outdated. get is given each key in turn.
func (b *Bucket) findObject(ctx context.Context, path string, e index.Entry, get func(key string) (Object, error)) (Object, error) {
	found, err := get(b.folder + path)
	if err != nil || found.Exists() || b.isSolo() || !e.Exists() || layout.InControl(path) {
		return found, err
	}
	if foreign, err := b.isNamespace(ctx, paths.TopFolder(path)); err != nil || foreign {
		return Object{}, err
	}
	if found, err = get(path); err != nil || !found.Exists() {
		return Object{}, err
	}
	if !found.Fits(e) {
		return Object{RootDiffers: true}, nil
	}
	return Object{SHA256: found.SHA256, Size: found.Size, Inherited: true}, nil
}

// Look finds out what the bucket holds for a path now, whatever its entry says. It trusts the
// hash in an object's metadata, unless that is to be checked against the bytes.
func (b *Bucket) Look(ctx context.Context, path string, e index.Entry, checkBytes func(Object) bool) (Object, error) {
	return b.findObject(ctx, path, e, func(key string) (Object, error) {
		info, err := b.stat(ctx, key)
		hash := info.Metadata[hashMetadata]
		switch {
		case err != nil || info.Version == "":
			return Object{}, err
		case !content.IsSHA256(hash): // another program wrote it
			return b.receive(ctx, key, Destination{})
		}
		found := Object{SHA256: hash, Size: info.Size, Version: info.Version, PushID: info.Metadata[pushMetadata], SelfHashed: true}
		found.Garbled = hash == e.SHA256 && info.Size != e.Size
		if !found.Garbled && checkBytes != nil && checkBytes(found) {
			var read Object
			read, err = b.receive(ctx, key, Destination{})
			found.Garbled = read.Version == found.Version && read.SHA256 != hash
		}
		return found, err
	})
}

// Destination is where a download goes. Each field may be nil.
type Destination struct {
	// File is filled with the object. Only then is a large one fetched over several connections.
	File private.Spool
	// InOrder is given the object's bytes from first to last.
	InOrder io.Writer
	// Reset is called before each attempt, to empty File and InOrder.
	Reset func() error
}

// Download fetches a path's object, and returns it only if its entry or its own metadata
// vouches for it.
func (b *Bucket) Download(ctx context.Context, path string, e index.Entry, to Destination) (Object, error) {
	for range mostRestarts {
		got, err := b.findObject(ctx, path, e, func(key string) (Object, error) { return b.receive(ctx, key, to) })
		if err != nil || !got.Exists() || got.Fits(e) {
			return got, err
		}
		info, err := b.stat(ctx, b.folder+path)
		switch {
		case err != nil:
			return Object{}, err
		case info.Version != got.Version: // it has moved on again
		case info.Metadata[hashMetadata] == got.SHA256:
			return got, nil
		default:
			return Object{}, ErrMismatch
		}
	}
	return Object{}, ErrMismatch
}

// DownloadAsItIs fetches the namespace's object for a path, whatever it holds.
func (b *Bucket) DownloadAsItIs(ctx context.Context, path string, to Destination) (Object, error) {
	return b.receive(ctx, b.folder+path, to)
}

func (b *Bucket) receive(ctx context.Context, key string, to Destination) (Object, error) {
	var got content.Content
	spooling := b.With(func(t *private.Transfer) { t.Spool = to.File })
	info, err := spooling.stream(ctx, key, layout.MaxObject, func(body io.Reader, size int64) (_ int64, err error) {
		if to.Reset != nil {
			err = to.Reset()
		}
		if err == nil {
			got, err = content.Copy(ctx, cmp.Or(to.InOrder, io.Discard), body, size)
		}
		return got.Size, err
	})
	if err != nil || info.Version == "" {
		return Object{}, err
	}
	return Object{SHA256: got.SHA256, Size: got.Size, Version: info.Version}, nil
}

// Upload stores a file, on condition that the bucket still holds over.
func (b *Bucket) Upload(ctx context.Context, path string, body *io.SectionReader, sha256, pushID string, over Object) (Object, error) {
	v, err := b.write(ctx, path, body, map[string]string{hashMetadata: sha256, pushMetadata: pushID}, over.Version)
	return Object{SHA256: sha256, Size: body.Size(), Version: v, PushID: pushID}, err
}

// Delete removes an object of the namespace's own, on condition that it is still there as o.
func (b *Bucket) Delete(ctx context.Context, path string, o Object) error {
	return b.objects.DeleteIfVersion(ctx, b.folder+path, o.Version)
}

// HasMovableRootCopy reports whether the root holds an object that a swamp push would copy
// over the namespace's. That happens only while the namespace has a legacy index.
func (b *Bucket) HasMovableRootCopy(ctx context.Context, path string) (bool, error) {
	if b.isSolo() || !slices.Contains(index.MovedFolders, paths.TopFolder(path)) || layout.InControl(path) {
		return false, nil
	}
	info, err := b.stat(ctx, path)
	return info.Version != "", err
}
