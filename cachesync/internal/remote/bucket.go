// Package remote is the bucket's side of a sync: the objects of one namespace, and its
// index, sharded or legacy. It knows nothing of the directory.
package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/flow"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/marker"
	"github.com/bucketplane/bucketplane/internal/private"
)

// Config says which namespace to reach, and how.
type Config struct {
	Datastore *controlplane.Datastore
	// Namespace is empty when solo.
	Namespace string
	// Concurrency bounds the requests that one call has under way.
	Concurrency int
	// LockTTL is how long the sync lock lasts without a renewal.
	LockTTL time.Duration
	// Log is told what is being waited for.
	Log *slog.Logger
	// Warn is told of trouble that stops nothing.
	Warn func(key string, err error)
}

// Bucket is one namespace for the length of one run. It is safe for concurrent use.
type Bucket struct {
	config    Config
	objects   *controlplane.Objects
	folder    string // the namespace's, with its slash
	prefixLen int    // the length of folder with the datastore's prefix
	*knownFolders
}

// knownFolders is shared by all views of a bucket.
type knownFolders struct {
	asking     singleflight.Group
	mu         sync.Mutex
	namespaces map[string]bool // the top folders that have been asked about
}

// New makes no request.
func New(c Config) *Bucket {
	_, prefix := private.Of(c.Datastore).Driver()
	folder := layout.Base(c.Namespace)
	return &Bucket{config: c, objects: c.Datastore.Objects(), folder: folder, prefixLen: len(prefix) + len(folder), knownFolders: &knownFolders{namespaces: map[string]bool{}}}
}

// With returns a view of the bucket whose requests are made in another way.
func (b *Bucket) With(change func(*private.Transfer)) *Bucket {
	view := *b
	view.config.Datastore = private.With(b.config.Datastore, change)
	view.objects = view.config.Datastore.Objects()
	return &view
}

// ForFile returns a view for the requests that move one file of that size.
func (b *Bucket) ForFile(size int64) *Bucket {
	return b.With(func(t *private.Transfer) { t.File = flow.NewFile(size) })
}

func (b *Bucket) isSolo() bool { return b.folder == "" }

// CheckPath returns an error unless a path can be both a local file and a key.
func (b *Bucket) CheckPath(path string) error {
	if err := layout.CheckKey(path, b.prefixLen); err != nil {
		return err
	}
	if layout.InControl(b.folder + path) {
		return fmt.Errorf("%w: it would be inside a control plane's %s", controlplane.ErrInvalidKey, layout.Control)
	}
	if top, inner, _ := strings.Cut(path, "/"); b.isSolo() && layout.IsNamespace(top) &&
		(inner == layout.LegacyIndex || strings.HasPrefix(inner, layout.IndexFolder)) {
		return fmt.Errorf("%w: in a solo datastore it would make %q a namespace", controlplane.ErrInvalidKey, top)
	}
	if !paths.IsInside(path) {
		return errors.New("it cannot be a file's name on this system")
	}
	return index.CheckShard(index.ShardOf(path), b.prefixLen)
}

func (b *Bucket) checkFormat(ctx context.Context) error {
	m, _, err := marker.Read(ctx, b.config.Datastore.Root())
	if err == nil && !m.AllowsSync() {
		return fmt.Errorf("%w: the datastore is in format %d, which has no file sync", controlplane.ErrUnsupported, m.Format)
	}
	return err
}

// url returns where a key of the namespace is, for a message.
func (b *Bucket) url(key string) string { return b.config.Datastore.Location() + "/" + b.folder + key }

// mostRestarts bounds each loop that starts over because an object changed under it.
const mostRestarts = 5

// stream hands an object's bytes to consume, which returns how many it read. If the object
// is replaced on the way, it calls consume again. A missing object has no version. The key
// is relative to the datastore's prefix.
func (b *Bucket) stream(ctx context.Context, key string, limit int64, consume func(body io.Reader, size int64) (int64, error)) (controlplane.ObjectInfo, error) {
	for attempt := 1; ; attempt++ {
		body, info, err := b.objects.Open(ctx, key)
		if errors.Is(err, controlplane.ErrNotFound) {
			return controlplane.ObjectInfo{}, nil
		}
		if err != nil {
			return info, err
		}
		var read int64
		if info.Size <= limit {
			read, err = consume(io.LimitReader(body, limit+1), info.Size)
		}
		_ = body.Close()
		replaced := errors.Is(err, controlplane.ErrConflict) || errors.Is(err, controlplane.ErrNotFound)
		switch {
		case max(info.Size, read) > limit:
			return info, fmt.Errorf("%w: %q is over %d MiB", controlplane.ErrTooLarge, b.config.Datastore.Location()+"/"+key, limit>>20)
		case !replaced || attempt == mostRestarts:
			return info, err
		}
	}
}

// fetch reads a whole object of the namespace. A missing one has no version.
func (b *Bucket) fetch(ctx context.Context, key string, limit int64) ([]byte, controlplane.ObjectInfo, error) {
	var data bytes.Buffer
	info, err := b.stream(ctx, b.folder+key, limit, func(body io.Reader, size int64) (int64, error) {
		data.Reset()
		data.Grow(int(max(size, 0)) + bytes.MinRead)
		return data.ReadFrom(body)
	})
	if err != nil || info.Version == "" {
		return nil, info, err
	}
	return data.Bytes(), info, nil
}

// stat describes an object, by a key that is relative to the datastore's prefix. A missing
// one has no version.
func (b *Bucket) stat(ctx context.Context, key string) (controlplane.ObjectInfo, error) {
	info, err := b.objects.Stat(ctx, key)
	if errors.Is(err, controlplane.ErrNotFound) {
		return controlplane.ObjectInfo{}, nil
	}
	return info, err
}

// write stores an object of the namespace if it is still at version v, or with an
// empty v still missing.
func (b *Bucket) write(ctx context.Context, key string, body *io.SectionReader, metadata map[string]string, v controlplane.Version) (controlplane.Version, error) {
	if v == "" {
		return b.objects.Create(ctx, b.folder+key, body, metadata)
	}
	return b.objects.PutIfVersion(ctx, b.folder+key, body, metadata, v)
}

// writeBytes is write for a part of the index, or for the lock.
func (b *Bucket) writeBytes(ctx context.Context, key string, data []byte, v controlplane.Version) (controlplane.Version, error) {
	if len(data) > index.MaxSize {
		return "", fmt.Errorf("%w: %q would be over %d MiB: spread its files over more top folders", controlplane.ErrTooLarge, b.url(key), index.MaxSize>>20)
	}
	return b.write(ctx, key, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), nil, v)
}
