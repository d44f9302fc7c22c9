package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

var authorsMistakes = map[string]func(t *testing.T) conformance.Harness{
	"a listing treats _ and % in its prefix as wildcards": func(t *testing.T) conformance.Harness {
		return withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = likeLister{p.store} })
	},
	"an overwrite deletes and then inserts, so the record is briefly missing": func(t *testing.T) conformance.Harness {
		return withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = reinserter{p.store} })
	},
	"a handle remembers a miss, and does not see another handle's create": func(t *testing.T) conformance.Harness {
		return withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = &missCache{store: p.store} })
	},
	"a delete also removes the keys below key/": func(t *testing.T) conformance.Harness {
		return withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = treeDeleter{p.store} })
	},
	"a create reports true when the record already holds the same bytes": func(t *testing.T) conformance.Harness {
		return withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = sameBytesWinner{p.store} })
	},
	"a shorter overwrite keeps the old record's tail": func(t *testing.T) conformance.Harness {
		return withProvider(harness(t, rig.New(t, rig.Memory)), func(p *provider) { p.store = tailKeeper{p.store} })
	},
	"a push writes back the writer/ records that the last pull saw": func(t *testing.T) conformance.Harness {
		site := rig.New(t, rig.Memory)
		root := site.Open(t).Root()
		return withFixture(harness(t, site), func(f *conformance.SyncFixture, _ string) {
			mirror := &leaseMirror{root: root, inner: *f}
			f.Pull, f.Push = mirror.pull, mirror.push
		})
	},
	"a driver drops the condition on a delete": func(t *testing.T) conformance.Harness {
		return overDriver(t, func(b driver.Bucket) driver.Bucket { return blindDeleter{b} })
	},
	"a driver's swap creates a missing object": func(t *testing.T) conformance.Harness {
		return overDriver(t, func(b driver.Bucket) driver.Bucket { return upsertSwapper{b} })
	},
	"a driver's overwrite merges the old metadata into the new": func(t *testing.T) conformance.Harness {
		return overDriver(t, func(b driver.Bucket) driver.Bucket { return metadataMerger{b} })
	},
}

// likeLister passes its prefix to SQL's LIKE without escaping it.
type likeLister struct{ store }

func (s likeLister) List(ctx context.Context, prefix string) ([]string, error) {
	like, err := regexp.Compile("^" + strings.NewReplacer("_", ".", "%", ".*").Replace(regexp.QuoteMeta(prefix)))
	if err != nil {
		return nil, err
	}
	keys, err := s.store.List(ctx, "")
	return slices.DeleteFunc(keys, func(key string) bool { return !like.MatchString(key) }), err
}

// reinserter puts with a DELETE and an INSERT, outside a transaction.
type reinserter struct{ store }

func (s reinserter) Put(ctx context.Context, key string, data []byte) error {
	if err := s.Delete(ctx, key); err != nil {
		return err
	}
	time.Sleep(time.Millisecond)
	return s.store.Put(ctx, key, data)
}

// missCache remembers a 404 until this same handle writes the key.
type missCache struct {
	store
	missing sync.Map
}

func (s *missCache) Get(ctx context.Context, key string) ([]byte, error) {
	if _, known := s.missing.Load(key); known && ctx.Err() == nil {
		return nil, controlplane.ErrNotFound
	}
	data, err := s.store.Get(ctx, key)
	if errors.Is(err, controlplane.ErrNotFound) {
		s.missing.Store(key, true)
	}
	return data, err
}

func (s *missCache) Put(ctx context.Context, key string, data []byte) error {
	defer s.missing.Delete(key)
	return s.store.Put(ctx, key, data)
}

func (s *missCache) PutIfAbsent(ctx context.Context, key string, data []byte) (bool, error) {
	defer s.missing.Delete(key)
	return s.store.PutIfAbsent(ctx, key, data)
}

// treeDeleter deletes as os.RemoveAll does.
type treeDeleter struct{ store }

