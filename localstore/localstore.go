// Package localstore opens a datastore in a directory, or in memory.
//
// Both hold every key that a bucket does, and honour every condition.
//
// A directory is safe between the processes of one host: writes are atomic and
// durable, and listings are snapshots. It relies on file locks, so keep it on a
// local file system. The lock is held only around a rename or the last look of a listing,
// but a process that is stopped just then holds up the others until it goes on or dies.
// The files in the directory are not meant to be edited; docs/formats.md
// describes them.
//
// A damaged file fails reads of its own key only, and the key can be replaced or deleted. If the
// damage has destroyed the key's name, listings leave the file out and log its path. A lease's
// keys can always be told from their files' names. On Windows, an operation that meets a file
// which another process has open is retried.
package localstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/inprocess"
)

// Config says where a datastore is.
type Config struct {
	// Dir is the directory. It is required, and is created by the first write.
	Dir string
	// Options tune retries and logging. AttemptTimeout also bounds a listing.
	Options controlplane.Options
}

// Open returns the datastore in c.Dir, and touches no file. Its type is
// "directory", and it declares DatastoreWideLease. If the directory disappears
// while the handle is in use, calls give [controlplane.ErrBucketNotFound]. No store is
// started in a directory that is swamp's own datastore: calls give
// [controlplane.ErrUnsupported].
func Open(_ context.Context, c Config) (*controlplane.Datastore, error) {
	return openOn(disk.System, c)
}

func openOn(system disk.FS, c Config) (*controlplane.Datastore, error) {
	if strings.TrimSpace(c.Dir) == "" {
		return nil, errors.New("open a directory datastore: Config.Dir is required")
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return nil, fmt.Errorf("open a directory datastore: %w", err)
	}
	log := cmp.Or(c.Options.Logger, slog.New(slog.DiscardHandler))
	return controlplane.New(&directory{disk: system, home: filepath.Join(dir, homeName), log: log}, controlplane.Config{
		Type:         "directory",
		BucketURL:    "file:///" + strings.TrimPrefix(filepath.ToSlash(dir), "/"),
		Capabilities: capability.Set{DatastoreWideLease: true},
		Options:      c.Options,
	})
}

// OpenMemory returns a new, empty datastore for tests. It starts no goroutine and
// works inside testing/synctest. Its type is "memory", and it declares
// DatastoreWideLease.
func OpenMemory() *controlplane.Datastore { return new(inprocess.Memory).Open() }
