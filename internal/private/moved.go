package private

import "context"

// MovedRecords are root records that an old client has carried off into one namespace, by key.
type MovedRecords struct {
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

// MovedFinder searches a datastore's namespaces for a folder of root records.
type MovedFinder interface {
	FindMoved(ctx context.Context, folder string, detail Detail) ([]MovedRecords, error)
}

// InStore is what controlplane.Store embeds.
type InStore struct{ finder MovedFinder }

// NewInStore returns the field for a store that searches with that finder.
func NewInStore(finder MovedFinder) InStore { return InStore{finder} }

func (s InStore) movedFinder() MovedFinder { return s.finder }

// Store stands for a control-plane store, whose package imports this one.
type Store interface {
	List(ctx context.Context, prefix string) ([]string, error)
}

// FindMoved is controlplane.Store.FindMovedLeases for any folder. It finds nothing unless the store
// is, or embeds, a *controlplane.Store.
func FindMoved(ctx context.Context, store Store, folder string, detail Detail) ([]MovedRecords, error) {
	if ours, ok := store.(interface{ movedFinder() MovedFinder }); ok {
		return ours.movedFinder().FindMoved(ctx, folder, detail)
	}
	return nil, nil
}
