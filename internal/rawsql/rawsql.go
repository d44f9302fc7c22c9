// Package rawsql is what the command needs of a connection of package sqlitedb, beyond what
// database/sql offers. It is reached through [database/sql.Conn.Raw].
package rawsql

import "context"

// Conn is such a connection.
type Conn interface {
	// ExecAsOneTransaction commits all of a script, or none of it. The script's own BEGIN and
	// COMMIT, which a dump has, are passed over. It returns how many rows were changed.
	ExecAsOneTransaction(ctx context.Context, script string) (changes int64, err error)
	// KeepValuesExact makes queries give each value as SQLite has it: nil, int64, float64, string
	// or []byte. Otherwise some become times and booleans, by their look or their column's type.
	KeepValuesExact()
}
