package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// runName is the layout of the time that names a run's folder. It sorts by age.
const runName = "20060102T150405.000000000Z"

// Trash holds what pulls have deleted or replaced, in one folder for each run.
type Trash struct {
	root disk.FS
	mu   sync.Mutex // held while folders are made, so that one that exists is durable
	run  string     // this run's folder, once it has one
	// note is what the trash's note will say once this run has ended. It holds only if the one before did.
	note trashNote
}

func newTrash(root disk.FS) *Trash { return &Trash{root: root} }

// keep gives a file a second name in the trash, durably, so that the first can be replaced
// in one step. Where the disk has no links, or the file is on another, it makes a copy.
func (t *Trash) keep(ctx context.Context, name string, size int64, batches *disk.Batches) error {
	kept, err := t.makePlaceFor(name, size)
	if err != nil {
		return err
	}
	if t.root.Link(name, kept) != nil {
		if err := t.copy(ctx, name, kept); err != nil {
			return err
		}
	}
	return batches.Flush(func() error { return disk.Flush(t.root, path.Dir(kept)) })
}

func (t *Trash) makePlaceFor(name string, size int64) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.run == "" {
		if err := t.startRun(); err != nil {
			return "", err
		}
	}
	t.note.AddedBytes += size
	kept := t.run + "/" + name
	return kept, t.makeFolders(path.Dir(kept), 0o700)
}

// makeFolders gives what it makes to the state folder's owner, who can then go on using
// the trash after a pull by root.
func (t *Trash) makeFolders(folder string, perm fs.FileMode) error {
	if _, err := t.root.Lstat(folder); err == nil {
		return nil
	}
	owner, err := t.root.Lstat(paths.StateFolder)
	if err == nil {
		err = disk.MakeFolders(t.root, folder, perm)
	}
	for made := folder; err == nil && made != paths.StateFolder; made = path.Dir(made) {
		takeOwnerOf(t.root, made, owner)
	}
	return err
}

// startRun makes this run's folder. That is private, since a file may have been guarded
// only by the folder that it was in.
func (t *Trash) startRun() error {
	if err := t.makeFolders(paths.Trash, 0o777); err != nil {
		return err
	}
	if t.note = t.takeNote(); !t.note.holds() {
		runs, err := t.runs()
		if err != nil {
			return err
		}
		t.note = trashNote{LatestRun: latestOf(runs), AddedBytes: t.note.AddedBytes}
	}
	at := time.Now().UTC()
	if !at.After(t.note.LatestRun) { // the latest run sorts last, whatever the clock does
		at = t.note.LatestRun.Add(time.Nanosecond)
	}
	t.note.LatestRun = at
	run := paths.Trash + "/" + at.Format(runName)
	if err := t.makeFolders(run, 0o700); err != nil {
		return err
	}
	t.run = run
	return nil
}

func (t *Trash) copy(ctx context.Context, from, to string) error {
	s, err := stageInTemp(t.root, 0o600)
	if err != nil {
		return err
	}
	defer s.Discard()
	_, info, err := s.fill(ctx, from)
	if err != nil {
		return err
	}
	if err := errors.Join(s.takeAccessOf(info), s.finish(nil)); err != nil {
		return err
	}
	return s.rename(to)
}

// KeepForeign puts bytes that were never in the directory into the trash, under a path.
// write is given the file to fill.
func (t *Trash) KeepForeign(name string, write func(*Staged) error) error {
	s, err := stageInTemp(t.root, 0o600)
	if err != nil {
		return err
	}
	defer s.Discard()
	if err := write(s); err != nil {
		return err
	}
	kept, err := t.makePlaceFor(name, s.written)
	if err := errors.Join(err, s.finish(nil)); err != nil {
		return err
	}
	return errors.Join(s.rename(kept), disk.Flush(t.root, path.Dir(kept)))
}

// takeBack undoes keep, for a file that stays after all.
func (t *Trash) takeBack(name string) { _ = t.root.Remove(t.run + "/" + name) }

type trashRun struct {
	folder string
	at     time.Time
}

// latestOf returns the zero time if there are no runs.
func latestOf(runs []trashRun) time.Time {
	if len(runs) == 0 {
		return time.Time{}
	}
	return runs[len(runs)-1].at
}

// runs returns the runs, oldest first. Anything else in the trash is left alone.
func (t *Trash) runs() (runs []trashRun, err error) {
	info, err := t.root.Lstat(paths.Trash)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is %s, where the trash belongs: remove it", paths.Trash, disk.DescribeMode(info.Mode()))
	}
	entries, err := disk.ReadDir(t.root, paths.Trash)
	for _, entry := range entries {
		if at, err := time.Parse(runName, entry.Name()); err == nil && entry.IsDir() {
			runs = append(runs, trashRun{paths.Trash + "/" + entry.Name(), at})
		}
	}
	return runs, err
}

// Kept is a version of a path that the trash holds.
type Kept struct {
	Path string
	// Run is the folder of the run that put it there.
	Run  string
	Size int64
}

// Name returns where the file is, relative to the directory.
func (k Kept) Name() string { return k.Run + "/" + k.Path }

// Contents returns the files in the trash, those of the oldest run first. With an error, it
// returns those that it could read.
func (t *Trash) Contents() (contents []Kept, err error) {
	runs, err := t.runs()
	for _, run := range runs {
		err = errors.Join(err, disk.Walk(t.root, run.folder, func(name string, entry fs.DirEntry) error {
			info, err := entry.Info()
			if err == nil && info.Mode().IsRegular() {
				contents = append(contents, Kept{strings.TrimPrefix(name, run.folder+"/"), run.folder, info.Size()})
			}
			return err
		}))
	}
	return contents, err
}

// StageKept stages a copy of a file from the trash, with its owner and mode.
func (t *Tree) StageKept(ctx context.Context, k Kept, was Local) (*Staged, error) {
	s, err := t.Stage(k.Path, was)
	if err != nil {
		return s, err
	}
	info, err := t.root.Lstat(k.Name())
	if err == nil {
		err = s.takeAccessOf(info)
	}
	if err == nil {
		_, _, err = s.fill(ctx, k.Name())
	}
	return s, err
}
