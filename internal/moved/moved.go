// Package moved lets this module search the namespaces for any folder of root records that an
// old client has carried off. Users have the search for the writer lease only.
package moved

import "context"

// Records are the moved records in one namespace, by key.
type Records struct {
	Namespace string
	Records   map[string][]byte
}

// Detail says whether the records' bytes are wanted.
type Detail bool

// The details.
const (
	KeysOnly  Detail = false
	WithBytes Detail = true
)

// Store stands for a control-plane store, whose package imports this one.
type Store interface {
	List(ctx context.Context, prefix string) ([]string, error)
}

// Find is controlplane.Store.FindMovedLeases for any folder. It finds nothing unless the store
// is, or embeds, a *controlplane.Store. Package controlplane sets it.
var Find func(ctx context.Context, store Store, folder string, detail Detail) ([]Records, error)
