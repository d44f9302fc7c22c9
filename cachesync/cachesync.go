package cachesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// Config says what to sync. Only Dir is required.
type Config struct {
	// Dir is the directory. After its first sync it belongs to that bucket, prefix
	// and namespace, and is refused for any other.
	Dir string
	// Namespace is the namespace that Dir mirrors. Empty means solo: the files sit
	// directly under the prefix, and the namespaces' folders are left alone.
	Namespace string
	// Concurrency is how many files move at once; 32 by default.
	Concurrency int
	// Progress, if set, is called when the transfers start, after each file, and
	// within a large one. Calls never overlap, and the sync waits for them.
	Progress func(Progress)
	// NoTrash turns the trash off. Otherwise, whatever a pull or a restore deletes or
	// replaces is kept in Dir/.bucketplane/trash/ for 7 days; see [Service.Restore].
	NoTrash bool
}

// Options tune one pull or push. The zero value is the safe choice.
type Options struct {
	// DryRun reports what would happen, and changes nothing here or in the bucket.
	DryRun bool
	// Force lets this direction win for each file that changed on both sides. It
	// does not undo a change that only the other side made.
	Force bool
}

// Service syncs one directory with one namespace. It is safe for concurrent use:
// its calls take turns. While one runs, any other Service on the directory fails.
type Service struct {
	config    Config
	datastore *controlplane.Datastore
	store     *controlplane.Store
	disk      disk.FS
	transfers *transfers
	lockTTL   time.Duration
	turn      chan struct{}
}

// New returns a service for c, or an error that names the bad setting. It makes no
// request and changes no file.
func New(d *controlplane.Datastore, c Config) (*Service, error) {
	switch {
	case d == nil:
		return nil, errors.New("cachesync: the datastore is nil")
	case strings.TrimSpace(c.Dir) == "":
		return nil, errors.New("cachesync: Config.Dir is required")
	case c.Concurrency < 0:
		return nil, errors.New("cachesync: Config.Concurrency must not be negative")
	}
	var err error
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return nil, fmt.Errorf("cachesync: %w", err)
	}
	if holdsDatastore(c.Dir, d.Location()) {
		return nil, fmt.Errorf("cachesync: the datastore %s is inside the directory to sync: keep them apart", d.Location())
	}
	transfers := newTransfers(c.Concurrency)
	c.Concurrency = cmp.Or(c.Concurrency, 32)

	s := &Service{config: c, transfers: transfers, datastore: d, store: d.Root(), disk: disk.System, lockTTL: 30 * time.Second, turn: make(chan struct{}, 1)}
	if c.Namespace != "" {
		if s.store, err = d.Namespace(c.Namespace); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// holdsDatastore reports whether a push of dir would upload a directory datastore
// into itself.
func holdsDatastore(dir, location string) bool {
	path, ok := strings.CutPrefix(location, "file:///")
	if filepath.VolumeName(path) == "" {
		path = "/" + path
	}
	inner, err := filepath.Rel(resolve(dir), resolve(filepath.Clean(path)))
	return ok && err == nil && filepath.IsLocal(inner)
}

// resolve follows the symlinks in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// Pull brings the bucket's changes into the directory, which it creates if need
// be. It never writes to the bucket. A local file is deleted only if this cache
// synced it, it is unchanged, and both its entry and its object are gone. What it
// deletes or replaces goes to the trash.
//
// [Result] describes the errors.
func (s *Service) Pull(ctx context.Context, o Options) (Result, error) {
	return s.observed(ctx, plan.Pull, o, pull)
}

// Push sends the directory's changes to the bucket. With nothing to send, nothing
// left unfinished and the migration done, it makes no request. A missing directory
// is an error, and a file over 5 GiB gives [controlplane.ErrTooLarge] before
// anything is sent.
//
// [Result] describes the other errors.
func (s *Service) Push(ctx context.Context, o Options) (Result, error) {
	return s.observed(ctx, plan.Push, o, push)
}

// ControlPlaneStore returns the namespace's own store, or the root's when solo.
// It is not the place for the writer lease: see [controlplane.WriterLeaseStore].
func (s *Service) ControlPlaneStore() controlplane.WritableControlPlaneStore { return s.store }
