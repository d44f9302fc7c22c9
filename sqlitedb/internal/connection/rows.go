package connection

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"io"
)

// innerRows is what SQLite's own driver returns.
type innerRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypeScanType
	NextRow() error
}

// rows is the result of a query.
type rows struct {
	innerRows
	ctx       context.Context
	conn      *Conn
	statement innerStatement

	streaming bool             // it keeps the connection's state until it is closed
	buffered  [][]driver.Value // the rows that are left, if it is not streaming
}

// fetch steps to the next row.
func (r *rows) fetch(dest []driver.Value) error {
	if !r.conn.exact {
		return r.innerRows.Next(dest)
	}
	if err := r.NextRow(); err != nil {
		return err
	}
	values := make([]any, len(dest)) // any: a value of any of SQLite's five types
	err := r.statement.Columns(values...)
	for i, value := range values {
		dest[i] = value
	}
	return err
}

// buffer fetches every row, and ends with io.EOF if it has them all.
func (r *rows) buffer() error {
	for {
		row := make([]driver.Value, len(r.Columns()))
		if err := r.fetch(row); err != nil {
			return err
		}
		for i, value := range row {
			if blob, ok := value.([]byte); ok {
				row[i] = bytes.Clone(blob) // it is in SQLite's memory
			}
		}
		r.buffered = append(r.buffered, row)
	}
}

func (r *rows) Next(dest []driver.Value) error {
	if r.streaming {
		if r.conn.discarded != nil {
			return r.conn.discarded
		}
		err := r.conn.guard(r.ctx, func() error { return r.fetch(dest) })
		if err != nil && !errors.Is(err, io.EOF) {
			return r.conn.noteOutcome(err)
		}
		return err
	}
	if len(r.buffered) == 0 {
		return io.EOF
	}
	copy(dest, r.buffered[0])
	r.buffered = r.buffered[1:]
	return nil
}

func (r *rows) Close() error {
	if !r.streaming || r.conn.broken != nil {
		return nil
	}
	r.streaming = false
	r.conn.openRows--
	// A failure of the query may have ended the transaction that it was in.
	return r.conn.run(r.ctx, claimsNothing, r.innerRows.Close)
}