func (s treeDeleter) Delete(ctx context.Context, key string) error {
	below, err := s.List(ctx, key+"/")
	for _, doomed := range append(below, key) {
		err = errors.Join(err, s.store.Delete(ctx, doomed))
	}
	return err
}

// sameBytesWinner decides who created a record by reading it back.
type sameBytesWinner struct{ store }

func (s sameBytesWinner) PutIfAbsent(ctx context.Context, key string, data []byte) (bool, error) {
	created, err := s.store.PutIfAbsent(ctx, key, data)
	if created || err != nil {
		return created, err
	}
	there, err := s.Get(ctx, key)
	return err == nil && bytes.Equal(there, data), nil
}

// tailKeeper writes as a file that was opened without O_TRUNC does.
type tailKeeper struct{ store }

func (s tailKeeper) Put(ctx context.Context, key string, data []byte) error {
	if old, err := s.Get(ctx, key); err == nil && len(old) > len(data) {
		data = slices.Concat(data, old[len(data):])
	}
	return s.store.Put(ctx, key, data)
}

// leaseMirror is a sync service that caches the root's lease records as if they were files.
type leaseMirror struct {
	root   store
	inner  conformance.SyncFixture
	mu     sync.Mutex
	pulled map[string][]byte
}

func (m *leaseMirror) pull(ctx context.Context) error {
	keys, err := m.root.List(ctx, "writer/")
	if err != nil {
		return err
	}
	pulled := map[string][]byte{}
	for _, key := range keys {
		if data, err := m.root.Get(ctx, key); err == nil {
			pulled[key] = data
		}
	}
	m.mu.Lock()
	m.pulled = pulled
	m.mu.Unlock()
	return m.inner.Pull(ctx)
}

func (m *leaseMirror) push(ctx context.Context) error {
	m.mu.Lock()
	pulled := m.pulled
	m.mu.Unlock()
	for key, data := range pulled {
		if err := m.root.Put(ctx, key, data); err != nil {
			return err
		}
	}
	return m.inner.Push(ctx)
}

// blindDeleter never sends a delete's condition.
type blindDeleter struct{ driver.Bucket }

func (b blindDeleter) Delete(ctx context.Context, key string, _ driver.DeleteOptions) error {
	return b.Bucket.Delete(ctx, key, driver.DeleteOptions{})
}

// upsertSwapper swaps with INSERT ... ON CONFLICT DO UPDATE ... WHERE version = ?.
type upsertSwapper struct{ driver.Bucket }

func (b upsertSwapper) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	attrs, err := b.Bucket.Write(ctx, key, body, o)
	if o.Condition.Kind == driver.IfVersion && errors.Is(err, driver.ErrConflict) {
		o.Condition = driver.Condition{Kind: driver.IfAbsent}
		return b.Bucket.Write(ctx, key, io.NewSectionReader(body, 0, body.Size()), o)
	}
	return attrs, err
}

// metadataMerger writes with Redis's HSET, which leaves the other fields as they were.
type metadataMerger struct{ driver.Bucket }

func (b metadataMerger) Write(ctx context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	if old, err := b.Stat(ctx, key); err == nil {
		merged := map[string]string{}
		maps.Copy(merged, old.Metadata)
		maps.Copy(merged, o.Metadata)
		o.Metadata = merged
	}
	return b.Bucket.Write(ctx, key, body, o)
}

// A model wrote the mistakes above without seeing the suite's cases.
func TestAMistakeThatAnAuthorCouldMakeFails(t *testing.T) {
	rig.Slow(t)
	for name, mistaken := range authorsMistakes {
		inFakeTime(t, name, func(t *testing.T) {
			h := mistaken(t)
			h.EnforcesEveryCondition = true // as the bucket in memory does
			require.ErrorContains(t, conformance.Check(t.Context(), h).Err(), ". Fix: ")
		})
	}
}
