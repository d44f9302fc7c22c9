package inprocess

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// Memory is a driver that keeps its objects in memory. It starts no goroutine.
type Memory struct {
	// VersionByContent gives equal bytes equal versions, as S3 does.
	VersionByContent bool
	// PageSize, if positive, is the most entries in a page of a listing.
	PageSize int

	mu      sync.RWMutex
	objects map[string]memoryObject
	uploads map[string]*memoryUpload
}

// Open returns a datastore over m, which must be new.
func (m *Memory) Open() *controlplane.Datastore {
	m.objects = map[string]memoryObject{}
	m.uploads = map[string]*memoryUpload{}
	d, err := controlplane.New(m, controlplane.Config{
		Type:         "memory",
		BucketURL:    "memory://" + strings.ToLower(rand.Text()[:12]),
		Capabilities: capability.Set{DatastoreWideLease: true},
	})
	if err != nil {
		panic(err) // the configuration above is valid
	}
	return d
}

// memoryObject never changes once it is stored.
type memoryObject struct {
	data     []byte
	version  driver.Version
	metadata map[string]string
	written  time.Time
}

func (m *Memory) find(key string) ([]byte, driver.Attrs, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	o, ok := m.objects[key]
	if !ok {
		return nil, driver.Attrs{}, driver.ErrNotFound
	}
	return o.data, driver.Attrs{Size: int64(len(o.data)), Version: o.version, Age: time.Since(o.written), Metadata: maps.Clone(o.metadata)}, nil
}

// Read implements [driver.Bucket].
func (m *Memory) Read(_ context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	data, attrs, err := m.find(key)
	if err != nil {
		return nil, attrs, err
	}
	return io.NopCloser(bytes.NewReader(data)), attrs, nil
}

// Stat implements [driver.Bucket].
func (m *Memory) Stat(_ context.Context, key string) (driver.Attrs, error) {
	_, attrs, err := m.find(key)
	return attrs, err
}

// Write implements [driver.Bucket].
func (m *Memory) Write(_ context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	data := make([]byte, body.Size())
	if _, err := io.ReadFull(body, data); err != nil {
		return driver.Attrs{}, err
	}
	object := m.newObject(data, o)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.store(key, object, o)
}

func (m *Memory) newObject(data []byte, o driver.WriteOptions) memoryObject {
	return memoryObject{data: data, version: m.versionOf(data), metadata: maps.Clone(o.Metadata)}
}

// store is called with the lock held.
func (m *Memory) store(key string, object memoryObject, o driver.WriteOptions) (driver.Attrs, error) {
	if err := Require(o.Condition, m.objects[key].version); err != nil {
		return driver.Attrs{}, err
	}
	object.written = time.Now()
	m.objects[key] = object
	return driver.Attrs{Size: int64(len(object.data)), Version: object.version}, nil
}

func (m *Memory) versionOf(data []byte) driver.Version {
	if !m.VersionByContent {
		return NewVersion()
	}
	sum := sha256.Sum256(data)
	return driver.Version(hex.EncodeToString(sum[:16]))
}

// Delete implements [driver.Bucket].
func (m *Memory) Delete(_ context.Context, key string, o driver.DeleteOptions) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	object, ok := m.objects[key]
	if !ok {
		return driver.ErrNotFound
	}
	if err := Require(o.Condition, object.version); err != nil {
		return err
	}
	delete(m.objects, key)
	return nil
}

// List implements [driver.Bucket]. A page's token is the first key that it lacks.
func (m *Memory) List(_ context.Context, o driver.ListOptions) (driver.Page, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var keys []string
	for key := range m.objects {
		if strings.HasPrefix(key, o.Prefix) && key >= o.Token {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	listing := Listing{Options: o}
	for _, key := range keys {
		if m.PageSize > 0 && len(listing.Page.Objects)+len(listing.Page.Folders) == m.PageSize {
			listing.Page.Next = key
			break
		}
		listing.Add(key, int64(len(m.objects[key].data)), m.objects[key].version)
	}
	return listing.Page, nil
}

// Close implements [driver.Bucket].
func (m *Memory) Close() error { return nil }
