package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/bucketplane/bucketplane/cachesync/internal/parallel"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// ErrNotRegular marks a symlink, a socket or the like.
var ErrNotRegular = errors.New("only regular files are synced")

// Found is a file that a scan met or, with Err set, a file or folder that it could not
// look into.
type Found struct {
	Path       string
	Size       int64
	Stamp      string
	Executable bool
	Err        error
}

// Scan says what to scan, and what to do with what it finds.
type Scan struct {
	// Only, unless it is nil, holds the files and folders to look at.
	Only paths.Set
	// Skip reports whether to pass over a file, or a folder with all in it.
	Skip func(path string, isFolder bool) bool
	// Enter is called for each folder, before it is listed.
	Enter func(folder string)
	// Visit is called for each file. Its error ends the scan.
	Visit func(Found) error
}

// Scan visits the directory's files, without reading them.
func (t *Tree) Scan(ctx context.Context, s Scan) error {
	if s.Only == nil {
		return t.scanFolders(ctx, []*listing{{folder: "."}}, s)
	}
	done := paths.Set{}
	for _, name := range slices.Sorted(maps.Keys(s.Only)) {
		if done.Covers(name) {
			continue
		}
		reached, info, err := t.descendTo(name, s.Skip)
		if done[reached] = true; err != nil {
			err = s.Visit(Found{Path: reached, Err: err})
		} else if info != nil {
			err = t.scanEntries(ctx, maps.All(map[string]fs.DirEntry{reached: fs.FileInfoToDirEntry(info)}), s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// descendTo goes towards a path as far as a scan from the top would. If that would find
// nothing there, it returns no info.
func (t *Tree) descendTo(name string, skip func(string, bool) bool) (reached string, info fs.FileInfo, err error) {
	for reached = range paths.Steps(name) {
		switch info, err = t.root.Lstat(reached); {
		case errors.Is(err, fs.ErrNotExist) || (err == nil && !t.spelling.isExact(reached)):
			return reached, nil, nil
		case err != nil || !info.IsDir() || skip(reached, true):
			return reached, info, err
		}
	}
	return reached, info, nil
}

// At each depth, a scan lists ahead until it holds this many folders, or this many entries.
const (
	foldersAhead = 16
	entriesAhead = 4096
)

// listing is what a folder holds, or why that is not known.
type listing struct {
	folder  string
	entries []fs.DirEntry
	err     error
	filled  bool
}

// fill lists the folder, unless that has been done.
func (l *listing) fill(root disk.FS) {
	if !l.filled {
		l.entries, l.err = disk.ReadDir(root, l.folder)
		l.filled = true
	}
}

// all yields the entries with their paths.
func (l *listing) all(yield func(string, fs.DirEntry) bool) {
	for _, entry := range l.entries {
		if !yield(path.Join(l.folder, entry.Name()), entry) {
			return
		}
	}
}

// scanFolders lists folders side by side, which is where a scan's time goes. It makes the
// calls of s one at a time.
func (t *Tree) scanFolders(ctx context.Context, folders []*listing, s Scan) error {
	for _, l := range folders {
		s.Enter(l.folder)
	}
	var held atomic.Int64
	err := parallel.Each(ctx, runtime.GOMAXPROCS(0), folders, func(_ context.Context, l *listing) error {
		if held.Load() < entriesAhead {
			l.fill(t.root)
			held.Add(int64(len(l.entries)))
		}
		return nil
	})
	for _, l := range folders {
		if err := cmp.Or(err, pace.Ended(ctx)); err != nil {
			return err
		}
		switch l.fill(t.root); {
		case l.err == nil:
			err = t.scanEntries(ctx, l.all, s)
		case l.folder == ".":
			return l.err
		default:
			err = s.Visit(Found{Path: l.folder, Err: l.err})
		}
		l.entries = nil
	}
	return err
}

// scanEntries visits the files, and then goes into the folders.
func (t *Tree) scanEntries(ctx context.Context, entries iter.Seq2[string, fs.DirEntry], s Scan) error {
	var folders []*listing
	for name, entry := range entries {
		switch {
		case s.Skip(name, entry.IsDir()):
		case entry.IsDir():
			folders = append(folders, &listing{folder: name})
		default:
			if err := s.Visit(describe(name, entry)); err != nil {
				return err
			}
		}
	}
	for batch := range slices.Chunk(folders, foldersAhead) {
		if err := t.scanFolders(ctx, batch, s); err != nil {
			return err
		}
	}
	return nil
}

func describe(name string, entry fs.DirEntry) Found {
	if !entry.Type().IsRegular() {
		return Found{Path: name, Err: fmt.Errorf("it is %s, and %w", disk.DescribeMode(entry.Type()), ErrNotRegular)}
	}
	info, err := entry.Info()
	if err != nil {
		return Found{Path: name, Err: err}
	}
	return Found{Path: name, Size: info.Size(), Stamp: stamp(info), Executable: isExecutable(info.Mode())}
}
