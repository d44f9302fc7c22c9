package localstore

import (
	"bytes"
	"context"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// memory is the driver behind OpenMemory.
type memory struct {
	mu      sync.RWMutex
	objects map[string]memoryObject
}

// memoryObject never changes once it is stored.
type memoryObject struct {
	data     []byte
	version  driver.Version
	metadata map[string]string
	written  time.Time
}

func (m *memory) find(key string) ([]byte, driver.Attrs, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	o, ok := m.objects[key]
	if !ok {
		return nil, driver.Attrs{}, driver.ErrNotFound
	}
	return o.data, driver.Attrs{Size: int64(len(o.data)), Version: o.version, Age: time.Since(o.written), Metadata: maps.Clone(o.metadata)}, nil
}

func (m *memory) Read(_ context.Context, key string) (io.ReadCloser, driver.Attrs, error) {
	data, attrs, err := m.find(key)
	if err != nil {
		return nil, attrs, err
	}
	return io.NopCloser(bytes.NewReader(data)), attrs, nil
}

func (m *memory) Stat(_ context.Context, key string) (driver.Attrs, error) {
	_, attrs, err := m.find(key)
	return attrs, err
}

func (m *memory) Write(_ context.Context, key string, body *io.SectionReader, o driver.WriteOptions) (driver.Attrs, error) {
	object := memoryObject{data: make([]byte, body.Size()), version: newVersion(), metadata: maps.Clone(o.Metadata)}
	if _, err := io.ReadFull(body, object.data); err != nil {
		return driver.Attrs{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := test(o.Condition, m.objects[key].version); err != nil {
		return driver.Attrs{}, err
	}
	object.written = time.Now()
	m.objects[key] = object
	return driver.Attrs{Size: body.Size(), Version: object.version}, nil
}

func (m *memory) Delete(_ context.Context, key string, o driver.DeleteOptions) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	object, ok := m.objects[key]
	if !ok {
		return driver.ErrNotFound
	}
	if err := test(o.Condition, object.version); err != nil {
		return err
	}
	delete(m.objects, key)
	return nil
}

func (m *memory) List(_ context.Context, o driver.ListOptions) (driver.Page, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	listing := snapshot{options: o}
	for key, object := range m.objects {
		listing.add(key, int64(len(object.data)), object.version)
	}
	return listing.page, nil
}

func (m *memory) Close() error { return nil }
