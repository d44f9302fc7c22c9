package dbstory

import (
	"testing"
	"testing/fstest"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/localstore"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

var migrations = fstest.MapFS{
	"00001_orders.sql": {Data: []byte(`-- +goose Up
CREATE TABLE orders(id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL, at TIMESTAMP DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE audit(item);
-- +goose StatementBegin
CREATE TRIGGER audited AFTER INSERT ON orders BEGIN
  INSERT INTO audit VALUES (new.item);
END;
-- +goose StatementEnd
INSERT INTO orders(item) VALUES ('tea; green');
-- +goose Down
DROP TABLE orders;
DROP TABLE audit;
`)},
	"00002_price.sql": {Data: []byte(`-- +goose Up
ALTER TABLE orders ADD COLUMN price INTEGER NOT NULL DEFAULT 3;
-- +goose Down
ALTER TABLE orders DROP COLUMN price;
`)},
	"00003_rebuild.sql": {Data: []byte(`-- +goose NO TRANSACTION
-- +goose Up
PRAGMA foreign_keys=OFF;
BEGIN;
CREATE TABLE prices AS SELECT item, price FROM orders;
COMMIT;
PRAGMA foreign_keys=ON;
PRAGMA journal_mode=WAL;
VACUUM;
-- +goose Down
DROP TABLE prices;
`)},
}

func TestGoosesMigrationsRunUnchanged(t *testing.T) {
	ctx, datastore := t.Context(), localstore.OpenMemory()
	open := func() (*sqlitedb.DB, *goose.Provider) {
		shop, err := sqlitedb.Open(ctx, datastore.Provider(), "shop", sqlitedb.Options{})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, shop.Close()) })
		migrator, err := goose.NewProvider(goose.DialectSQLite3, shop.SQL(), migrations)
		require.NoError(t, err)
		return shop, migrator
	}
	_, first := open()
	applied, err := first.Up(ctx)
	require.NoError(t, err)
	require.Len(t, applied, 3)

	// Every host may run them as it starts, since one that finds nothing to do writes nothing.
	follower, second := open()
	applied, err = second.Up(ctx)
	require.NoError(t, err)
	require.Empty(t, applied)
	var price int
	require.NoError(t, follower.SQL().QueryRowContext(ctx, "SELECT price FROM prices JOIN audit USING (item)").Scan(&price))
	require.Equal(t, 3, price)

	_, err = first.DownTo(ctx, 0)
	require.NoError(t, err)
	require.ErrorContains(t, follower.SQL().QueryRowContext(ctx, "SELECT count(*) FROM orders").Scan(&price), "no such table")
}
