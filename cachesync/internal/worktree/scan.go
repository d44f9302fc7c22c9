package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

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
		return t.scanFolder(ctx, ".", s)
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
			err = t.scanEntry(ctx, reached, fs.FileInfoToDirEntry(info), s)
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

func (t *Tree) scanFolder(ctx context.Context, folder string, s Scan) error {
	if err := pace.Ended(ctx); err != nil {
		return err
	}
	s.Enter(folder)
	entries, err := disk.ReadDir(t.root, folder)
	if err != nil && folder == "." {
		return err
	}
	if err != nil {
		return s.Visit(Found{Path: folder, Err: err})
	}
	for _, entry := range entries {
		if err := t.scanEntry(ctx, path.Join(folder, entry.Name()), entry, s); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) scanEntry(ctx context.Context, name string, entry fs.DirEntry, s Scan) error {
	switch {
	case s.Skip(name, entry.IsDir()):
		return nil
	case entry.IsDir():
		return t.scanFolder(ctx, name, s)
	}
	return s.Visit(describe(name, entry))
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
