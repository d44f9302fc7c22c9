//go:build unix

package main_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

func rowsOf(t *testing.T, url, name, query string) string {
	t.Helper()
	return strings.TrimSpace(succeed(t, url, "db", "query", name, query, "--json"))
}

func TestADatabaseIsWrittenQueriedExportedAndImported(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url, file := site.URL(), filepath.Join(t.TempDir(), "a copy.db")
		requireExit(t, run(t, url, "db", "query", "shop", "SELECT 1"), 3, "check its name")
		requireExit(t, run(t, url, "db", "export", "shop", file), 3, "check its name")
		assert.Equal(t, `{"changes":2}`+"\n", succeed(t, url, "db", "exec", "shop", "CREATE TABLE orders(id, item); INSERT INTO orders VALUES (1, 'tea'), (20, 'coffee')", "--json"))

		before := site.Contents(t)
		assert.Equal(t, "id  item\n1   tea\n20  coffee\n", succeed(t, url, "db", "query", "shop", "SELECT * FROM orders"))
		requireExit(t, run(t, url, "db", "query", "shop", "DELETE FROM orders"), 2, "use db exec")
		succeed(t, url, "db", "export", "shop", file)
		requireExit(t, run(t, url, "db", "export", "shop", file), 4, "exists already")
		assert.Equal(t, before, site.Contents(t))
		left, err := os.ReadDir(filepath.Dir(file))
		require.NoError(t, err)
		assert.Len(t, left, 1)

		requireExit(t, run(t, url, "db", "import", "shop", file), 4, "not empty")
		succeed(t, url, "db", "import", "copy", file)
		assert.Equal(t, `{"columns":["item"],"rows":[["tea"],["coffee"]]}`, rowsOf(t, url, "copy", "SELECT item FROM orders"))
		assert.Equal(t, `{"columns":["item"],"rows":[]}`, rowsOf(t, url, "copy", "SELECT item FROM orders WHERE 0"))
	})
}

func TestQueriesKeepValuesExactAndOffTheTerminalsControls(t *testing.T) {
	url := t.TempDir()
	succeed(t, url, "db", "exec", "shop", `CREATE TABLE t(day DATE, yes BOOLEAN, stamp); INSERT INTO t VALUES (20261230, 1, '2026-12-30T05:00:00Z')`)
	assert.Equal(t, `{"columns":["day","yes","stamp"],"rows":[[20261230,1,"2026-12-30T05:00:00Z"]]}`, rowsOf(t, url, "shop", "SELECT * FROM t"))
	assert.Contains(t, rowsOf(t, url, "shop", `VALUES (NULL, 'NULL', '', x'', x'00ff', CAST(x'ff' AS TEXT), 9223372036854775807, 1.0, 0.1, 1e21, 1234567.0, -9e999)`),
		`[[null,"NULL","",{"blob":""},{"blob":"AP8="},{"text":"/w=="},9223372036854775807,1.0,0.1,1.0e+21,1234567.0,-9.0e+999]]`)
	assert.Equal(t, []string{`a\x1b[2J`, "b", "c", `x\ty\nz\x1b[31m`, "NULL", "x'00ff'"},
		strings.Fields(succeed(t, url, "db", "query", "shop", "SELECT 'x'||char(9)||'y'||char(10)||'z'||char(27)||'[31m' AS \"a\x1b[2J\", NULL AS b, x'00ff' AS c")))
}

