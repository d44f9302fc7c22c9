package inprocess

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// ReadRange implements [driver.RangeReader].
func (m *Memory) ReadRange(_ context.Context, key string, offset, length int64) (io.ReadCloser, driver.Attrs, error) {
	data, attrs, err := m.find(key)
	if err != nil {
		return nil, attrs, err
	}
	if offset >= attrs.Size {
		return nil, driver.Attrs{}, driver.ErrConflict
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), attrs, nil
}

// PartUnit implements [driver.PartWriter].
func (m *Memory) PartUnit() int64 { return 1 }

// BeginUpload implements [driver.PartWriter]. As on S3, parts come in any order, and stay until
// their upload is completed or aborted.
func (m *Memory) BeginUpload(_ context.Context, key string, o driver.UploadOptions) (driver.Upload, error) {
	u := &memoryUpload{bucket: m, id: rand.Text(), key: key, options: o.WriteOptions, parts: make([][]byte, (o.Size+o.PartSize-1)/o.PartSize)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.uploads[u.id] = u
	return u, nil
}

// AbortUpload implements [driver.PartWriter].
func (m *Memory) AbortUpload(_ context.Context, key, id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if u := m.uploads[id]; u == nil || u.key != key {
		return errNoUpload
	}
	delete(m.uploads, id)
	return nil
}

// UnfinishedParts returns how many parts a service would be billing for.
func (m *Memory) UnfinishedParts() (count int) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, u := range m.uploads {
		for _, part := range u.parts {
			if part != nil {
				count++
			}
		}
	}
	return count
}

var errNoUpload = &driver.Error{Outcome: driver.Refused, Sentinel: driver.ErrNotFound, Message: "there is no such upload"}

type memoryUpload struct {
	bucket  *Memory
	id, key string
	options driver.WriteOptions
	parts   [][]byte // the bucket's lock guards this
}

func (u *memoryUpload) ID() string    { return u.id }
func (u *memoryUpload) InOrder() bool { return false }

func (u *memoryUpload) WritePart(_ context.Context, index int, body *io.SectionReader) error {
	data := make([]byte, body.Size())
	if _, err := io.ReadFull(body, data); err != nil {
		return err
	}
	u.bucket.mu.Lock()
	defer u.bucket.mu.Unlock()
	if u.bucket.uploads[u.id] == nil {
		return errNoUpload
	}
	u.parts[index] = data
	return nil
}

func (u *memoryUpload) Complete(context.Context, *io.SectionReader) (driver.Attrs, error) {
	m := u.bucket
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.uploads[u.id] == nil {
		return driver.Attrs{}, errNoUpload
	}
	attrs, err := m.store(u.key, m.newObject(slices.Concat(u.parts...), u.options), u.options)
	if err == nil {
		delete(m.uploads, u.id)
	}
	return attrs, err
}
