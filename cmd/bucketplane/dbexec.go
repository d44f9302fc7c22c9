package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/internal/rawsql"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

type dbExecResult struct {
	Changes int64 `json:"changes"`
}

func (a *app) dbExec() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec NAME [SQL]",
		Short: "Run SQL as one transaction",
		Long: `Take the database's lease, run SQL, or else stdin, as one transaction, and release the
lease. A new name makes a new database. The script's own BEGIN and COMMIT are passed
over, so it may be a dump. Foreign keys are enforced, unless it begins with
PRAGMA foreign_keys=OFF, as a dump should. It prints no rows: use db query for those.

A service that has the database open holds its lease, and the exit status is then 4.`,
		Example: `  bucketplane db exec shop "UPDATE orders SET item = 'coffee'"
  bucketplane db exec shop < migration.sql`,
		Args: arguments(1, 2),
	}
	wait := addWaitFlag(cmd)
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		script, err := scriptOf(ctx, args[1:])
		if err != nil {
			return err
		}
		var result dbExecResult
		err = a.writeDatabase(ctx, args[0], *wait, func(db *sqlitedb.DB) error {
			conn, err := db.SQL().Conn(ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			return useRaw(conn, func(raw rawsql.Conn) (err error) {
				result.Changes, err = raw.ExecAsOneTransaction(ctx, script)
				return err
			})
		})
		if err != nil {
			return err
		}
		confirm("Committed; " + count(int(result.Changes), "row") + " changed.")
		return afterTheWork(a.print(result))
	})
	return cmd
}

// scriptOf returns the argument, or stdin if there is none or it is a dash.
func scriptOf(ctx context.Context, argument []string) (string, error) {
	if len(argument) > 0 && argument[0] != stdinName {
		return argument[0], checkSQL(argument[0])
	}
	stdin := openInput(ctx, stdinName)
	defer stdin.Close()
	script, err := io.ReadAll(stdin)
	if err != nil {
		return "", err
	}
	return string(script), checkSQL(string(script))
}
