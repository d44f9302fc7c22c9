package cachesync

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"

	"github.com/bucketplane/bucketplane/internal/pace"
)

// A pull saves the state once, at its end. If it is killed first, what it did to the
// directory would pass for the user's edits, and be pushed. So it notes each change in
// a log before making it. The next run takes a line as done if the file matches it.

type logLine struct {
	Path string `json:"path"`
	File synced `json:"file"` // with no hash, a deletion
}

// logAhead notes a change that is about to be made. The caller holds t.mu. Only a
// deletion is flushed: if a power cut loses the note of a download, the worst that
// follows is a false conflict, or a deleted file that comes back.
func (t *tree) logAhead(line logLine) (err error) {
	if t.log == nil {
		if t.log, err = t.root.OpenFile(pullLog, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
			return err
		}
	}
	if err := json.NewEncoder(t.log).Encode(line); err != nil || line.File.SHA256 != "" {
		return err
	}
	return t.log.Sync()
}

// dropLog removes the log, once the state has all that it says.
func (t *tree) dropLog() error {
	if t.log != nil {
		_ = t.log.Close() // it is about to be removed
		t.log = nil
	}
	if err := t.root.Remove(pullLog); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// replayLog adds to the state what a pull that was killed had done.
func (r *run) replayLog(ctx context.Context) error {
	if r.tree.root == nil {
		return nil
	}
	f, _, err := r.tree.open(pullLog)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for line := range parseLog(f) {
		if r.state.Index == noIndex { // the state was removed, so the log means nothing
			break
		}
		if here, err := r.tree.examine(ctx, line.Path, synced{}); err == nil && here.sha256 == line.File.SHA256 {
			r.tree.touch(line.Path) // the killed pull flushed no folder
			r.state.settle(line.File.shard(line.Path), "")
			r.state.pulled(line.Path, line.File)
		}
	}
	if err := errors.Join(f.Close(), pace.Ended(ctx)); err != nil {
		return err
	}
	r.state.changed = true
	return r.save()
}

// parseLog stops at the first line that is not sound, such as one that a kill cut short.
func parseLog(log io.Reader) iter.Seq[logLine] {
	return func(yield func(logLine) bool) {
		for lines := json.NewDecoder(io.LimitReader(log, maxStateSize)); ; {
			var line logLine
			sound := lines.Decode(&line) == nil && isInside(line.Path) && (line.File.SHA256 == "" || isSHA256(line.File.SHA256))
			if !sound || !yield(line) {
				return
			}
		}
	}
}
