package sqlitedb_test

import (
	"context"
	"fmt"
	"log"

	"github.com/bucketplane/bucketplane/localstore"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

func Example() {
	ctx, datastore := context.Background(), localstore.OpenMemory()
	shop, err := sqlitedb.Open(ctx, datastore.Provider(), "shop", sqlitedb.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer shop.Close()
	db := shop.SQL() // a *sql.DB
	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS orders(id INTEGER PRIMARY KEY, item)"); err != nil {
		log.Fatal(err)
	}
	var id int
	err = db.QueryRowContext(ctx, "INSERT INTO orders(item) VALUES (?) RETURNING id", "tea").Scan(&id)
	fmt.Println(id, err) // the order is in the bucket by now
	// Output: 1 <nil>
}
