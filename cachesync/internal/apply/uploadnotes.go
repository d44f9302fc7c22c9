package apply

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/private"
)

// A service bills for the parts of an upload until that is completed or aborted. So a push notes
// each upload on the disk before its first part, and the next push aborts those that are still
// noted. It never asks the bucket for its uploads, which might be a peer's, and live.

const uploadNotesFolder = paths.StateFolder + "/uploads"

// uploadNote is one file in that folder.
type uploadNote struct {
	// Datastore and Directory say who began the upload. A copy of the directory has the note too,
	// while the original may still be sending.
	Datastore string `json:"datastore"`
	Directory string `json:"directory"`
	Key       string `json:"key"`
	ID        string `json:"id"`
}

// uploadNotes keeps the notes of one directory.
type uploadNotes struct {
	root                 disk.FS
	datastore, directory string
}

// trackUploads aborts the uploads that earlier pushes left, and has this push's noted.
func (r *run) trackUploads(ctx context.Context) {
	notes := uploadNotes{r.Root, r.Datastore.Location(), r.State.Directory}
	entries, err := disk.ReadDir(r.Root, uploadNotesFolder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Report.Warn(uploadNotesFolder, fmt.Errorf("unfinished uploads could not be looked for: %w", err))
	}
	for _, entry := range entries {
		name := uploadNotesFolder + "/" + entry.Name()
		upload, ours, err := notes.read(name)
		if err != nil {
			r.Report.Warn(name, fmt.Errorf("this note of an unfinished upload could not be read: %w", err))
			continue
		}
		if ours {
			err := private.Of(r.Datastore).Abort(ctx, upload)
			if pace.Ended(ctx) != nil {
				break
			}
			if err != nil {
				r.Report.Warn(uploadNotesFolder, fmt.Errorf("the parts of an unfinished upload stay in the bucket: %w", err))
			}
			if err != nil && (failure.MayPass(err) || errors.Is(err, failure.ErrCredentials)) {
				break // the next push tries again
			}
		}
		_ = r.Root.Remove(name) // if it stays, it costs the next push one request
	}
	r.bucket = r.bucket.With(func(t *private.Transfer) { t.Tracker = notes })
	if r.seen.Index != nil { // a large shard goes in parts too
		r.seen.Index.Through(r.bucket)
	}
}

// read reports false for a note that is another directory's, or was cut short. No part is sent
// before its note is whole.
func (n uploadNotes) read(name string) (upload private.Upload, ours bool, err error) {
	const longestNote = 64 << 10
	if info, err := n.root.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > longestNote {
		return upload, false, err
	}
	var note uploadNote
	data, err := disk.ReadFile(n.root, name)
	if err != nil || json.Unmarshal(data, &note) != nil {
		return upload, false, err
	}
	return private.Upload{Key: note.Key, ID: note.ID}, note.Datastore == n.datastore && note.Directory == n.directory && note.ID != "", nil
}

func noteName(upload private.Upload) string {
	sum := sha256.Sum256([]byte(upload.Key + "\n" + upload.ID))
	return fmt.Sprintf("%s/%x.json", uploadNotesFolder, sum[:16])
}

// Began implements [private.Tracker]. The note survives a power cut.
func (n uploadNotes) Began(upload private.Upload) error {
	if err := n.root.Mkdir(uploadNotesFolder, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f, err := disk.Create(n.root, noteName(upload), 0o666)
	if err != nil {
		return err
	}
	err = json.NewEncoder(f).Encode(uploadNote{n.datastore, n.directory, upload.Key, upload.ID})
	// The folder's own name is flushed each time, since whoever made it may not have got that far.
	return errors.Join(err, disk.FlushAndClose(f), disk.Flush(n.root, uploadNotesFolder), disk.Flush(n.root, paths.StateFolder))
}

// Ended implements [private.Tracker].
func (n uploadNotes) Ended(upload private.Upload) {
	_ = n.root.Remove(noteName(upload)) // if it stays, it costs the next push one request
}
