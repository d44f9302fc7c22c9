package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/plan"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/text"
)

// Directory is the synced directory with its state, locked.
type Directory struct {
	Root  disk.FS
	Tree  *worktree.Tree
	State *state.State

	store    *state.Store
	readOnly bool
	warn     func(path string, err error)
	// lacksTemp says that the disk was too full for the temporary folder.
	lacksTemp bool
	// isBesideATransfer says that this is the view of a push that runs beside another plan's transfers.
	isBesideATransfer bool
}

// Opening says which directory to open, and how.
type Opening struct {
	Disk                      disk.FS
	Dir, Datastore, Namespace string
	Access                    state.Access
	// MustExist makes a missing directory an error. Otherwise it is made.
	MustExist bool
	// Admit, if set, can refuse the directory before anything is made in it.
	Admit func(root disk.FS) error
	// Resident, if set, keeps the state in memory for the next call.
	Resident *state.Resident
	// MostRecentBases is [state.Store.MostRecent].
	MostRecentBases int
	// Warn is told of trouble that stops nothing.
	Warn func(path string, err error)
}

// Open locks a directory and loads its state. That may not be true of it yet: see [Directory.Begin].
func Open(o Opening) (_ *Directory, err error) {
	d := &Directory{readOnly: o.Access != state.ReadWrite, warn: o.Warn}
	if d.Root, err = openRoot(o.Disk, o.Dir, o.MustExist, d.readOnly); err != nil {
		return nil, err
	}
	if o.Admit != nil {
		err = o.Admit(d.Root)
	}
	if err == nil {
		d.store, err = state.Open(d.Root, o.Access)
	}
	if err != nil {
		_ = d.Root.Close()
		return nil, err
	}
	d.store.Resident = o.Resident
	d.store.MostRecent = o.MostRecentBases
	d.Tree = worktree.New(d.Root, d.readOnly)
	if d.State, err = d.store.Load(o.Datastore, o.Namespace); err != nil {
		d.Close()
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

// IsMissing reports whether this is a dry run in a directory that the real run would make.
func (d *Directory) IsMissing() bool { return d.Root == missingFolder{} }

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

// Close gives the directory up.
func (d *Directory) Close() {
	d.Tree.Batches.Close()
	d.store.Close()
	_ = d.Root.Close()
}

// ReadLog returns what a pull that was killed had announced.
func (d *Directory) ReadLog() (lines []state.LogLine, found bool, err error) {
	return d.store.ReadLog()
}

// LastSync returns when a sync last succeeded, or the zero time.
func (d *Directory) LastSync() time.Time { return d.store.LastSync() }

// NoteSync records that a sync has just left nothing over.
func (d *Directory) NoteSync() {
	if !d.readOnly {
		d.store.NoteSync()
	}
}

// Correct changes the state in memory.
func (d *Directory) Correct(c plan.Corrections) {
	for _, line := range c.Pulled {
		d.Tree.MarkUnflushed(line.Path) // the killed pull flushed no folder
		d.State.SetCaughtUp(line.Base.ShardOf(line.Path), "")
		d.State.SetPulled(line.Path, line.Base)
	}
	for path, base := range c.Bases {
		d.State.SetBase(path, base)
	}
	for _, path := range c.Forget {
		d.State.Forget(path)
	}
	for shard, repairs := range c.Rebuilds {
		d.State.SetRebuilds(shard, repairs)
	}
	if c.RereadIndex {
		d.State.ForgetCaughtUp()
	}
	if c.DisownPushes {
		d.State.DisownPushes()
	}
	if c.IgnoreRules != nil {
		d.State.SetIgnoreRules(*c.IgnoreRules)
	}
	if c.Directory != "" {
		d.State.SetPlace(c.Directory, c.Mounts)
	}
}

// Begin makes the temporary folder anew. That hides a sign that an older program's state is a
// copy, so it must come after the corrections for the place, which are then stored at once if
// mustSave. A full disk is no error here, since a pull may be about to make room.
func (d *Directory) Begin(mustSave bool) error {
	if d.readOnly {
		return nil
	}
	d.lacksTemp = true
	err := disk.RemoveAll(d.Root, paths.Temp)
	if err == nil {
		err = d.makeTemp()
	}
	if err == nil && mustSave {
		err = d.Save()
	}
	if disk.IsFull(err) {
		return nil
	}
	return err
}

func (d *Directory) makeTemp() (err error) {
	if d.lacksTemp {
		err = d.Root.Mkdir(paths.Temp, 0o777)
		d.lacksTemp = err != nil
	}
	return err
}

// Save makes the directory's changes durable, and then the state that describes them.
func (d *Directory) Save() error {
	if err := d.Tree.FlushFolders(); err != nil {
		return err
	}
	if d.isBesideATransfer {
		return d.store.SaveKeepingLog(d.State)
	}
	for {
		err := d.makeTemp()
		if err == nil {
			err = d.store.Save(d.State)
		}
		if !disk.IsFull(err) || !d.makeRoom(1) {
			return err
		}
	}
}

// makeRoom has the trash free so many bytes, and reports whether it did.
func (d *Directory) makeRoom(bytes int64) bool {
	lost, freed := d.Tree.Trash.GiveWay(bytes)
	if freed {
		d.warn(paths.Trash, errors.New("the disk is full, so some of the trash was removed early"))
	}
	d.warnOfLastCopies(lost)
	return freed
}

func (d *Directory) expireTrash() {
	lost, err := d.Tree.Trash.Expire()
	if err != nil {
		d.warn(paths.Trash, fmt.Errorf("what is old in it could not be removed: %w", err))
	}
	d.warnOfLastCopies(lost)
}

func (d *Directory) warnOfLastCopies(lost []string) {
	if len(lost) > 0 {
		d.warn(paths.Trash, fmt.Errorf("for want of room, it has lost its last copy of %s early", text.Some(lost)))
	}
}

// rememberMounts notes the mounts that the files of some jobs are in.
func (d *Directory) rememberMounts(jobs []*job) {
	folders := paths.Set{}
	for _, j := range jobs {
		if j.Base.Exists() || j.Local.Exists() {
			for folder := range paths.Parents(j.Path) {
				folders[folder] = true
			}
		}
	}
	mounts := d.Tree.MountsAmong(folders)
	maps.Copy(mounts, d.State.Mounts)
	d.State.SetPlace(d.State.Directory, mounts)
}

func (d *Directory) rememberIndex(x *remote.Index) {
	d.State.SetIndex(x.Kind(), x.CommitSeq(), x.IDs())
}
