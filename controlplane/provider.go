package controlplane

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// WritableControlPlaneStore holds small records. It is safe for concurrent use
// and strongly consistent: every handle sees a write as soon as it has returned.
// A call whose context has ended returns an error.
//
// This interface never grows.
type WritableControlPlaneStore interface {
	// Get returns a record, which may be empty. The error matches [ErrNotFound]
	// if the record is missing, and in no other case.
	Get(ctx context.Context, key string) ([]byte, error)

	// Put stores a record, replacing any that is there.
	Put(ctx context.Context, key string, data []byte) error

	// PutIfAbsent stores a record only if key holds none, and reports whether it
	// did. Of any number of concurrent calls for an absent key, one reports true.
	PutIfAbsent(ctx context.Context, key string, data []byte) (created bool, err error)

	// Delete removes a record. Deleting a missing one succeeds.
	Delete(ctx context.Context, key string) error

	// List returns the whole keys that start with the plain string prefix,
	// sorted and once each. It returns all of them, or an error.
	List(ctx context.Context, prefix string) ([]string, error)
}

// Provider is one kind of datastore together with its declaration.
//
// This interface never grows.
type Provider interface {
	// Type names the kind of datastore in messages: "s3", "gcs" and so on.
	Type() string

	// Capabilities returns what the provider declares.
	Capabilities() capability.Set

	// DatastoreControlPlaneStore returns the store at the datastore's root,
	// outside every namespace, or nil if the provider has none.
	DatastoreControlPlaneStore() WritableControlPlaneStore
}

// WriterLeaseStore returns the store that may hold p's writer lease. It makes no
// request.
//
// It goes by p's declaration, because a store with the right methods can still
// belong to a sync service that moves the lease. Without DatastoreWideLease the
// error is a [*capability.MissingError]. A provider that declares it and has no
// store gives an error that matches [ErrUnsupported].
func WriterLeaseStore(p Provider) (WritableControlPlaneStore, error) {
	if isNil(reflect.ValueOf(p)) {
		return nil, errors.New("no writer lease: the provider is nil")
	}
	if err := p.Capabilities().Require(capability.Set{DatastoreWideLease: true}, p.Type()); err != nil {
		return nil, err
	}
	store := p.DatastoreControlPlaneStore()
	if isNil(reflect.ValueOf(store)) {
		return nil, fmt.Errorf("%w: datastore type %q declares datastoreWideLease but has no control-plane store; report this to the provider's author",
			ErrUnsupported, p.Type())
	}
	return store, nil
}

// isNil also sees a nil pointer inside an interface.
func isNil(v reflect.Value) bool { return !v.IsValid() || (v.Kind() == reflect.Pointer && v.IsNil()) }

// IsDatastoreWide reports whether a root record belongs to the whole datastore,
// so that no namespace may adopt it: anything under "writer/" or "lineage/", and
// "datastore-format". The set is frozen, since old binaries would move a new one.
func IsDatastoreWide(key string) bool {
	return strings.HasPrefix(key, layout.Writer) || strings.HasPrefix(key, layout.Lineage) || key == layout.Marker
}

// provider is a type of its own so that embedding a Datastore or a Store never
// inherits a declaration.
type provider struct {
	kind     string
	declared capability.Set
	root     *Store
}

func (p provider) Type() string                                          { return p.kind }
func (p provider) Capabilities() capability.Set                          { return p.declared }
func (p provider) DatastoreControlPlaneStore() WritableControlPlaneStore { return p.root }
