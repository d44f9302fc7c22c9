// Command readme is the README's example.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	datastore, err := anystore.Open(ctx, "./demo-datastore", controlplane.Options{}) // or s3://acme/prod
	if err != nil {
		return err
	}
	defer datastore.Close()
	shop, err := sqlitedb.Open(ctx, datastore.Provider(), "shop", sqlitedb.Options{})
	if err != nil {
		return err
	}
	defer shop.Close()
	db := shop.SQL() // a *sql.DB
	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS orders(id INTEGER PRIMARY KEY, item)"); err != nil {
		return err
	}
	var id int
	if err := db.QueryRowContext(ctx, "INSERT INTO orders(item) VALUES ('tea') RETURNING id").Scan(&id); err != nil {
		return err
	}
	fmt.Println("order", id, "is in the bucket")
	return nil
}
