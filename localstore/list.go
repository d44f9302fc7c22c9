package localstore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/inprocess"
)

// List walks the folders twice, so that it holds up writers only briefly. The first walk
// reads the files' headers, without the lock. The second, under the lock, is the snapshot,
// and reads again only what has changed since.
func (d *directory) List(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	if ready, err := d.exists(); !ready {
		return driver.Page{}, unapplied(err)
	}
	w := &walker{directory: d, headers: map[string]seenHeader{}, nameless: map[string]bool{}}
	walk := func() error {
		w.listing = inprocess.Listing{Options: o}
		_, err := w.walk(ctx, folderOf(o.Prefix), false)
		return err
	}
	err := walk()
	if err == nil {
		err = d.locked(ctx, walk)
	}
	for path := range w.nameless {
		d.log.WarnContext(ctx, "a damaged file is left out of a listing, since its key is lost; delete it", "file", d.path(objectsName, path))
	}
	return w.listing.Page, unapplied(err)
}

// walker is one listing. Its paths are relative to the objects' folder.
type walker struct {
	*directory
	listing  inprocess.Listing
	headers  map[string]seenHeader
	nameless map[string]bool
}

// seenHeader is a header, and the file that it was read from.
type seenHeader struct {
	header
	file fs.FileInfo
}

// walk adds the objects under folder to the listing. With justOne it stops at the
// first, which is enough to learn a folder's name.
func (w *walker) walk(ctx context.Context, folder string, justOne bool) (found bool, err error) {
	entries, err := disk.ReadDir(w.disk, w.path(objectsName, folder))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	prefix := w.listing.Options.Prefix
	known, unrelated := w.unrelated.of(folder), map[string]string{}
	for _, entry := range entries {
		if err != nil || (found && justOne) {
			break
		}
		name := entry.Name()
		switch key, isKnown := known[name]; {
		case ctx.Err() != nil:
			err = ctx.Err()
		case entry.IsDir():
			found, err = w.walk(ctx, filepath.Join(folder, name), w.listing.Options.ByFolder)
		case isKnown && !strings.HasPrefix(key, prefix):
			unrelated[name] = key
		case strings.HasSuffix(name, objectSuffix):
			var h header
			if h, err = w.headerOf(filepath.Join(folder, name), entry); h.Key == "" {
				continue
			}
			w.listing.Add(h.Key, h.Size, h.Version)
			if found = true; isKnown || !strings.HasPrefix(h.Key, prefix) {
				unrelated[name] = h.Key
			}
		}
	}
	if err == nil && !justOne {
		w.unrelated.replace(folder, unrelated)
	}
	return found, err
}

// headerOf returns a file's header, or an empty one if the file has gone or its key is
// lost. A damaged file is still listed, so that only reading it fails.
func (w *walker) headerOf(path string, entry fs.DirEntry) (header, error) {
	if seen, ok := w.headers[path]; ok {
		now, err := entry.Info()
		if err == nil && os.SameFile(now, seen.file) && now.ModTime().Equal(seen.file.ModTime()) && now.Size() == seen.file.Size() {
			return seen.header, nil
		}
	}
	o, err := openObject(w.disk, w.path(objectsName, path))
	if damaged, ok := errors.AsType[*damagedError](err); ok {
		key, known := damaged.key, pathOf(damaged.key) == path
		if !known {
			if key, known = guessKey(path, w.listing.Options.Prefix); !known {
				w.nameless[path] = true
			}
		}
		return header{Key: key, Version: "damaged"}, nil
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return header{}, nil
	case err != nil:
		return header{}, err
	}
	w.headers[path] = seenHeader{o.header, o.info}
	return o.header, o.Close()
}

// keyCache remembers the keys of files that listings have opened in vain. Deep keys share
// one folder, and a file's name stands for one key for ever, so each is opened only once.
type keyCache struct {
	mu       sync.Mutex
	byFolder map[string]map[string]string // the inner maps, by file name, never change
}

func (c *keyCache) of(folder string) map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byFolder[folder]
}

func (c *keyCache) replace(folder string, keys map[string]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byFolder == nil {
		c.byFolder = map[string]map[string]string{}
	}
	if c.byFolder[folder] = keys; len(keys) == 0 {
		delete(c.byFolder, folder)
	}
}
