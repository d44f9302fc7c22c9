package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
)

// Version identifies the content of a record or object at one time. It is
// opaque. On S3, equal bytes have equal versions, so put a counter in a record
// whose every change must be noticed.
type Version = driver.Version

// Record is a record as it was read.
type Record struct {
	// Data is the record's bytes.
	Data []byte
	// Version is for [Store.PutIfVersion] and [Store.DeleteIfVersion].
	Version Version
	// Age is a lower bound on the time since the write, by the bucket's own
	// clock (a directory's is its host's). It is zero if the bucket does not tell.
	Age time.Duration
}

// Store holds the control records of the root or of one namespace. It is a
// [WritableControlPlaneStore], and is safe for concurrent use.
//
// Failures are of type [*Error]. A record over 8 MiB, read or written, gives
// [ErrTooLarge]. Any write or delete can give [ErrOutcomeUnknown]. A namespace's
// store refuses to write a key for which [IsDatastoreWide] holds, with
// [ErrInvalidKey]; it can still read and delete one.
type Store struct {
	client    *client
	namespace string // empty at the root
	base      string
	inStore
}

var _ WritableControlPlaneStore = (*Store)(nil)

func newStore(c *client, namespace string) *Store {
	return &Store{client: c, namespace: namespace, base: c.prefix + layout.Base(namespace) + layout.Control + "/", inStore: private.NewInStore(movedFinder{c})}
}

// Location identifies the store, such as "s3://acme/prod/_control". It leaves out
// the endpoint, and holds no secret.
func (s *Store) Location() string { return s.client.url + strings.TrimSuffix(s.base, "/") }

// Get returns a record's bytes, or [ErrNotFound].
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	record, err := s.Read(ctx, key)
	return record.Data, err
}

// Read returns a record with its version and age, or [ErrNotFound].
func (s *Store) Read(ctx context.Context, key string) (record Record, err error) {
	err = s.client.call(ctx, "get", s.base+key, layout.CheckKey(key, len(s.base)), func(ctx context.Context) (err error) {
		record, err = s.client.readRecord(ctx, s.base+key)
		return err
	})
	return record, err
}

// Put stores a record, replacing any that is there.
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	_, err := s.write(ctx, "put", key, data, write{once: failure.ForbidsRetries(ctx)})
	return err
}

// PutOnce is [Store.Put] in a single attempt, so that the bytes apply once at most.
func (s *Store) PutOnce(ctx context.Context, key string, data []byte) error {
	_, err := s.write(ctx, "put", key, data, write{once: true})
	return err
}

// PutIfAbsent stores a record only if key holds none. True means that this call
// stored it, and false that the key holds someone else's record. If a lost reply
// leaves that open, the error matches [ErrOutcomeUnknown].
//
// After a lost reply, false can also mean that this call stored its record and someone has
// replaced it since. If that matters, use [Store.Create], whose error then also matches
// [ErrOutcomeUnknown].
func (s *Store) PutIfAbsent(ctx context.Context, key string, data []byte) (created bool, err error) {
	_, err = s.Create(ctx, key, data)
	if errors.Is(err, ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// Create is [Store.PutIfAbsent] that returns the new version, or [ErrConflict] if
// the key holds someone else's record. If a reply was lost first, that record may have
// replaced this call's own, and the error matches [ErrOutcomeUnknown] as well: test for
// that first where applying a change twice would be wrong.
func (s *Store) Create(ctx context.Context, key string, data []byte) (Version, error) {
	return s.write(ctx, "create", key, data, write{condition: ifAbsent, once: failure.ForbidsRetries(ctx), isProbe: failure.IsProbing(ctx)})
}

// PutIfVersion replaces a record only if it is at version v, and returns the new
// version. If it has changed or is missing, the error matches [ErrConflict]. An
// empty v is an error.
func (s *Store) PutIfVersion(ctx context.Context, key string, data []byte, v Version) (Version, error) {
	return s.write(ctx, "swap", key, data, write{condition: ifVersion(v)})
}

// Delete removes a record. Deleting a missing one succeeds.
func (s *Store) Delete(ctx context.Context, key string) error {
	return s.remove(ctx, key, driver.Condition{})
}

// DeleteIfVersion removes a record only if it is at version v. If it has changed,
// the error matches [ErrConflict]; if it is missing, the call succeeds. An empty v
// is an error.
//
// Some services ignore the condition on a delete, so the version is compared
// first as well. On those, a write that lands between the two requests is deleted.
func (s *Store) DeleteIfVersion(ctx context.Context, key string, v Version) error {
	return s.remove(ctx, key, ifVersion(v))
}

// List returns the whole keys that start with the plain string prefix, sorted
// and once each. It returns all of them, or an error. Folder placeholders are
// left out. A key that another tool wrote is listed even if it breaks the rules.
func (s *Store) List(ctx context.Context, prefix string) (keys []string, err error) {
	records, err := s.list(ctx, prefix)
	if err != nil {
		return nil, err
	}
	keys = make([]string, len(records))
	for i, record := range records {
		keys[i] = record.Key
	}
	return keys, nil
}

func (s *Store) list(ctx context.Context, prefix string) (records []driver.Attrs, err error) {
	err = s.client.call(ctx, "list", s.base+prefix, layout.CheckListPrefix(prefix, len(s.base)), func(ctx context.Context) error {
		page, err := s.client.list(ctx, s.base, prefix, false)
		records = page.Objects
		return err
	})
	return records, err
}

func (s *Store) write(ctx context.Context, op, key string, data []byte, w write) (v Version, err error) {
	w.key = s.base + key
	w.body = io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	err = s.client.call(ctx, op, w.key, s.checkWrite(key, data), func(ctx context.Context) (err error) {
		v, err = s.client.write(ctx, w)
		return err
	})
	return v, err
}

func (s *Store) checkWrite(key string, data []byte) error {
	switch {
	case s.namespace != "" && IsDatastoreWide(key):
		return fmt.Errorf("%w: it is datastore-wide, so it belongs at the root and in no namespace", ErrInvalidKey)
	case len(data) > layout.MaxRecord:
		return errRecordTooLarge
	}
	return layout.CheckKey(key, len(s.base))
}

func (s *Store) remove(ctx context.Context, key string, condition driver.Condition) error {
	return s.client.call(ctx, "delete", s.base+key, layout.CheckKey(key, len(s.base)), func(ctx context.Context) error {
		return s.client.remove(ctx, s.base+key, condition)
	})
}
