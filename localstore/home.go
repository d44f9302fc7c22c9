package localstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/disk"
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
	data, err := disk.ReadFile(d.disk, d.path(layoutName))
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
	// It is made before the layout file, so without it the records were removed. The dot follows a symlink.
	if _, err := d.disk.Lstat(d.path(objectsName) + string(filepath.Separator) + "."); errors.Is(err, fs.ErrNotExist) {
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
		if _, err := d.disk.Lstat(filepath.Join(filepath.Dir(d.home), name)); err == nil {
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
	if err := disk.MakeFolders(d.disk, d.path(objectsName), 0o777); err != nil {
		return err
	}
	f, tempPath, err := d.createTemp()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "{\"version\":%d}\n", layoutVersion)
	if err := errors.Join(err, disk.FlushAndClose(f)); err != nil {
		return err
	}
	// Rivals write the same bytes.
	if err := whenNotBusy(func() error { return d.disk.Rename(tempPath, d.path(layoutName)) }); err != nil {
		return err
	}
	d.seen.Store(true)
	return disk.Flush(d.disk, d.home)
}

func (d *directory) createTemp() (f disk.File, path string, err error) {
	if err := d.disk.Mkdir(d.path(tempName), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, "", err
	}
	path = d.path(tempName, rand.Text())
	f, err = disk.Create(d.disk, path, 0o666)
	return f, path, err
}

// sweep removes what writers that died left behind. Failing to does no harm.
func (d *directory) sweep() {
	entries, _ := disk.ReadDir(d.disk, d.path(tempName))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = d.disk.Remove(d.path(tempName, entry.Name()))
		}
	}
}

var errLocked = errors.New("the directory is locked")

// locked runs work under the store's lock. Listings take it exclusively too: the lock has
// no queue, so listings that overlapped could keep a writer out for ever.
func (d *directory) locked(ctx context.Context, work func() error) error {
	for ctx.Err() == nil {
		lock, err := d.disk.TryLock(d.path(lockName))
		if err == nil {
			defer lock.Close()
			return work()
		}
		if !errors.Is(err, disk.ErrLocked) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return fmt.Errorf("%w: %w", errLocked, ctx.Err())
}
