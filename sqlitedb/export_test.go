package sqlitedb

import (
	"context"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/memfile"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

// OpenIn is Open with scratch space in memory, and with other limits.
func OpenIn(ctx context.Context, p controlplane.Provider, name string, o Options, space *memfile.Space, limits state.Limits) (*DB, error) {
	return open(ctx, p, name, o, func() (pages.Disk, error) { return space.New(), nil }, limits)
}
