package connection

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
)

// statement is one prepared statement. It is compiled again whenever the schema may be another.
type statement struct {
	conn     *Conn
	text     string
	compiled *compilation
}

func (c *Conn) prepare(ctx context.Context, text string) (*statement, error) {
	s := &statement{conn: c, text: text}
	err := c.onSchema(ctx, func() (err error) {
		s.compiled, err = c.compile(ctx, text)
		return err
	})
	if err != nil {
		return nil, c.noteOutcome(err)
	}
	return s, nil
}

func (s *statement) Close() error {
	if s.conn.broken != nil {
		return nil // it goes with its connection
	}
	return s.compiled.inner.Close()
}

func (s *statement) NumInput() int {
	if s.conn.broken != nil {
		return -1
	}
	return s.compiled.inner.NumInput()
}

func (s *statement) CheckNamedValue(arg *driver.NamedValue) error {
	return s.compiled.inner.CheckNamedValue(arg)
}

var errNoContext = errors.New("a statement must be run with a context")

// database/sql calls these two only if the ones with a context are missing.
func (s *statement) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }
func (s *statement) Query([]driver.Value) (driver.Rows, error)  { return nil, errNoContext }

// run is session.run for this statement, on the schema of the state that it gets.
func (s *statement) run(ctx context.Context, step func(innerStatement) error) error {
	c := s.conn
	if err := c.tx.admit(s.compiled.kind); err != nil {
		return err
	}
	err := c.run(ctx, s.compiled.kind, func() error {
		if s.compiled.schemaEpoch != c.schemaEpoch {
			again, err := c.compile(ctx, s.text)
			if err != nil {
				return err
			}
			_ = s.compiled.inner.Close() // it could only repeat an earlier failure
			s.compiled = again
		}
		return step(s.compiled.inner)
	})
	return c.noteOutcome(err)
}

func (s *statement) ExecContext(ctx context.Context, args []driver.NamedValue) (result driver.Result, err error) {
	err = s.run(ctx, func(inner innerStatement) (err error) {
		result, err = inner.ExecContext(ctx, args)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// QueryContext streams the rows of a query that reads. Any other runs to its end here, so that
// outside a transaction it is committed before its first row is returned.
func (s *statement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	var r *rows
	err := s.run(ctx, func(inner innerStatement) error {
		streamed, err := inner.QueryContext(ctx, args)
		if err != nil {
			return err
		}
		r = &rows{innerRows: streamed.(innerRows), ctx: ctx, conn: s.conn, statement: inner}
		r.Columns() // which the driver's other methods rely on
		if s.compiled.kind == reads {
			r.streaming = true
			s.conn.openRows++
			return nil
		}
		err = r.buffer()
		if closed := r.innerRows.Close(); errors.Is(err, io.EOF) {
			return closed
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}
