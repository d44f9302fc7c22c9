package worktree

import (
	"errors"
	"path"
	"slices"
	"time"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// The limits of the trash.
const (
	trashLifetime = 7 * 24 * time.Hour
	trashSize     = 1 << 30
)

// Expire holds the trash to its limits, unless its note says that this can wait. It returns the paths
// whose last copy that took early.
func (t *Trash) Expire() (lost []string, err error) {
	if t.run == "" {
		if t.readNote().holds() {
			return nil, nil
		}
		t.note = t.takeNote()
	}
	if !t.note.holds() {
		var runs []trashRun
		runs, err = t.runs()
		if err == nil {
			lost, err = t.enforceLimits(runs)
		}
		if err != nil || len(runs) < manyRuns {
			return lost, err
		}
		t.note = trashNote{CheckedAt: time.Now(), LatestRun: latestOf(runs)}
	}
	t.writeNote(t.note)
	return lost, nil
}

// enforceLimits removes the runs that are too old. If anything has been added since the last time, it
// also makes the trash fit its size, at the cost of all but the latest run.
func (t *Trash) enforceLimits(runs []trashRun) (lost []string, err error) {
	for _, run := range runs {
		if time.Since(run.at) > trashLifetime {
			err = errors.Join(err, disk.RemoveAll(t.root, run.folder))
		}
	}
	if (t.run == "" && t.note.AddedBytes == 0) || len(runs) < 2 {
		return nil, err
	}
	contents, _ := t.Contents() // what cannot be read cannot be removed either
	lost, removeErr := t.free(contents, totalSize(contents)-trashSize, runs[len(runs)-1].folder)
	return lost, errors.Join(err, removeErr)
}

// GiveWay frees at least so many bytes, and reports whether it did. If the whole trash is too
// little, it removes nothing. It returns the paths whose last copy it removed.
func (t *Trash) GiveWay(bytes int64) (lost []string, freed bool) {
	contents, _ := t.Contents() // what cannot be read cannot be removed either
	bytes = max(bytes, 1)
	if totalSize(contents) < bytes {
		return nil, false
	}
	lost, err := t.free(contents, bytes, "")
	return lost, err == nil
}

func totalSize(files []Kept) (total int64) {
	for _, file := range files {
		total += file.Size
	}
	return total
}

// free removes so many bytes, but none of the spared run's. It takes the versions that have a
// later one before any path's last, so that a file that keeps changing pushes out only itself.
func (t *Trash) free(contents []Kept, bytes int64, spared string) (lost []string, err error) {
	lastRun := map[string]string{}
	for _, file := range contents {
		lastRun[file.Path] = file.Run
	}
	// The files that a database had in one run go together, and are its last if any of them is.
	groupOf := func(file Kept) string { return file.Run + "/" + paths.DatabaseOf(file.Path) }
	lastGroups := paths.Set{}
	for _, file := range contents {
		if lastRun[file.Path] == file.Run {
			lastGroups[groupOf(file)] = true
		}
	}
	isLast := func(file Kept) bool { return lastGroups[groupOf(file)] }
	older := slices.DeleteFunc(slices.Clone(contents), isLast)
	last := slices.DeleteFunc(contents, func(file Kept) bool { return !isLast(file) || file.Run == spared })

	begun := paths.Set{}
	for _, file := range slices.Concat(older, last) {
		if bytes <= 0 && !begun[groupOf(file)] {
			continue
		}
		if err := t.remove(file); err != nil {
			return lost, err
		}
		begun[groupOf(file)] = true
		bytes -= file.Size
		if lastRun[file.Path] == file.Run {
			lost = append(lost, file.Path)
		}
	}
	return lost, nil
}

// remove also removes the folders that this leaves empty.
func (t *Trash) remove(file Kept) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.root.Remove(file.Name())
	for folder := path.Dir(file.Name()); folder != paths.Trash && t.root.Remove(folder) == nil; folder = path.Dir(folder) {
		if folder == t.run {
			t.run = ""
		}
	}
	return err
}
