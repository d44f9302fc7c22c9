package worktree

import (
	"errors"
	"time"

	"github.com/bucketplane/bucketplane/internal/disk"
)

// The limits of the trash.
const (
	trashLifetime = 7 * 24 * time.Hour
	trashSize     = 1 << 30
)

// Expire removes the runs that are too old. If this run has added to the trash, it also
// removes the oldest until the rest fit its size, but never the latest.
func (t *Trash) Expire() error {
	runs, err := t.runs()
	var sizes []int64
	var total int64
	if t.run != "" && len(runs) > 1 {
		sizes, total = t.sizes(runs)
	}
	for i, run := range runs {
		if time.Since(run.at) <= trashLifetime && (total <= trashSize || i == len(runs)-1) {
			break
		}
		err = errors.Join(err, t.removeRun(run))
		if sizes != nil {
			total -= sizes[i]
		}
	}
	return err
}

// GiveWay frees at least so many bytes, from the oldest runs on, and reports whether it
// did. If the whole trash is too little, it removes nothing.
func (t *Trash) GiveWay(bytes int64) bool {
	runs, _ := t.runs() // what cannot be listed cannot be freed
	sizes, total := t.sizes(runs)
	if bytes = max(bytes, 1); total < bytes {
		return false
	}
	for i := 0; bytes > 0; i++ {
		if t.removeRun(runs[i]) != nil {
			return false
		}
		bytes -= sizes[i]
	}
	return true
}

func (t *Trash) sizes(runs []trashRun) (sizes []int64, total int64) {
	sizes = make([]int64, len(runs))
	for i, run := range runs {
		_ = t.eachFile(run, func(_ string, size int64) { sizes[i] += size }) // what cannot be read cannot be removed either
		total += sizes[i]
	}
	return sizes, total
}

func (t *Trash) removeRun(run trashRun) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if run.folder == t.run {
		t.run = ""
	}
	return disk.RemoveAll(t.root, run.folder)
}
