package cachesync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"runtime"
	"slices"
	"sync"
	"time"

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
	// isPartial says that the scan looked only at some paths.
	isPartial bool
	began     time.Time
}

func findOutgoing(ctx context.Context, s *session) (*outgoing, error) {
	o, err := scanOutgoing(ctx, s)
	if err != nil {
		return nil, err
	}
	return o, o.complete(ctx, s)
}

// scanOutgoing looks only at the paths that a watch has heard of, if there is one. It takes no file
// for deleted on that evidence: a full scan must tell whether it was moved, and how many went.
func scanOutgoing(ctx context.Context, s *session) (*outgoing, error) {
	if only := s.watch.scope(s); only != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(only)), s.isMissing) {
		return scan(ctx, s, only)
	}
	s.log.DebugContext(ctx, "scanning the directory")
	return scan(ctx, s, nil)
}

// isMissing reports a synced file that a scan would not find.
func (s *session) isMissing(path string) bool {
	return s.state.Files[path].Exists() && !s.rules.Ignores(path, false) && !s.conflicted[path] && !s.tree.HasFile(path)
}

func scan(ctx context.Context, s *session, only paths.Set) (*outgoing, error) {
	o := &outgoing{stamps: map[string]string{}, hidden: maps.Clone(s.unmounted), isPartial: only != nil, began: time.Now()}
	return o, s.tree.Scan(ctx, worktree.Scan{
		Only: only, Enter: s.watch.enter,
		Skip:  func(path string, isFolder bool) bool { return o.skips(s, path, isFolder) },
		Visit: func(f worktree.Found) error { return o.visit(s, f) },
	})
}

func (o *outgoing) skips(s *session, path string, isFolder bool) bool {
	if s.unmounted[path] || s.skipsReserved(path, isFolder) {
		return true
	}
	ignored := s.skipsIgnored(path, isFolder)
	if ignored && paths.DatabaseOf(path) != path { // a database is guarded even if a sidecar is not sent
		o.stamps[path] = s.tree.StampOf(path)
	}
	return ignored
}

// missing returns the synced files that the scan did not meet, where it could have.
func (o *outgoing) missing(s *session) (missing []string) {
	if o.isPartial {
		return nil
	}
	for path := range s.state.Files {
		if _, unfinished := s.state.Journal[path]; o.stamps[path] == "" && !unfinished && !o.hidden.Covers(path) && !s.rules.Ignores(path, false) {
			missing = append(missing, path)
		}
	}
	return missing
}

// complete turns what the scan suspects into the changes.
func (o *outgoing) complete(ctx context.Context, s *session) error {
	_, o.changes = split(o.changes, func(c *change) bool { return s.isLeftOut(c.Path) && !c.unfinished })
	if err := errors.Join(o.hashSuspects(ctx, s), s.confirmMounts()); err != nil {
		return err
	}
	for path := range s.state.Journal {
		if ignored := s.rules.Ignores(path, false); o.stamps[path] == "" || ignored {
			c := newChange(s.state, path)
			c.heldBack = o.hidden.Covers(path) || ignored
			o.changes = append(o.changes, c)
		}
	}
	for _, path := range o.missing(s) {
		o.changes = append(o.changes, newChange(s.state, path))
	}
	holdFoldedNames(s, o)
	for _, c := range o.changes {
		c.heldBack = c.heldBack || s.isLeftOut(c.Path)
	}
	_, o.changes = split(o.changes, func(c *change) bool { return c.heldBack && !c.unfinished })
	sortByPath(o.changes)
	if !o.isPartial {
		s.watch.noteFullScan(s, time.Since(o.began))
	}
	return nil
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
	if _, unfinished := s.state.Journal[f.Path]; unfinished || base.Stamp != f.Stamp || s.config.Checksum || s.bitHasChanged(f.Executable, base) {
		o.changes = append(o.changes, newChange(s.state, f.Path))
	}
	return nil
}

func (o *outgoing) hide(s *session, name string, cause error) {
	o.hidden[name] = true
	switch {
	case errors.Is(cause, fs.ErrNotExist): // it has vanished since it was listed, which the next push sees
	case errors.Is(cause, worktree.ErrNotRegular) || path.Base(name) == finderIcon:
		s.warnOfSkipping(name, cause)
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
		c.bitChanged = !c.heldBack && s.bitHasChanged(c.local.IsExecutable(), c.base)
		return untouched && !c.unfinished && !c.bitChanged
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
