package controlplane

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
)

// MovedLease is what an old client's migration carried from the root's
// "writer/" into one namespace.
type MovedLease struct {
	// Namespace is where the records are now.
	Namespace string
	// Records holds their bytes by key, such as "writer/fence-000000000007". One
	// that is too large to read is empty.
	Records map[string][]byte
}

// FindMovedLeases looks under "writer/" in each namespace of the datastore that
// has a legacy index, and returns those that hold records, sorted by name.
//
// If the error matches [ErrAccessDenied], some namespaces could not be searched,
// and the result has what the others hold.
func (s *Store) FindMovedLeases(ctx context.Context) ([]MovedLease, error) {
	found, err := movedFinder{s.client}.FindMoved(ctx, layout.Writer, private.WithBytes)
	if found == nil {
		return nil, err
	}
	leases := make([]MovedLease, len(found))
	for i, records := range found {
		leases[i] = MovedLease(records)
	}
	return leases, err
}

// movedFinder searches the namespaces of a client's datastore.
type movedFinder struct{ client *client }

// FindMoved implements [private.MovedFinder].
func (s movedFinder) FindMoved(ctx context.Context, folder string, detail private.Detail) ([]private.MovedRecords, error) {
	_, folders, err := (&Objects{s.client}).ListFolder(ctx, "")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, top := range folders {
		if name := strings.TrimSuffix(top, "/"); layout.IsNamespace(name) {
			names = append(names, name)
		}
	}
	if len(names) > searchesAtOnce {
		names = s.client.holding(ctx, names, folder)
	}
	found := make([]private.MovedRecords, len(names))
	denied := make([]error, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(searchesAtOnce)
	for i, name := range names {
		group.Go(func() error {
			records, err := newStore(s.client, name).movedRecords(ctx, folder, detail)
			found[i] = private.MovedRecords{Namespace: name, Records: records}
			if errors.Is(err, ErrAccessDenied) {
				denied[i] = err
				err = nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found, func(m private.MovedRecords) bool { return len(m.Records) == 0 }), errors.Join(denied...)
}

// searchesAtOnce is how many namespaces are searched side by side.
const searchesAtOnce = 128

// holding narrows many namespaces down to those that hold a folder of records, through one
// listing of the whole datastore. That pays only if namespaces are small. Once the pages get
// through fewer of them than searching each would, or if one fails, it returns them all.
func (c *client) holding(ctx context.Context, names []string, folder string) []string {
	holdsRecords, pages := map[string]bool{}, 0
	for page, err := range c.pages(ctx, driver.ListOptions{Prefix: c.prefix}) {
		for _, object := range page.Objects {
			name, key, _ := strings.Cut(strings.TrimPrefix(object.Key, c.prefix), "/")
			holdsRecords[name] = holdsRecords[name] || strings.HasPrefix(key, layout.Control+"/"+folder)
		}
		if pages++; err != nil || (page.Next != "" && len(holdsRecords) < pages*searchesAtOnce) {
			return names
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !holdsRecords[name] })
}

func (s *Store) movedRecords(ctx context.Context, folder string, detail private.Detail) (map[string][]byte, error) {
	// FindMovedLeases promises to look only beside a legacy index. That can be deleted after a
	// move, so every other folder is looked for in every namespace.
	if folder == layout.Writer {
		_, err := (&Objects{s.client}).Stat(ctx, layout.Base(s.namespace)+layout.LegacyIndex)
		if errors.Is(err, ErrNotFound) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
	}
	keys, err := s.List(ctx, folder)
	if err != nil {
		return nil, err
	}
	records := map[string][]byte{}
	var denied error
	for _, key := range keys {
		if detail == private.KeysOnly {
			records[key] = nil
			continue
		}
		data, err := s.Get(ctx, key)
		switch {
		case errors.Is(err, ErrNotFound) || errors.Is(err, ErrInvalidKey):
			continue
		case errors.Is(err, ErrAccessDenied):
			denied = err // the key alone still tells the fence
		case err != nil && !errors.Is(err, ErrTooLarge):
			return nil, err
		}
		records[key] = data
	}
	return records, denied
}
