package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/rawsql"
	"github.com/bucketplane/bucketplane/internal/self"
	"github.com/bucketplane/bucketplane/lease"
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
	return sqlitedb.Open(ctx, a.datastore.Provider(), name, sqlitedb.Options{Options: replica.Options{ReadOnly: readOnly, Logger: a.logger()}})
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

func addWaitFlag(cmd *cobra.Command) *time.Duration {
	return cmd.Flags().Duration("wait", time.Minute, "how long to wait for another holder of the database's lease; 0s tries once")
}

// writeDatabase does work while this process leads, and then hands over.
func (a *app) writeDatabase(ctx context.Context, name string, wait time.Duration, work func(*sqlitedb.DB) error) error {
	if wait < 0 {
		return mistake(errors.New("--wait must not be negative"))
	}
	db, err := a.openDatabase(ctx, name, false)
	if err != nil {
		return beforeTheWork{err}
	}
	defer db.Close() // if the node has stopped, the work has said why
	if err := a.awaitLeading(ctx, db.Node(), name, wait); err != nil {
		return beforeTheWork{err}
	}
	if err := work(db); err != nil {
		return exitIf(err, replica.ErrNotLeader, exitLost)
	}
	// A database that only this command writes would otherwise never get a snapshot.
	defer time.AfterFunc(5*time.Second, func() { say("the write is committed; storing a snapshot, which Ctrl-C abandons safely") }).Stop()
	for db.Node().Status().Compacting && ctx.Err() == nil {
		time.Sleep(lookEvery)
	}
	return nil
}

// lookEvery is how often the command looks at its node, which makes no request.
const lookEvery = 10 * time.Millisecond

// awaitLeading gives another holder of the lease until the wait is over.
func (a *app) awaitLeading(ctx context.Context, node *replica.Node, name string, wait time.Duration) error {
	l, err := lease.New(a.datastore.Provider(), lease.Options{Name: name})
	if err != nil {
		return err
	}
	deadline, announced := time.Now().Add(wait), false
	for {
		looking, cancel := context.WithTimeout(ctx, time.Second)
		err := node.AwaitLeader(looking)
		cancel()
		if err == nil || ctx.Err() != nil || errors.Is(err, replica.ErrStopped) {
			return err
		}
		if !announced || time.Now().After(deadline) {
			switch other, held, err := otherHolder(ctx, l); {
			case err != nil:
				return err
			case held && time.Now().After(deadline):
				return exit{status: exitRefused, cause: errors.New("the database's lease is held: " + describe(other))}
			case held:
				say(fmt.Sprintf("waiting up to %s for %s", time.Until(deadline).Round(time.Second), describe(other)))
				announced = true
			case time.Since(deadline) > leastTry:
				return fmt.Errorf("could not begin to write within %s", wait+leastTry)
			default:
				_ = pace.Sleep(ctx, 25*lookEvery) // the loop sees the end of ctx
			}
		}
		_ = pace.Sleep(ctx, lookEvery)
	}
}

func otherHolder(ctx context.Context, l *lease.Lease) (status lease.Status, held bool, err error) {
	status, err = l.Inspect(ctx)
	us := self.Identify()
	return status, status.State == lease.Held && (status.PID != us.PID || status.Hostname != us.Hostname), err
}

// useRaw calls use with a connection's own methods.
func useRaw(conn *sql.Conn, use func(rawsql.Conn) error) error {
	return conn.Raw(func(raw any) error { return use(raw.(rawsql.Conn)) }) // any: as database/sql demands
}

// checkSQL refuses what SQLite would read only in part, or not at all.
func checkSQL(script string) error {
	switch {
	case strings.TrimSpace(script) == "":
		return mistake(errors.New("there is no SQL"))
	case strings.ContainsRune(script, 0):
		return mistake(errors.New("the SQL holds a zero byte: save it as UTF-8, and not UTF-16, or use db import for a database's file"))
	case strings.Contains(script, "--") && strings.Contains(script, "\r") && !strings.Contains(script, "\n"):
		return mistake(errors.New("the SQL's lines end with CR alone, so a comment would hide all that follows it: save it with LF or CRLF"))
	case !utf8.ValidString(script):
		return mistake(errors.New("the SQL is not UTF-8: save it in that encoding"))
	}
	return nil
}
