package localstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/inprocess"
	"github.com/bucketplane/bucketplane/internal/quirks"
)

// directory is the driver behind Open. Reads take no lock, since an object's
// file is only ever replaced whole.
type directory struct {
	disk  disk.FS
	home  string
	seen  atomic.Bool // the store has existed
	swept sync.Once
	log   *slog.Logger

	unrelated keyCache
}

// unapplied classifies a failure that changed nothing.
func unapplied(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errSwampsDirectory):
		return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrUnsupported, Err: err, Hint: swampsDirectoryHint}
	case errors.As(err, new(*damagedError)):
		return &driver.Error{Outcome: driver.Refused, Err: err, Hint: "An ordinary key can be replaced or deleted. Never delete a lease's record, " +
			"or its fence may be granted again: free the lease with lease release --force, and the number in the key."}
	case errors.Is(err, errLocked):
		return &driver.Error{Outcome: driver.NotApplied, Err: err,
			Hint: "Another process has the directory's lock. If it is stopped, resume it or end it."}
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return &driver.Error{Outcome: driver.NotApplied, Err: err}
	case isBusy(err):
		busy := &driver.Error{Outcome: driver.NotApplied, Err: err, Hint: "Another program has the file open, or its permissions forbid this."}
		if errors.Is(err, fs.ErrPermission) {
			busy.Sentinel = driver.ErrAccessDenied
		}
		return busy
	case errors.Is(err, fs.ErrPermission):
		return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrAccessDenied, Err: err, Hint: "Check the directory's permissions."}
	}
	return &driver.Error{Outcome: driver.Refused, Err: err}
}

func (d *directory) open(key string) (*objectFile, error) {
	if _, err := d.exists(); err != nil {
		return nil, err
	}
	o, err := openObject(d.disk, d.path(objectsName, pathOf(key)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, driver.ErrNotFound
	}
	if err == nil && o.Key != key {
		_ = o.Close()
		return nil, &damagedError{path: d.path(objectsName, pathOf(key)), why: errors.New("it holds another key")}
	}
	return o, err
}

func (d *directory) Read(_ context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	o, err := d.open(key)
	if err != nil {
		return nil, driver.Attrs{}, unapplied(err)
	}
	return o.File, o.attrs(), nil
}

func (d *directory) Stat(ctx context.Context, key string) (driver.Attrs, error) {
	body, attrs, err := d.Read(ctx, key)
	if err != nil {
		return attrs, err
	}
	return attrs, body.Close()
}

// change runs apply under the lock if the condition holds, then makes it durable.
// missing is the error for a version that is expected of an absent key.
func (d *directory) change(ctx context.Context, key string, c driver.Condition, missing error, apply func(path string) error) error {
	path := d.path(objectsName, pathOf(key))
	err := d.locked(ctx, func() error {
		if c.Kind != driver.Always { // so that a damaged file can be replaced or deleted
			current, err := d.Stat(ctx, key)
			if _, damaged := errors.AsType[*damagedError](err); damaged && c.Kind == driver.IfAbsent {
				return driver.ErrConflict
			}
			if err != nil && !errors.Is(err, driver.ErrNotFound) {
				return err
			}
			if c.Kind == driver.IfVersion && current.Version == "" {
				return missing
			}
			if err := inprocess.Require(c, current.Version); err != nil {
				return err
			}
		}
		return apply(path)
	})
	if err != nil {
		return unapplied(err)
	}
	return disk.Flush(d.disk, filepath.Dir(path))
}

func (d *directory) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	if err := d.prepare(); err != nil {
		return driver.Attrs{}, unapplied(err)
	}
	temp, tempPath, err := d.createTemp()
	if err != nil {
		return driver.Attrs{}, unapplied(err)
	}
	defer func() { _ = d.disk.Remove(tempPath) }() // it is gone if the write succeeded
	h := header{Key: key, Version: inprocess.NewVersion(), Size: body.Size(), Metadata: o.Metadata}
	if err := errors.Join(writeObject(temp, h, body), disk.FlushAndClose(temp)); err != nil {
		return driver.Attrs{}, unapplied(err)
	}
	return driver.Attrs{Size: h.Size, Version: h.Version}, d.change(ctx, key, o.Condition, driver.ErrConflict, func(path string) error {
		if err := disk.MakeFolders(d.disk, filepath.Dir(path), 0o777); err != nil {
			return err
		}
		// Age counts from now, when the write shows, not from before the wait for the lock.
		if err := d.disk.Chtimes(tempPath, time.Time{}, time.Now()); err != nil {
			return err
		}
		return whenNotBusy(func() error { return d.disk.Rename(tempPath, path) })
	})
}

func (d *directory) Delete(ctx context.Context, key string, o driver.DeleteOptions) error {
	if ready, err := d.exists(); !ready {
		return unapplied(err)
	}
	return d.change(ctx, key, o.Condition, driver.ErrNotFound, func(path string) error {
		err := whenNotBusy(func() error { return d.disk.Remove(path) })
		if errors.Is(err, fs.ErrNotExist) {
			return driver.ErrNotFound
		}
		return err
	})
}

// Mistakes tells doctor of a store that an earlier version started in swamp's directory.
func (d *directory) Mistakes() []quirks.Mistake {
	if err := d.refuseSwampsDirectory(); err != nil {
		return []quirks.Mistake{{What: err.Error(), Fix: swampsDirectoryHint}}
	}
	return nil
}

// WritesAnySize says that the directory needs no parts: a file has no limit of 5 GiB, and no
// connection that could break.
func (d *directory) WritesAnySize() {}

func (d *directory) Close() error { return nil }
