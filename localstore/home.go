package localstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/durable"
)

// Everything lives in one folder of the user's directory, so that nothing of
// theirs is ever taken for ours.
const (
	homeName      = "bucketplane-store"
	layoutName    = "layout.json"
	lockName      = "lock"
	objectsName   = "objects"
	tempName      = "tmp"
	layoutVersion = 1
)

func (d *directory) path(elem ...string) string {
	return filepath.Join(d.home, filepath.Join(elem...))
}

// exists reports whether the store has been set up, in a layout that we know.
func (d *directory) exists() (bool, error) {
	seenBefore := d.seen.Load()
	data, err := os.ReadFile(d.path(layoutName))
	if errors.Is(err, fs.ErrNotExist) {
		if seenBefore { // starting afresh would hand out old fences again
			return false, fmt.Errorf("%w: %s has disappeared", driver.ErrBucketNotFound, d.home)
		}
		return false, d.refuseSwampsDirectory()
	}
	if err != nil {
		return false, err
	}
	var layout struct{ Version int }
	if json.Unmarshal(data, &layout) != nil || layout.Version != layoutVersion {
		return false, fmt.Errorf("%w: %s does not describe layout %d; if a newer bucketplane wrote it, upgrade",
			driver.ErrUnsupported, d.path(layoutName), layoutVersion)
	}
	// It is made before the layout file, so without it the records were removed.
	if _, err := os.Stat(d.path(objectsName)); errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("%w: %s has disappeared", driver.ErrBucketNotFound, d.path(objectsName))
	}
	d.seen.Store(true)
	return true, nil
}

var errSwampsDirectory = errors.New("the directory is a datastore of swamp's")

const swampsDirectoryHint = "The two programs lay a directory out differently, so each would hold a lease of its own. " +
	"Share a bucket with swamp, or use another directory."

// refuseSwampsDirectory fails if the user's directory has the marks of swamp's own layout.
func (d *directory) refuseSwampsDirectory() error {
	for _, name := range []string{"_control", "datastore-format.json"} {
		if _, err := os.Lstat(filepath.Join(filepath.Dir(d.home), name)); err == nil {
			return fmt.Errorf("%w: it holds %s", errSwampsDirectory, name)
		}
	}
	return nil
}

// prepare sets the store up for writing, if no one has yet.
func (d *directory) prepare() error {
	ready, err := d.exists()
	if err != nil {
		return err
	}
	if ready {
		d.swept.Do(d.sweep)
		return nil
	}
	if err := makeFolder(d.path(objectsName)); err != nil {
		return err
	}
	f, err := d.createTemp()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "{\"version\":%d}\n", layoutVersion)
	if err := errors.Join(err, durable.Close(f)); err != nil {
		return err
	}
	// Rivals write the same bytes.
	if err := whenNotBusy(func() error { return os.Rename(f.Name(), d.path(layoutName)) }); err != nil {
		return err
	}
	d.seen.Store(true)
	return durable.Folder(os.Open, d.home)
}

func (d *directory) createTemp() (*os.File, error) {
	if err := os.Mkdir(d.path(tempName), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.OpenFile(d.path(tempName, rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// sweep removes what writers that died left behind. Failing to does no harm.
func (d *directory) sweep() {
	entries, _ := os.ReadDir(d.path(tempName))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.Remove(d.path(tempName, entry.Name()))
		}
	}
}

// makeFolder is os.MkdirAll, durably.
func makeFolder(path string) error {
	err := os.Mkdir(path, 0o777)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := makeFolder(parent); err != nil {
			return err
		}
		err = os.Mkdir(path, 0o777)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return durable.Folder(os.Open, filepath.Dir(path))
}

var errLocked = errors.New("the directory is locked")

// locked runs work under the store's lock. Listings take it exclusively too: the lock has
// no queue, so listings that overlapped could keep a writer out for ever.
func (d *directory) locked(ctx context.Context, work func() error) error {
	lock := flock.New(d.path(lockName), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("%w: %w", errLocked, err)
		}
		return err
	}
	defer lock.Close()
	return work()
}
