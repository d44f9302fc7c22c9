package connection

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/bucketplane/bucketplane/internal/rawsql"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

// Conn is a connection, as database/sql sees it.
type Conn struct {
	*session
	tx         *transaction // nil unless BeginTx has begun one
	lastFailed bool         // the last statement failed, or could not be prepared
	exact      bool         // see KeepValuesExact
}

var _ interface {
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
	rawsql.Conn
} = (*Conn)(nil)

// Transaction returns the turn to write, if the connection has it.
func (c *Conn) Transaction() *state.Transaction { return c.writing }

// Close rolls back a transaction that is still open.
func (c *Conn) Close() error { return c.close() }

// Ping makes no request, and fails if the node has stopped.
func (c *Conn) Ping(ctx context.Context) error {
	return c.Node.ReadStale(ctx, func() error { return nil })
}

// IsValid keeps a connection out of the pool if a failure has left a transaction open on it. That
// would keep every other from writing, and its next user's writes would not be committed. One that
// is open with no failure is kept, since migration tools send BEGIN and COMMIT through the pool.
func (c *Conn) IsValid() bool { return c.broken == nil && (!c.lastFailed || !c.inTransaction()) }

// noteOutcome is told how each statement has ended, and returns the same.
func (c *Conn) noteOutcome(err error) error {
	c.lastFailed = err != nil
	c.tx.noteFailure(err)
	return err
}

// ResetSession has nothing to reset.
func (c *Conn) ResetSession(context.Context) error {
	if !c.IsValid() {
		return driver.ErrBadConn
	}
	return nil
}

// CheckNamedValue leaves that to the statement, since ExecContext takes no arguments.
func (c *Conn) CheckNamedValue(*driver.NamedValue) error { return nil }

// Prepare is PrepareContext with no deadline.
func (c *Conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

// PrepareContext takes one statement.
func (c *Conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	first, _, err := c.firstStatement(ctx, query)
	if err != nil {
		return nil, c.noteOutcome(err)
	}
	if first == "" {
		return nil, errors.New("there is no SQL statement to prepare")
	}
	return c.prepare(ctx, query)
}

// ExecContext runs a script, one statement after another. Outside a transaction, each is committed
// before the next runs.
func (c *Conn) ExecContext(ctx context.Context, script string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	var result scriptResult
	err := c.eachStatement(ctx, script, func(s *statement, _ string) error {
		last, err := s.ExecContext(ctx, nil)
		if err == nil {
			result.add(last)
		}
		return err
	})
	return result, c.noteOutcome(err)
}

// scriptResult is that of a script's last statement, with the last row that any has inserted.
type scriptResult struct{ lastInsertID, rowsAffected int64 }

func (r *scriptResult) add(last driver.Result) {
	id, _ := last.LastInsertId() // SQLite's results have no errors
	r.lastInsertID = cmp.Or(id, r.lastInsertID)
	r.rowsAffected, _ = last.RowsAffected()
}

func (r scriptResult) LastInsertId() (int64, error) { return r.lastInsertID, nil }
func (r scriptResult) RowsAffected() (int64, error) { return r.rowsAffected, nil }

// eachStatement prepares each statement of a script for do, and stops at the first failure.
func (c *Conn) eachStatement(ctx context.Context, script string, do func(s *statement, rest string) error) error {
	for {
		text, rest, err := c.firstStatement(ctx, script)
		if err != nil || text == "" {
			return err
		}
		s, err := c.prepare(ctx, text)
		if err != nil {
			return err
		}
		err = do(s, rest)
		_ = s.Close() // it could only repeat that failure
		if err != nil {
			return err
		}
		script = rest
	}
}

func (c *Conn) exec(ctx context.Context, script string) error {
	_, err := c.ExecContext(ctx, script, nil)
	return err
}

func (c *Conn) inTransaction() bool { return c.broken == nil && !c.inner.Raw().GetAutocommit() }

func (c *Conn) rollBack() error {
	if !c.inTransaction() {
		return nil
	}
	err := c.exec(context.Background(), "ROLLBACK")
	if err != nil && c.broken == nil {
		c.broken = err
		c.abandon()
	}
	return err
}
