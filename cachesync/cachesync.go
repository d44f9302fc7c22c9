package cachesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/apply"
	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/session"
	"github.com/bucketplane/bucketplane/controlplane"
)

// Config says what to sync. Only Dir is required.
type Config struct {
	// Dir is the directory. After its first sync it belongs to that bucket, prefix
	// and namespace, and is refused for any other.
	Dir string
	// Namespace is the namespace that Dir mirrors. Empty means solo: the files sit
	// directly under the prefix, and the namespaces' folders are left alone.
	Namespace string
	// Concurrency is a ceiling on how many files move at once, and on the requests under
	// way. It is 256 by default. Below the ceiling, the sync adapts to what the network and the
	// service can take.
	Concurrency int
	// Progress, if set, is called when the transfers start, after each file, and
	// within a large one. Calls never overlap, and the sync waits for them.
	Progress func(Progress)
	// Ignore holds patterns as in a .gitignore, which take precedence over those in
	// Dir/.bucketplaneignore. An ignored path is not walked, sent, fetched or taken as deleted.
	Ignore []string
	// Checksum has every file hashed at each scan, and not only those whose size or times have changed.
	// It also has an object's bytes checked wherever the hash in its metadata would be trusted, so
	// that [StatusOptions].Verify and [Service.Repair] download every object.
	Checksum bool
	// Logger is told of each file that is carried over and of each wait, and at the debug
	// level of each step. Problems are in the results. If it is nil, nothing is logged.
	Logger *slog.Logger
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
	// MaxDelete limits the deletions. By default there is no limit, and a warning names a
	// deletion of more than half of 20 or more files.
	MaxDelete DeleteLimit
}

// Progress says how much of a pull or push is done. It never goes back.
type Progress struct {
	// Files of TotalFiles have been dealt with.
	Files, TotalFiles int
	// Bytes of TotalBytes have been dealt with. Within a file, that is an estimate.
	Bytes, TotalBytes int64
}

// Service syncs one directory with one namespace. It is safe for concurrent use:
// its calls run one at a time, except [Service.Status], which waits for none. While one runs,
// any other Service on the directory gives [ErrBusy].
type Service struct {
	runner *session.Runner
	store  *controlplane.Store
	// openNotifications is the system's, except in tests.
	openNotifications func(dir string, deliver func(notify.Event)) (notify.Source, error)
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
	if _, err := ignore.Parse(nil, c.Ignore); err != nil {
		return nil, fmt.Errorf("cachesync: %w", err)
	}
	s := &Service{store: d.Root(), openNotifications: notify.Open}
	if c.Namespace != "" {
		if s.store, err = d.Namespace(c.Namespace); err != nil {
			return nil, err
		}
	}
	settings := session.Settings{
		Datastore: d, Dir: c.Dir, Namespace: c.Namespace, Ceiling: c.Concurrency, Ignore: slices.Clone(c.Ignore),
		Checksum: c.Checksum, NoTrash: c.NoTrash, Log: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)),
	}
	if c.Progress != nil {
		settings.Progress = func(p apply.Progress) { c.Progress(Progress(p)) }
	}
	s.runner = session.NewRunner(settings)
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
// be. It never writes to the bucket. A local file is deleted only if this directory
// synced it, it is unchanged, and both its entry and its object are gone. What it
// deletes or replaces goes to the trash.
//
// [Result] describes the errors.
func (s *Service) Pull(ctx context.Context, o Options) (Result, error) {
	return s.oneWay(ctx, plan.Pull, o.task())
}

// Push sends the directory's changes to the bucket. With nothing to send, nothing
// left unfinished and the migration done, it makes no request. A missing directory
// is an error, and a file over 1 TiB gives [controlplane.ErrTooLarge] before
// anything is sent.
//
// [Result] describes the other errors.
func (s *Service) Push(ctx context.Context, o Options) (Result, error) {
	return s.oneWay(ctx, plan.Push, o.task())
}

func (o Options) task() session.Task {
	return session.Task{DryRun: o.DryRun, Force: o.Force, Limit: o.MaxDelete.limit}
}

func (s *Service) oneWay(ctx context.Context, goal plan.Goal, t session.Task) (Result, error) {
	done, err := s.runner.OneWay(ctx, goal, t)
	return resultOf(done), err
}

// ControlPlaneStore returns the namespace's own store, or the root's when solo.
// It is not the place for the writer lease: see [controlplane.WriterLeaseStore].
func (s *Service) ControlPlaneStore() controlplane.WritableControlPlaneStore { return s.store }
