package sqlitedb_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/rawsql"
)

// raw calls use with what the command gets of a connection.
func raw(conn *sql.Conn, use func(rawsql.Conn) error) error {
	return conn.Raw(func(inner any) error { return use(inner.(rawsql.Conn)) }) // any: as database/sql has it
}

func (w *world) execAsOne(conn *sql.Conn, script string) (changes int64, err error) {
	err = raw(conn, func(c rawsql.Conn) (err error) {
		changes, err = c.ExecAsOneTransaction(w.Context(), script)
		return err
	})
	return changes, err
}

func TestAScriptAsOneTransactionCommitsAllOrNamesTheLineThatFailed(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v UNIQUE)")
		conn := w.conn(h.SQL())

		_, err := w.execAsOne(conn, "INSERT INTO t VALUES (1);\n\nINSERT INTO t VALUES (1);\nINSERT INTO t VALUES (2);\n")
		require.ErrorContains(w, err, "line 3: ")
		require.ErrorContains(w, err, "UNIQUE")
		w.requireRows(h.SQL(), "SELECT count(*) FROM t", "0")

		changes, err := w.execAsOne(conn, "INSERT INTO t VALUES (1);\nINSERT INTO t VALUES (2);\n")
		require.NoError(w, err)
		require.EqualValues(w, 2, changes)
		w.requireRows(h.SQL(), "SELECT v FROM t ORDER BY v", "1 2")
	})
}

func TestAScriptMayHaveALongStretchWithNoSemicolon(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		w.exec(h.SQL(), "INSERT INTO t VALUES ('"+strings.Repeat("x", 5000)+"'); INSERT INTO t VALUES ('y')")
		w.requireRows(h.SQL(), "SELECT length(v) FROM t", "5000 1")
	})
}

func TestValuesFollowTheirColumnsTypeUnlessTheyAreKeptExact(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(done BOOLEAN, at DATETIME); INSERT INTO t VALUES (1, '2026-01-02T03:04:05Z')")
		conn := w.conn(h.SQL())
		w.requireRows(conn, "SELECT * FROM t", "true,2026-01-02 03:04:05 +0000 UTC")

		require.NoError(w, raw(conn, func(c rawsql.Conn) error {
			c.KeepValuesExact()
			return nil
		}))
		w.requireRows(conn, "SELECT * FROM t", "1,2026-01-02T03:04:05Z")
	})
}
