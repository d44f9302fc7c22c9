package cachesync

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// scan compares the directory with the state. It makes no request.
type scan struct {
	*run
	present  map[string]bool // the regular files
	opaque   map[string]bool // what could not be looked into, and so is not taken as deleted
	suspects []*change       // files whose stamp is new
}

// localChanges returns what changed here since the last sync, and what an
// unfinished push left open, sorted by path.
func (r *run) localChanges(ctx context.Context) ([]*change, error) {
	s := scan{run: r, present: make(map[string]bool, len(r.state.Files)), opaque: map[string]bool{}}
	if err := s.walk(ctx, r.tree.root, ""); err != nil {
		return nil, err
	}
	if err := each(ctx, runtime.GOMAXPROCS(0), s.suspects, s.hash); err != nil {
		return nil, err
	}
	changes := slices.DeleteFunc(s.suspects, func(c *change) bool {
		return !c.journalled && (c.indexOnly || c.here.sha256 == c.base.SHA256)
	})

	for path := range r.state.Journal {
		if !s.present[path] {
			c := r.newChange(path)
			c.indexOnly = s.hidden(path)
			changes = append(changes, c)
		}
	}
	for path := range r.state.Files {
		if _, journalled := r.state.Journal[path]; !s.present[path] && !journalled && !s.hidden(path) {
			changes = append(changes, r.newChange(path))
		}
	}
	slices.SortFunc(changes, func(a, b *change) int { return strings.Compare(a.path, b.path) })
	return changes, nil
}

func (s *scan) hidden(path string) bool {
	for folder := range parents(path) {
		if s.opaque[folder] {
			return true
		}
	}
	return s.opaque[path]
}

func (s *scan) walk(ctx context.Context, folder *os.Root, prefix string) error {
	if err := pace.Ended(ctx); err != nil {
		return err
	}
	entries, err := fs.ReadDir(folder.FS(), ".")
	if err != nil && prefix == "" {
		return err
	}
	if err != nil {
		s.unreadable(strings.TrimSuffix(prefix, "/"), err)
		return nil
	}
	for _, entry := range entries {
		switch path := prefix + entry.Name(); {
		case entry.IsDir():
			err = s.enter(ctx, folder, entry.Name(), path)
		case neverSynced(path):
		case entry.Type().IsRegular():
			err = s.visit(path, entry)
		default:
			s.opaque[path] = true
			s.warn(path, fmt.Errorf("it is %s, and only regular files are synced", describeMode(entry.Type())))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) enter(ctx context.Context, parent *os.Root, name, path string) error {
	if neverSynced(path + "/") {
		return nil
	}
	folder, err := parent.OpenRoot(name)
	if err != nil {
		s.unreadable(path, err)
		return nil
	}
	defer folder.Close()
	return s.walk(ctx, folder, path+"/")
}

func (s *scan) visit(path string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		s.unreadable(path, err)
		return nil
	}
	known, ok := s.state.Files[path]
	if !ok {
		if err := s.checkPath(path); err != nil {
			s.unreadable(path, err)
			return nil
		}
	}
	if info.Size() > layout.MaxObject {
		return fmt.Errorf("%w: %q has %d bytes, and a synced file at most %d GiB; nothing was sent",
			controlplane.ErrTooLarge, path, info.Size(), layout.MaxObject>>30)
	}
	s.present[path] = true
	if _, journalled := s.state.Journal[path]; journalled || known.Stamp != stamp(info) {
		s.suspects = append(s.suspects, s.newChange(path))
	}
	return nil
}

func (s *scan) unreadable(path string, err error) {
	s.opaque[path] = true
	s.fail(path, err)
}

func (s *scan) hash(ctx context.Context, c *change) (err error) {
	c.here, err = s.tree.read(ctx, c.path)
	switch {
	case ctx.Err() != nil:
		return pace.Ended(ctx)
	case err != nil:
		c.indexOnly = true
		s.fail(c.path, err)
	case c.here.sha256 == c.base.SHA256: // touched, but the same
		c.base.Stamp = c.here.stamp
		s.state.record(c.path, c.base)
	}
	return nil
}
