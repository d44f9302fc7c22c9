package cachesync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// directory is the synced directory, locked, with a state that is true of it.
type directory struct {
	tree  *worktree.Tree
	state *state.State
	rules ignore.Rules
	// unmounted are the folders whose files are out of reach, and are left alone.
	unmounted paths.Set

	root     disk.FS
	store    *state.Store
	readOnly bool
	warn     func(path string, err error)
}

func openDirectory(ctx context.Context, system disk.FS, c Config, datastore string, t task, rep *report, warn func(string, error)) (*directory, error) {
	readOnly, access := t.options.DryRun, state.ReadWrite
	if t.onlyLooks {
		access = state.Unlocked
	} else if readOnly {
		access = state.ReadOnly
	}
	root, err := openRoot(system, c.Dir, t.needsDir, readOnly)
	if err != nil {
		return nil, err
	}
	store, err := state.Open(root, access)
	if err != nil {
		_ = root.Close()
		return nil, err
	}
	if t.watch != nil && !readOnly {
		store.Resident = &t.watch.resident
	}
	d := &directory{tree: worktree.New(root, readOnly), unmounted: paths.Set{}, root: root, store: store, readOnly: readOnly, warn: warn}
	if d.state, err = store.Load(datastore, c.Namespace); err == nil {
		err = d.bringStateUpToDate(ctx, rep)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func openRoot(system disk.FS, dir string, mustExist, readOnly bool) (disk.FS, error) {
	if !mustExist && !readOnly {
		if err := disk.MakeFolders(system, dir, 0o777); err != nil {
			return nil, err
		}
	}
	root, err := system.Confine(dir)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return root, err
	case !mustExist && readOnly:
		return missingFolder{}, nil
	}
	return nil, fmt.Errorf("the directory is missing, which is not taken as deleting every file: %w", err)
}

// missingFolder stands in for a directory that a dry run would have made. It has only the
// methods that read.
type missingFolder struct{ disk.FS }

func (missingFolder) OpenFile(string, int, fs.FileMode) (disk.File, error) {
	return nil, fs.ErrNotExist
}
func (missingFolder) Lstat(string) (fs.FileInfo, error) { return nil, fs.ErrNotExist }
func (missingFolder) DescribeFolder(string) (disk.Folder, error) {
	return disk.Folder{}, fs.ErrNotExist
}
func (missingFolder) Close() error { return nil }

func (d *directory) close() {
	d.tree.Batches.Close()
	d.store.Close()
	_ = d.root.Close()
}

// bringStateUpToDate takes in what a killed pull did, and what has become of the directory.
func (d *directory) bringStateUpToDate(ctx context.Context, rep *report) error {
	log, killed, err := d.store.ReadLog()
	if err != nil {
		return err
	}
	if d.state.Index != index.KindNone { // otherwise the state was removed, and the log means nothing
		d.replay(ctx, log)
	}
	older := d.state.Directory == "" && d.state.Index != index.KindNone
	if err := errors.Join(d.checkPlace(ctx, rep), pace.Ended(ctx)); err != nil || d.readOnly {
		return err
	}
	// Making the temporary folder hides a sign that an older program's state is a copy. So
	// that comes after the verdict, which is then stored at once.
	if err := errors.Join(disk.RemoveAll(d.root, paths.Temp), d.root.Mkdir(paths.Temp, 0o777)); err != nil || (!killed && !older) {
		return err
	}
	return d.save()
}

// replay adds to the state what a pull that was killed had done.
func (d *directory) replay(ctx context.Context, log []state.LogLine) {
	for _, line := range log {
		if local, err := d.tree.Examine(ctx, line.Path); err == nil && local.SHA256 == line.Base.SHA256 {
			d.tree.MarkUnflushed(line.Path) // the killed pull flushed no folder
			d.state.SetCaughtUp(line.Base.ShardOf(line.Path), "")
			d.state.SetPulled(line.Path, line.Base)
		}
	}
}

// save makes the directory's changes durable, and then the state that describes them.
func (d *directory) save() error {
	if d.readOnly {
		return nil
	}
	if err := d.tree.FlushFolders(); err != nil {
		return err
	}
	for {
		if err := d.store.Save(d.state); !disk.IsFull(err) || !d.makeRoom(1) {
			return err
		}
	}
}

// makeRoom has the trash free so many bytes, and reports whether it did.
func (d *directory) makeRoom(bytes int64) bool {
	freed := d.tree.Trash.GiveWay(bytes)
	if freed {
		d.warn(paths.Trash, errors.New("the disk is full, so the oldest of the trash was removed early"))
	}
	return freed
}

func (d *directory) lastSeen() remote.LastSeen {
	return remote.LastSeen{Kind: d.state.Index, CommitSeq: d.state.CommitSeq, IDs: d.state.IndexIDs, ConditionsHold: d.state.ConditionsHold, CaughtUp: d.state.Shards}
}

func (d *directory) rememberIndex(x *remote.Index) {
	d.state.SetIndex(x.Kind(), x.CommitSeq(), x.IDs())
}