func TestAScriptIsOneTransactionWhateverItSays(t *testing.T) {
	url := t.TempDir()
	dump := "\ufeffPRAGMA foreign_keys=OFF;\r\nBEGIN TRANSACTION;\r\nCREATE TABLE lines(o REFERENCES orders);\r\nINSERT INTO lines VALUES(1);\r\n" +
		"CREATE TABLE orders(id INTEGER PRIMARY KEY);\r\nINSERT INTO orders VALUES(1);\r\nCOMMIT;\r\n"
	require.Equal(t, outcome{}, start(t, url, "db", "exec", "shop").finish(dump))
	succeed(t, url, "db", "exec", "shop", "vacuum; -- tidy")

	for script, says := range map[string]string{
		"INSERT INTO orders VALUES (2); COMMIT; INSERT INTO typo VALUES (1)":           "no such table: typo",
		"BEGIN; INSERT INTO orders VALUES (2);":                                        "BEGIN with no COMMIT",
		"INSERT INTO orders VALUES (2);\n\nPRAGMA foreign_keys=OFF; DROP TABLE orders": "line 3: PRAGMA foreign_keys=OFF does nothing",
		"INSERT INTO orders VALUES (?)":                                                "has a parameter",
		"INSERT INTO orders VALUES (2); ROLLBACK":                                      "nothing was committed",
		"INSERT OR FAIL INTO orders VALUES (2), (1)":                                   "UNIQUE",
		"INSERT INTO orders VALUES (2); DELETE FROM orders":                            "FOREIGN KEY",
		"INSERT INTO orders VALUES (2); VACUUM":                                        "within a transaction",
		"INSERT INTO orders VALUES (2); SELECT zeroblob(300000000) || 'x'":             "256 MB",
	} {
		requireExit(t, run(t, url, "db", "exec", "shop", script), 1, says)
	}
	for input, says := range map[string]string{
		"":                               "no SQL",
		"\xff\xfeS\x00E\x00":             "not UTF-16",
		"SELECT 'caf\xe9'":               "not UTF-8",
		"-- tidy\rDELETE FROM orders;\r": "CR alone",
	} {
		requireExit(t, start(t, url, "db", "exec", "shop").finish(input), 2, says)
	}
	requireExit(t, run(t, url, "db", "exec", "shop.db", "SELECT 1"), 2, "database's name")
	assert.Contains(t, rowsOf(t, url, "shop", "SELECT * FROM orders"), `"rows":[[1]]`)
}

func TestAFileThatIsNoDatabaseOrAFullScratchDiskLosesNothing(t *testing.T) {
	url, dir := t.TempDir(), tree(t, files{"dump.sql": "CREATE TABLE t(v);\n", "old.db-wal": ""})
	requireExit(t, run(t, url, "db", "import", "shop", filepath.Join(dir, "dump.sql")), 1, "no SQLite database")
	requireExit(t, run(t, url, "db", "import", "shop", filepath.Join(dir, "typo.db")), 1, "no such file")
	succeed(t, url, "db", "exec", "shop", "CREATE TABLE t(v)")
	requireExit(t, run(t, url, "db", "export", "shop", filepath.Join(dir, "old.db")), 4, "old.db-wal")

	cramped := command(url, "-c", `ulimit -f 1000; "$0" db exec shop 'INSERT INTO t VALUES (zeroblob(5000000))'`, binary)
	cramped.Path = "/bin/sh"
	requireExit(t, launch(t, cramped).finish(""), 1, "scratch space")
	assert.Contains(t, rowsOf(t, url, "shop", "SELECT * FROM t"), `"rows":[]`)
}

func TestBesideAServiceAQueryWorksAndAWriteWaitsForIt(t *testing.T) {
	eachSideBySide(t, func(t *testing.T, site *rig.Site) {
		url := site.URL()
		service, err := sqlitedb.Open(t.Context(), site.Open(t).Provider(), "shop", sqlitedb.Options{Options: replica.Options{TTL: 5 * time.Minute}})
		require.NoError(t, err)
		defer service.Close()
		_, err = service.SQL().ExecContext(t.Context(), "CREATE TABLE t(v); INSERT INTO t VALUES (1)")
		require.NoError(t, err)

		assert.Contains(t, rowsOf(t, url, "shop", "SELECT * FROM t"), `"rows":[[1]]`)
		requireExit(t, run(t, url, "db", "exec", "shop", "DELETE FROM t", "--wait", "0s"), 4, "lease is held")
		requireExit(t, compactLogOf(t, url, "shop"), 4, "package replica wrote this log")
		waiting := start(t, url, "db", "exec", "shop", "INSERT INTO t VALUES (2)")
		waiting.await("stderr", "waiting up to")
		require.NoError(t, service.Close())
		require.Zero(t, waiting.wait().status)
		assert.Contains(t, rowsOf(t, url, "shop", "SELECT * FROM t"), `"rows":[[1],[2]]`)
	})
}

func compactLogOf(t *testing.T, url, name string) outcome {
	return start(t, url, "log", "compact", name, "--fence", "1", "--through", "1").finish("state")
}

func TestADatabaseThatOnlyTheCommandWritesGetsItsSnapshots(t *testing.T) {
	url := t.TempDir()
	succeed(t, url, "db", "exec", "shop", "CREATE TABLE t(v); INSERT INTO t VALUES (randomblob(9000000))")
	require.Zero(t, run(t, url, "db", "exec", "shop", "DELETE FROM t").status)
	assert.NotContains(t, succeed(t, url, "log", "status", "shop"), "snapshot index 0")
}
