package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// ErrNotRegular marks a symlink, a socket or the like.
var ErrNotRegular = errors.New("only regular files are synced")

// Found is a file that a scan met or, with Err set, a file or folder that it could not
// look into.
type Found struct {
	Path  string
	Size  int64
	Stamp string
	Err   error
}

// Scan visits the directory's files, without reading them. It passes over the
// paths in skip, and those that are never synced. An error from visit ends it.
func (t *Tree) Scan(ctx context.Context, skip paths.Set, visit func(Found) error) error {
	return t.scanFolder(ctx, ".", skip, visit)
}

func (t *Tree) scanFolder(ctx context.Context, folder string, skip paths.Set, visit func(Found) error) error {
	if err := pace.Ended(ctx); err != nil {
		return err
	}
	entries, err := disk.ReadDir(t.root, folder)
	if err != nil && folder == "." {
		return err
	}
	if err != nil {
		return visit(Found{Path: folder, Err: err})
	}
	for _, entry := range entries {
		switch name := path.Join(folder, entry.Name()); {
		case skip[name]:
		case entry.IsDir() && !paths.NeverSynced(name+"/"):
			err = t.scanFolder(ctx, name, skip, visit)
		case !entry.IsDir() && !paths.NeverSynced(name):
			err = visit(describe(name, entry))
		}
		if err != nil {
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
	return Found{Path: name, Size: info.Size(), Stamp: stamp(info)}
}
