package sqlitedb

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/connection"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/source"
)

// Import makes an ordinary SQLite file the database, all or nothing, with what its -wal file
// holds. The file is not changed, and may be in use. It must pass SQLite's integrity_check, be
// in UTF-8, and have no virtual tables but of FTS5 and R*Tree. It may be of just under 64 GiB.
//
// It is a write, so this host must lead. A database that has a table, or anything else in its
// schema, gives [controlplane.ErrConflict].
func (d *DB) Import(ctx context.Context, path string) error {
	if err := d.importFile(ctx, path); err != nil {
		return fmt.Errorf("import %q into the database %q: %w", path, d.name, err)
	}
	return nil
}

func (d *DB) importFile(ctx context.Context, path string) error {
	conn, err := d.latest.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// The transaction keeps this host's other writers out. It must not end by itself with ctx.
	if _, err := conn.ExecContext(ctx, "BEGIN IMMEDIATE"); err != nil {
		return err
	}
	defer func() { _, _ = conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK") }() // it has written nothing

	schemaVersion, err := requireEmpty(ctx, conn)
	if err != nil {
		return err
	}
	// Connections would keep the empty schema if the file's counter happened to be the same.
	file, err := source.Copy(ctx, path, d.dir, schemaVersion+1)
	if err != nil {
		return err
	}
	defer file.Close()
	return conn.Raw(func(raw any) error { // any: as database/sql demands
		return raw.(*connection.Conn).Transaction().Replace(ctx, io.NewSectionReader(file, 0, file.Size))
	})
}

// requireEmpty returns the counter of changes to the schema.
func requireEmpty(ctx context.Context, conn *sql.Conn) (schemaVersion uint32, err error) {
	var name sql.NullString
	const query = `SELECT schema_version, (SELECT min(tbl_name) FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*') FROM pragma_schema_version`
	if err := conn.QueryRowContext(ctx, query).Scan(&schemaVersion, &name); err != nil || !name.Valid {
		return schemaVersion, err
	}
	_, unconfirmed := conn.ExecContext(ctx, "COMMIT")
	return 0, cmp.Or(unconfirmed, fmt.Errorf("%w: the database is not empty, since it has %q: import into a new one", controlplane.ErrConflict, name.String))
}
