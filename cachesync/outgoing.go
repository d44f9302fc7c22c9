package cachesync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"runtime"
	"sync"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// finderIcon is the file in which macOS keeps a folder's icon. Its name cannot be a key, and
// its user can neither see nor rename it.
const finderIcon = "Icon\r"

// outgoing is how the directory differs from the state. Finding that makes no request.
type outgoing struct {
	// changes are what changed since the last sync, and what an unfinished push left open.
	changes []*change
	// stranded are the files that cannot be sent, with their hashes if they could be read.
	stranded []*change
	// stamps has each regular file that the scan met.
	stamps map[string]string
	// hidden is what could not be looked into, and so is not taken as deleted.
	hidden paths.Set
}

func findOutgoing(ctx context.Context, s *session) (*outgoing, error) {
	o := &outgoing{stamps: make(map[string]string, len(s.state.Files)), hidden: maps.Clone(s.unmounted)}
	if err := s.tree.Scan(ctx, s.unmounted, func(f worktree.Found) error { return o.visit(s, f) }); err != nil {
		return nil, err
	}
	if err := errors.Join(o.hashSuspects(ctx, s), s.confirmMounts()); err != nil {
		return nil, err
	}
	for path := range s.state.Journal {
		if o.stamps[path] == "" {
			c := newChange(s.state, path)
			c.heldBack = o.hidden.Covers(path)
			o.changes = append(o.changes, c)
		}
	}
	for path := range s.state.Files {
		if _, unfinished := s.state.Journal[path]; o.stamps[path] == "" && !unfinished && !o.hidden.Covers(path) {
			o.changes = append(o.changes, newChange(s.state, path))
		}
	}
	holdFoldedNames(s, o)
	_, o.changes = split(o.changes, func(c *change) bool { return c.heldBack && !c.unfinished })
	sortByPath(o.changes)
	return o, nil
}

// visit takes a file whose stamp is new for a change, until it has been hashed.
func (o *outgoing) visit(s *session, f worktree.Found) error {
	base, known := s.state.Files[f.Path]
	if f.Err == nil && !known {
		if f.Err = s.bucket.CheckPath(f.Path); f.Err != nil {
			o.stranded = append(o.stranded, newChange(s.state, f.Path))
		}
	}
	if f.Err != nil {
		o.hide(s, f.Path, f.Err)
		return nil
	}
	if f.Size > layout.MaxObject {
		return fmt.Errorf("%w: %q has %d bytes, and a synced file at most %d GiB; nothing was sent",
			controlplane.ErrTooLarge, f.Path, f.Size, layout.MaxObject>>30)
	}
	o.stamps[f.Path] = f.Stamp
	if _, unfinished := s.state.Journal[f.Path]; unfinished || base.Stamp != f.Stamp {
		o.changes = append(o.changes, newChange(s.state, f.Path))
	}
	return nil
}

func (o *outgoing) hide(s *session, name string, cause error) {
	o.hidden[name] = true
	switch {
	case errors.Is(cause, fs.ErrNotExist): // it has vanished since it was listed, which the next push sees
	case errors.Is(cause, worktree.ErrNotRegular) || path.Base(name) == finderIcon:
		s.report.warn(name, cause)
	default:
		s.report.fail(name, cause)
	}
}

// hashSuspects drops the changes that turn out to be none.
func (o *outgoing) hashSuspects(ctx context.Context, s *session) error {
	var mu sync.Mutex
	err := parallel.Each(ctx, runtime.GOMAXPROCS(0), o.changes, func(ctx context.Context, c *change) (err error) {
		c.local, err = s.tree.Read(ctx, c.Path)
		if errors.Is(err, content.ErrChanged) && (c.local.IsDatabase || o.hasSidecar(paths.DatabaseOf(c.Path))) {
			err = errDatabaseChanging
		}
		if err != nil && ctx.Err() == nil {
			mu.Lock()
			defer mu.Unlock()
			c.heldBack, o.stranded = true, append(o.stranded, c)
			o.hide(s, c.Path, err)
		}
		return pace.Ended(ctx)
	})
	if err != nil {
		return err
	}
	_, o.changes = split(o.changes, func(c *change) bool {
		untouched := !c.heldBack && c.local.SHA256 == c.base.SHA256
		if untouched {
			c.base.Stamp = c.local.Stamp
			s.state.SetBase(c.Path, c.base)
		}
		return untouched && !c.unfinished
	})
	return nil
}

// hasSidecar reports whether the scan met a file beside one of SQLite's sidecars.
func (o *outgoing) hasSidecar(database string) bool {
	for _, sidecar := range paths.DatabaseFiles(database)[1:] {
		if o.stamps[database] != "" && o.stamps[sidecar] != "" {
			return true
		}
	}
	return false
}

// isDeletion reports whether a push finds no file at the path, and may act on that.
func (c *change) isDeletion() bool { return !c.local.Exists() && !c.heldBack }
