package cachesync

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// The metadata of an upload.
const (
	hashMetadata = "sha256"  // lets an object vouch for itself when its entry is behind
	pushMetadata = "push-id" // see state.PushID
)

// object is what the bucket holds for a path. With no hash, that is nothing. With
// a hash and no version, it is inherited: the namespace has no object of its own,
// and the root has the one that the entry describes, from before the upgrade.
type object struct {
	content
	version controlplane.Version
	pushID  string
	// unusable says that the root has an object, but not the one that the entry describes.
	unusable bool
}

// describes reports whether an entry may be for these bytes.
func describes(e index.Entry, c content) bool {
	return e.SHA256 == c.sha256 || (e.SHA256 == "" && e.Size == c.size)
}

// own asks ask about the namespace's object for a path and, if there is none,
// about the root's. The root's counts only if it is what the entry describes: it
// is never deleted, so it may be a long outdated copy.
func (r *run) own(path string, e index.Entry, ask func(key string) (object, error)) (object, error) {
	found, err := ask(r.base + path)
	if err != nil || found.sha256 != "" || r.base == "" || !e.Exists() || layout.InControl(path) {
		return found, err
	}
	if found, err = ask(path); err != nil || found.sha256 == "" {
		return object{}, err
	}
	if !describes(e, found.content) {
		return object{unusable: true}, nil
	}
	return object{content: found.content}, nil
}

// look finds out what the bucket holds for a path now, whatever its entry says.
func (r *run) look(ctx context.Context, path string, e index.Entry) (object, error) {
	return r.own(path, e, func(key string) (object, error) {
		info, err := r.objects.Stat(ctx, key)
		switch {
		case errors.Is(err, controlplane.ErrNotFound):
			return object{}, nil
		case err != nil:
			return object{}, err
		case isSHA256(info.Metadata[hashMetadata]):
			return object{content: content{sha256: info.Metadata[hashMetadata], size: info.Size}, version: info.Version, pushID: info.Metadata[pushMetadata]}, nil
		}
		return r.receive(ctx, key, func() (io.Writer, error) { return io.Discard, nil }) // another program wrote it
	})
}

// receive streams an object into a writer, and identifies it. If the object is
// replaced on the way, it asks for a new writer and starts over.
func (r *run) receive(ctx context.Context, key string, into func() (io.Writer, error)) (object, error) {
	for attempt := 1; ; attempt++ {
		body, info, err := r.objects.Open(ctx, key)
		if errors.Is(err, controlplane.ErrNotFound) {
			return object{}, nil
		}
		if err != nil {
			return object{}, err
		}
		var c content
		w, err := into()
		if err == nil && info.Size <= layout.MaxObject {
			c, err = digest(ctx, w, io.LimitReader(body, layout.MaxObject+1), info.Size)
		}
		_ = body.Close()
		switch {
		case max(info.Size, c.size) > layout.MaxObject:
			return object{}, fmt.Errorf("%w: the object %q is over %d GiB", controlplane.ErrTooLarge, key, layout.MaxObject>>30)
		case !wasReplaced(err) || attempt == rounds:
			c.blocks = nil
			return object{content: c, version: info.Version}, err
		}
	}
}

// remoteTrouble reports a fault of one object, and passes any other error on. The index
// was read with the same credentials, so a denial is taken to be for that key.
func (r *run) remoteTrouble(path string, err error) error {
	if errors.Is(err, errMismatch) || errors.Is(err, controlplane.ErrTooLarge) || errors.Is(err, controlplane.ErrAccessDenied) {
		r.fail(path, err)
		return nil
	}
	return err
}
