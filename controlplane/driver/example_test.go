package driver_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"strings"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// table is a tiny back end: a map behind a lock.
type table struct {
	mu   sync.Mutex
	rows map[string]row
}

type row struct {
	data  []byte
	attrs driver.Attrs
}

func (r row) meets(c driver.Condition) error {
	switch {
	case c.Kind != driver.Always && c.Kind != driver.IfAbsent && c.Kind != driver.IfVersion:
		return driver.ErrUnsupported
	case c.Kind == driver.IfAbsent && r.attrs.Version != "", c.Kind == driver.IfVersion && r.attrs.Version != c.Version:
		return driver.ErrConflict
	}
	return nil
}

func (t *table) Read(_ context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, ok := t.rows[key]
	if !ok {
		return nil, driver.Attrs{}, driver.ErrNotFound
	}
	return io.NopCloser(bytes.NewReader(r.data)), r.attrs, nil
}

func (t *table) Stat(ctx context.Context, key string) (driver.Attrs, error) {
	_, attrs, err := t.Read(ctx, key)
	return attrs, err
}

func (t *table) Write(_ context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return driver.Attrs{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.rows[key].meets(o.Condition); err != nil {
		return driver.Attrs{}, err
	}
	t.rows[key] = row{data, driver.Attrs{Key: key, Size: body.Size(), Version: driver.Version(rand.Text()), Metadata: o.Metadata}}
	return t.rows[key].attrs, nil
}

func (t *table) Delete(_ context.Context, key string, o driver.DeleteOptions) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, ok := t.rows[key]
	if !ok {
		return driver.ErrNotFound
	}
	if err := r.meets(o.Condition); err != nil {
		return err
	}
	delete(t.rows, key)
	return nil
}

func (t *table) List(_ context.Context, o driver.ListOptions) (page driver.Page, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, r := range t.rows {
		rest, ok := strings.CutPrefix(key, o.Prefix)
		if folder, _, nested := strings.Cut(rest, "/"); ok && nested && o.ByFolder {
			page.Folders = append(page.Folders, o.Prefix+folder+"/")
		} else if ok {
			page.Objects = append(page.Objects, r.attrs)
		}
	}
	return page, nil
}

func (t *table) Close() error { return nil }

// A driver gets key rules, retries, limits and tracing from package controlplane.
// Once it passes package conformance, it sets Capabilities too.
func Example() {
	d, err := controlplane.New(&table{rows: map[string]row{}}, controlplane.Config{Type: "table", BucketURL: "table://demo", Prefix: "prod"})
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	ctx := context.Background()
	fmt.Println(d.Root().PutIfAbsent(ctx, "jobs/nightly", []byte("alice")))
	fmt.Println(d.Root().PutIfAbsent(ctx, "jobs/nightly", []byte("bob")))
	fmt.Println(d.Root().List(ctx, "jobs/"))
	fmt.Println(d.Root().Put(ctx, "../escape", nil))
	// Output:
	// true <nil>
	// false <nil>
	// [jobs/nightly] <nil>
	// put table://demo/prod/_control/../escape: invalid key: it has a ".." segment
}
