package connection

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"
)

// Begin is BeginTx with no deadline.
func (c *Conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

// BeginTx takes the turn to write at once, unless the transaction only reads. One that read first
// would nearly always find that another had written meanwhile. Every transaction is serializable,
// and linearizable too, which satisfies any level.
func (c *Conn) BeginTx(ctx context.Context, o driver.TxOptions) (driver.Tx, error) {
	if sql.IsolationLevel(o.Isolation) > sql.LevelLinearizable {
		return nil, fmt.Errorf("there is no isolation level %d", o.Isolation)
	}
	begin := "BEGIN IMMEDIATE"
	if o.ReadOnly || c.Stale {
		begin = "BEGIN"
	}
	if err := c.exec(ctx, begin); err != nil {
		return nil, err
	}
	c.tx = &transaction{conn: c, ctx: ctx, readOnly: o.ReadOnly}
	return c.tx, nil
}

// transaction is one that BeginTx has begun.
type transaction struct {
	conn     *Conn
	ctx      context.Context // bounds the wait for the commit, which has no context of its own
	readOnly bool
	// aborted is set once a failure has made SQLite roll it back. Its later statements would
	// otherwise each be committed by themselves.
	aborted error
}

// admit fails if a statement must not run in the transaction, which may be nil.
func (t *transaction) admit(kind statementKind) error {
	switch {
	case t == nil:
		return nil
	case t.readOnly && kind == writes:
		return fmt.Errorf("%w: the transaction is ReadOnly", sqlite3.READONLY)
	}
	return t.aborted
}

// noteFailure is told of each statement's error. The transaction may be nil.
func (t *transaction) noteFailure(err error) {
	if t != nil && err != nil && t.aborted == nil && !t.conn.inTransaction() {
		t.aborted = fmt.Errorf("%w: an earlier failure has ended the transaction: %s", sqlite3.ABORT_ROLLBACK, err.Error())
	}
}

func (t *transaction) Commit() error {
	t.conn.tx = nil
	if t.aborted != nil {
		return t.aborted
	}
	err := t.conn.exec(t.ctx, "COMMIT")
	if err != nil {
		return errors.Join(err, t.conn.rollBack())
	}
	return nil
}

func (t *transaction) Rollback() error {
	t.conn.tx = nil
	return t.conn.rollBack()
}
