package localstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/durable"
	"github.com/bucketplane/bucketplane/internal/inprocess"
)

// directory is the driver behind Open. Reads take no lock, since an object's
// file is only ever replaced whole.
type directory struct {
	home  string
	seen  atomic.Bool // the store has existed
	swept sync.Once
}

// unapplied classifies a failure that changed nothing.
func unapplied(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return &driver.Error{Outcome: driver.NotApplied, Err: err}
	case errors.Is(err, fs.ErrPermission):
		return &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrAccessDenied, Err: err, Hint: "Check the directory's permissions."}
	}
	return &driver.Error{Outcome: driver.Refused, Err: err}
}

func (d *directory) open(key string) (*objectFile, error) {
	if _, err := d.exists(); err != nil {
		return nil, err
	}
	o, err := openObject(d.path(objectsName, pathOf(key)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, driver.ErrNotFound
	}
	if err == nil && o.Key != key {
		_ = o.Close()
		return nil, fmt.Errorf("%s is damaged: it holds another key", o.Name())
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
	err := d.locked(ctx, false, func() error {
		if c.Kind != driver.Always { // so that a damaged file can be replaced or deleted
			current, err := d.Stat(ctx, key)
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
	return durable.Folder(os.Open, filepath.Dir(path))
}

func (d *directory) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	if err := d.prepare(); err != nil {
		return driver.Attrs{}, unapplied(err)
	}
	temp, err := d.createTemp()
	if err != nil {
		return driver.Attrs{}, unapplied(err)
	}
	defer os.Remove(temp.Name())
	h := header{Key: key, Version: inprocess.NewVersion(), Size: body.Size(), Metadata: o.Metadata}
	if err := errors.Join(writeObject(temp, h, body), durable.Close(temp)); err != nil {
		return driver.Attrs{}, unapplied(err)
	}
	return driver.Attrs{Size: h.Size, Version: h.Version}, d.change(ctx, key, o.Condition, driver.ErrConflict, func(path string) error {
		if err := makeFolder(filepath.Dir(path)); err != nil {
			return err
		}
		// Age counts from now, when the write shows, not from before the wait for the lock.
		if err := os.Chtimes(temp.Name(), time.Time{}, time.Now()); err != nil {
			return err
		}
		return os.Rename(temp.Name(), path)
	})
}

func (d *directory) Delete(ctx context.Context, key string, o driver.DeleteOptions) error {
	if ready, err := d.exists(); !ready {
		return unapplied(err)
	}
	return d.change(ctx, key, o.Condition, driver.ErrNotFound, func(path string) error {
		err := os.Remove(path)
		if errors.Is(err, fs.ErrNotExist) {
			return driver.ErrNotFound
		}
		return err
	})
}

func (d *directory) List(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	if ready, err := d.exists(); !ready {
		return driver.Page{}, unapplied(err)
	}
	listing := inprocess.Listing{Options: o}
	err := d.locked(ctx, true, func() error {
		_, err := walk(ctx, d.path(objectsName, folderOf(o.Prefix)), &listing, false)
		return err
	})
	return listing.Page, unapplied(err)
}

// walk adds the objects under folder to a listing. With justOne it stops at the
// first, which is enough to learn a folder's name.
func walk(ctx context.Context, folder string, listing *inprocess.Listing, justOne bool) (found bool, err error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, entry := range entries {
		if err != nil || (found && justOne) {
			break
		}
		path := filepath.Join(folder, entry.Name())
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case entry.IsDir():
			found, err = walk(ctx, path, listing, listing.Options.ByFolder)
		case strings.HasSuffix(path, objectSuffix):
			var o *objectFile
			if o, err = openObject(path); err == nil {
				listing.Add(o.Key, o.Size, o.Version)
				found, err = true, o.Close()
			}
		}
	}
	return found, err
}

func (d *directory) Close() error { return nil }
