package sqlitedb_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/storm"
)

// templates are statements with blanks: $T is a table, $N a small number and $V a value. Many fail,
// for want of a table or by a constraint, and must then fail alike.
var templates = []string{
	"CREATE TABLE IF NOT EXISTS $T(k INTEGER PRIMARY KEY, v UNIQUE)",
	"CREATE TABLE $T(k PRIMARY KEY, v CHECK (v IS NOT 7)) WITHOUT ROWID",
	"CREATE INDEX i$N ON $T(v, k)",
	"CREATE TRIGGER g$N AFTER UPDATE ON $T BEGIN DELETE FROM $T WHERE k = $N; END",
	"ALTER TABLE $T ADD COLUMN c$N DEFAULT $N",
	"ALTER TABLE $T RENAME TO $T",
	"DROP TABLE $T",
	"INSERT INTO $T(k, v) VALUES ($N, $V), ($N, $V)",
	"INSERT OR FAIL INTO $T(k, v) VALUES ($N, $V), ($N, $V), ($N, $V)",
	"INSERT OR ROLLBACK INTO $T(k, v) VALUES ($N, $V)",
	"REPLACE INTO $T(k, v) VALUES ($N, $V) RETURNING k, length(v)",
	"INSERT OR IGNORE INTO $T(k, v) SELECT k + $N0, v || $V FROM $T LIMIT 40",
	"UPDATE $T SET v = $V WHERE k % 5 = $N % 5 RETURNING k",
	"UPDATE $T SET k = k + 1",
	"DELETE FROM $T WHERE k < $N",
	"DELETE FROM $T WHERE k = $N; INSERT INTO $T(k, v) VALUES ($N, $V); SELECT 1",
	"INSERT INTO notes VALUES ('note $N ' || typeof($V))",
	"DELETE FROM notes WHERE notes MATCH '$N'",
	"SELECT * FROM $T ORDER BY k",
	"SELECT count(*), sum(length(v)) FROM $T",
	"SELECT rowid FROM notes('$N OR blob') ORDER BY rowid",
	"BEGIN", "BEGIN IMMEDIATE", "COMMIT", "COMMIT", "ROLLBACK", "SAVEPOINT s", "RELEASE s", "ROLLBACK TO s",
	"VACUUM", "PRAGMA auto_vacuum=$N; PRAGMA page_size=2048; VACUUM", "PRAGMA cache_size=$N", "PRAGMA user_version=$N", "ANALYZE",
}

var blanks = regexp.MustCompile(`\$[TNV]`)

func generate(random *rand.Rand) string {
	return blanks.ReplaceAllStringFunc(templates[random.IntN(len(templates))], func(blank string) string {
		switch blank {
		case "$T":
			return fmt.Sprint("t", random.IntN(3))
		case "$N":
			return fmt.Sprint(random.IntN(12))
		}
		n := random.IntN(12)
		return fmt.Sprintf([]string{"%d", "%d.5", "'text %d'", "zeroblob(%d * 900)", "nullif(%d, 3)", "json_array(%d)", "printf('%%.*c', %d * 2000, 'x')"}[random.IntN(7)], n)
	})
}

// outcomeOf returns all that a statement tells its caller.
func (w *world) outcomeOf(conn *sql.Conn, statement string) string {
	if strings.HasPrefix(statement, "SELECT") || strings.Contains(statement, "RETURNING") {
		rows, err := query(w.Context(), conn, statement)
		if err != nil {
			return err.Error()
		}
		return rows
	}
	result, err := conn.ExecContext(w.Context(), statement)
	if err != nil {
		return err.Error()
	}
	changed, err := result.RowsAffected()
	require.NoError(w, err)
	return fmt.Sprint(changed)
}

func (w *world) dump(on handle) string {
	dump, err := query(w.Context(), on, "SELECT name, sql, user_version, page_count, page_size FROM sqlite_schema, pragma_user_version, pragma_page_count, pragma_page_size ORDER BY name")
	require.NoError(w, err)
	for _, table := range []string{"notes", "t0", "t1", "t2"} {
		rows, err := query(w.Context(), on, "SELECT * FROM "+table+" ORDER BY 1")
		dump += fmt.Sprint("\n", rows, err)
	}
	return dump
}

func TestGeneratedSQLGivesWhatItGivesOnAPlainFile(t *testing.T) {
	const accepted, refused = "generated statements with the same result as on a plain file", "with the same error"
	storm.EachSeed(t, 30, 1000, []string{accepted, refused}, func(t *testing.T, seed uint64) map[string]int {
		w := newWorld(t)
		w.sizes.WholeSnapshot = 20_000
		const schema = "PRAGMA synchronous=OFF; CREATE VIRTUAL TABLE notes USING fts5(body); CREATE TABLE t0(k INTEGER PRIMARY KEY, v); CREATE TABLE t1(k PRIMARY KEY, v)"
		ours, follower := w.conn(w.leader(schema).SQL()), w.follower()
		theirs := w.conn(plain(t, filepath.Join(t.TempDir(), "plain.db")))
		w.exec(theirs, schema)

		random, counts := rand.New(rand.NewPCG(seed, 0)), map[string]int{}
		var history []string
		for range 150 {
			statement := generate(random)
			history = append(history, statement)
			want := w.outcomeOf(theirs, statement)
			require.Equal(t, want, w.outcomeOf(ours, statement), "seed %d:\n%s", seed, strings.Join(history, ";\n"))
			if strings.HasPrefix(want, "sqlite3: ") {
				counts[refused]++
			} else {
				counts[accepted]++
			}
			time.Sleep(50 * time.Millisecond)
		}
		require.Equal(t, w.outcomeOf(theirs, "COMMIT"), w.outcomeOf(ours, "COMMIT"), "seed %d", seed)
		want := w.dump(theirs)
		require.Equal(t, want, w.dump(follower.SQL()), "seed %d", seed)
		require.Equal(t, want, w.dump(follower.exported()), "seed %d", seed)
		return counts
	})
}
