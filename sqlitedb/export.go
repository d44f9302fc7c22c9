package sqlitedb

import (
	"context"
	"fmt"
	"io"

	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

// Export writes the database as an ordinary SQLite file, with every commit that had returned
// before the call. It works on any host, and holds no writer up. A database that has never been
// written is a file of no bytes.
func (d *DB) Export(ctx context.Context, w io.Writer) error {
	var committed state.State
	err := d.node.Read(ctx, func() error {
		committed = d.machine.Committed()
		return nil
	})
	defer committed.Release()

	const chunk = 1 << 20
	buffer := make([]byte, chunk)
	for offset := int64(0); err == nil && offset < committed.File.Size(); offset += chunk {
		if err = pace.Ended(ctx); err == nil {
			_, err = io.CopyBuffer(w, io.NewSectionReader(committed.File, offset, chunk), buffer)
		}
	}
	if err != nil {
		return fmt.Errorf("export the database %q: %w", d.name, err)
	}
	return nil
}
