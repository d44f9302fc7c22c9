package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

func (a *app) db() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "db",
		Short: "Query or change a SQLite database in the bucket",
		Long: `A database is at the datastore's root, whatever --namespace says, and uses the lease
and the log of its name. Each command first downloads all of it, into the system's
temporary folder.`,
		Example: `  bucketplane db exec shop "CREATE TABLE orders(item); INSERT INTO orders VALUES ('tea')"
  bucketplane db query shop "SELECT * FROM orders"`,
	}
	cmd.SetFlagErrorFunc(explainLeadingComment)
	cmd.AddCommand(a.dbExec(), a.dbQuery(), a.dbImport(), a.dbExport())
	return cmd
}

// openDatabase returns once this process has a copy.
func (a *app) openDatabase(ctx context.Context, name string, readOnly bool) (*sqlitedb.DB, error) {
	if err := layout.CheckName("database's name", name); err != nil {
		return nil, mistake(err)
	}
	// A node waits out a bucket that never answers, which here is more likely a wrong address.
	l, err := a.openLog(name)
	if err != nil {
		return nil, err
	}
	status, err := l.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	if readOnly && status.Last == 0 {
		return nil, exit{status: exitNotFound, cause: fmt.Errorf("nothing has been written to the database %q: check its name", name)}
	}
	options := replica.Options{ReadOnly: readOnly, Logger: a.logger()}
	return sqlitedb.Open(ctx, a.datastore.Provider(), name, sqlitedb.Options{Options: options})
}

// readDatabase does work beside whoever leads, and writes nothing to the bucket.
func (a *app) readDatabase(ctx context.Context, name string, work func(*sqlitedb.DB) error) error {
	db, err := a.openDatabase(ctx, name, true)
	if err != nil {
		return err
	}
	defer db.Close()
	return work(db)
}
