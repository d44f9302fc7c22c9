package sqlitedb_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

func TestSettingsThatWouldLoseACommitHaveNoEffect(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v UNIQUE)")
		conn, follower := w.conn(h.SQL()), w.follower()
		w.requireRows(follower.SQL(), "PRAGMA journal_mode", "delete")
		w.exec(follower.SQL(), "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA foreign_keys=ON; PRAGMA busy_timeout=5000")
		w.exec(conn, "PRAGMA journal_mode=OFF; PRAGMA main.locking_mode=EXCLUSIVE; PRAGMA cache_size=1")
		w.requireRows(conn, "SELECT * FROM pragma_journal_mode, pragma_locking_mode", "delete,normal")
		require.Error(w, w.try(conn, strings.Replace(fill("t", 100, 1000), "randomblob(1000)", "i % 99 || zeroblob(1000)", 1)))
		w.exec(conn, "INSERT INTO t VALUES (1)")
		w.requireRows(follower.SQL(), "SELECT count(*) FROM t", "1")
	})
}

func TestNoStatementReachesAnotherFile(t *testing.T) {
	simulated(t, func(w *world) {
		dir := w.TempDir()
		path := filepath.Join(dir, "other.db")
		h := w.leader("CREATE TABLE t(v)")
		for _, script := range []string{"ATTACH '%' AS other", "ATTACH 'file:%?vfs=os' AS other", "ATTACH 'file:' || '%?vfs=os' AS other", "VACUUM INTO '%'", "VACUUM INTO 'file:' || '%?vfs=os'"} {
			require.ErrorContains(w, w.try(h.SQL(), strings.ReplaceAll(script, "%", path)), "use Export", script)
		}
		left, err := os.ReadDir(dir)
		require.NoError(w, err)
		require.Empty(w, left)
		w.exec(w.conn(h.SQL()), "ATTACH ':memory:' AS spare; CREATE TABLE spare.u(v); CREATE TEMP TABLE x(v); VACUUM")
	})
}

func TestJSONFullTextSearchAndOtherPageSizesWork(t *testing.T) {
	simulated(t, func(w *world) {
		leader := w.leader(`CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('{"drink":"green tea"}'); CREATE TABLE t(v); CREATE INDEX i ON t(v)`)
		follower := w.follower()
		for _, size := range []string{"1024", "16384", "512"} {
			w.exec(leader.SQL(), fill("t", 300, 100)+"; DELETE FROM t WHERE rowid % 2; PRAGMA page_size="+size+"; VACUUM")
			w.requireRows(follower.SQL(), "SELECT body ->> 'drink', page_size FROM notes('tea'), pragma_page_size", "green tea,"+size)
			require.Equal(w, leader.exportedBytes(), follower.exportedBytes())
		}
		w.requireRows(leader.SQL(), "PRAGMA optimize=0x10002", "")
		w.requireRows(follower.exported(), "SELECT count(*) > 0 FROM sqlite_stat1", "1")
	})
}

func TestStaleOnlyReads(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		require.ErrorIs(w, w.try(h.Stale(), "PRAGMA query_only=OFF; INSERT INTO t VALUES (1)"), sqlite3.READONLY)
		tx := w.tx(h.Stale(), nil)
		w.requireRows(tx, "SELECT count(*) FROM t", "0")
		require.NoError(w, tx.Commit())
	})
}

func TestAWriteOnAReadOnlyHostIsRefusedThoughNobodyLeads(t *testing.T) {
	simulated(t, func(w *world) {
		db, err := sqlitedb.Open(w.Context(), w.bucket.Provider(), name, sqlitedb.Options{Options: replica.Options{ReadOnly: true}})
		require.NoError(w, err)
		defer db.Close()
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err = db.SQL().ExecContext(ctx, "CREATE TABLE t(v)")
		require.ErrorIs(w, err, replica.ErrNotLeader)
	})
}

func TestAFullScratchDiskFailsATransactionOnTheLeaderAndStopsAFollower(t *testing.T) {
	simulated(t, func(w *world) {
		leader := w.leader("CREATE TABLE t(v); " + fill("t", 2000, 1000))
		follower := w.follower()
		for _, h := range []*host{leader, follower} {
			h.space.Limit(h.space.Used() + 100<<10)
		}
		for _, script := range []string{fill("t", 1000, 1000), "UPDATE t SET v = randomblob(1000)", "VACUUM"} {
			err := w.try(leader.SQL(), script)
			require.ErrorIs(w, err, syscall.ENOSPC)
			require.ErrorContains(w, err, "scratch space")
		}
		w.exec(leader.SQL(), "INSERT INTO t VALUES (1)")

		leader.space.Limit(0)
		w.exec(leader.SQL(), fill("t", 1000, 1000))
		_, err := query(w.Context(), follower.SQL(), "SELECT count(*) FROM t")
		require.ErrorIs(w, err, replica.ErrStopped)
		require.ErrorIs(w, err, syscall.ENOSPC)
		w.requireRows(w.follower().exported(), "SELECT count(*) FROM t", "3001")
	})
}

func TestAStatementThatRunsOutOfMemoryCostsOnlyItsTransaction(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		require.ErrorContains(w, w.try(h.SQL(), "INSERT INTO t VALUES (1), (zeroblob(300000000) || 'x')"), "more than a connection's 256 MB")
		_, err := query(w.Context(), h.Stale(), "SELECT zeroblob(300000000) || 'x'")
		require.ErrorIs(w, err, sqlite3.NOMEM)

		tx := w.tx(h.SQL(), nil)
		w.exec(tx, "INSERT INTO t VALUES (2)")
		require.ErrorIs(w, w.try(tx, "SELECT zeroblob(300000000) || 'x'"), sqlite3.NOMEM)
		require.Error(w, w.try(tx, "INSERT INTO t VALUES (3)"))
		require.ErrorContains(w, tx.Commit(), "256 MB")

		w.exec(h.SQL(), "INSERT INTO t VALUES (4)")
		w.requireRows(h.exported(), "SELECT * FROM t", "4")
	})
}

func TestATransactionThatSQLiteHasRolledBackCommitsNothingMore(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v UNIQUE)")
		tx := w.tx(h.SQL(), nil)
		w.exec(tx, "INSERT INTO t VALUES (1)")
		require.ErrorIs(w, w.try(tx, "INSERT OR ROLLBACK INTO t VALUES (1)"), sqlite3.CONSTRAINT)
		require.ErrorIs(w, w.try(tx, "INSERT INTO t VALUES (2)"), sqlite3.ABORT)
		require.ErrorIs(w, tx.Commit(), sqlite3.ABORT)
		w.requireRows(h.SQL(), "SELECT count(*) FROM t", "0")
	})
}

func TestAFailureLeavesNoTransactionInThePool(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		require.ErrorContains(w, w.try(h.SQL(), "BEGIN; INSERT INTO t VALUES (1); INSERT INTO typo VALUES (1); COMMIT"), "no such table")
		w.exec(h.SQL(), "INSERT INTO t VALUES (2)")

		conn := w.conn(h.SQL())
		w.exec(conn, "BEGIN IMMEDIATE")
		require.Error(w, w.try(conn, "INSERT INTO typo VALUES (1)"))
		require.NoError(w, conn.Close())
		result, err := h.SQL().ExecContext(w.Context(), "BEGIN; INSERT INTO t VALUES (3); COMMIT")
		require.NoError(w, err)
		id, err := result.LastInsertId()
		require.NoError(w, err)
		require.EqualValues(w, 2, id)

		for _, statement := range []string{"BEGIN", "INSERT INTO t VALUES (4)", "ROLLBACK"} { // as a migration tool may
			w.exec(h.SQL(), statement)
		}
		w.requireRows(w.follower().SQL(), "SELECT * FROM t", "2 3")
	})
}

func TestAWriteThatWaitsForItsOwnCallersTransactionSaysSo(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		tx := w.tx(h.SQL(), nil)
		err := w.try(h.SQL(), "INSERT INTO t VALUES (1)")
		require.ErrorIs(w, err, sqlite3.BUSY)
		require.ErrorContains(w, err, "has been open for a minute")
		require.NoError(w, tx.Rollback())
		w.exec(h.SQL(), "INSERT INTO t VALUES (1)")
	})
}

func TestAScriptIsSplitOnlyWhereAStatementEnds(t *testing.T) {
	simulated(t, func(w *world) {
		padding := strings.Repeat("; ", 400)
		h := w.leader("\ufeff-- a comment;\r\nCREATE TABLE t(v);;\r\nCREATE TABLE log(v);" +
			"CREATE TRIGGER logging AFTER DELETE ON t BEGIN /*" + padding + "*/ INSERT INTO log VALUES (1); INSERT INTO log VALUES (2); END;" +
			"INSERT INTO t VALUES ('" + padding + "'), ('b');" +
			"DELETE FROM t -- " + padding + "\nWHERE v = 'b'; /* the end */")
		w.requireRows(h.SQL(), "SELECT length(v) FROM t UNION ALL SELECT v FROM log;", "800 1 2")
		w.exec(h.SQL(), "-- nothing")
		_, err := query(w.Context(), h.SQL(), "/* nothing */")
		require.ErrorContains(w, err, "no SQL statement")
	})
}

func TestEveryCallFailsWithTheCauseOnceTheNodeHasStopped(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		tx := w.tx(h.SQL(), nil)
		h.link.Inject(faultstore.Rule{Fault: faultstore.Deny()})
		time.Sleep(time.Minute)
		_, read := query(w.Context(), h.Stale(), "SELECT * FROM t")
		for i, err := range []error{
			read, w.try(tx, "INSERT INTO t VALUES (1)"), tx.Commit(), w.try(h.SQL(), "DELETE FROM t"), h.SQL().PingContext(w.Context()),
			h.Export(w.Context(), io.Discard), h.Import(w.Context(), "any.db"), h.Close(),
		} {
			require.ErrorIs(w, err, controlplane.ErrAccessDenied, "call %d", i)
		}
		require.Zero(w, h.space.Used())
	})
}

// scribbler is the machine of another program.
type scribbler struct{}

func (scribbler) Apply(int64, []byte) ([]byte, error) { return nil, nil }
func (scribbler) Snapshot() (io.Reader, error)        { return strings.NewReader("{}"), nil }
func (scribbler) Restore(io.Reader) error             { return nil }

func (w *world) scribble(command string) {
	node, err := replica.New(w.bucket.Provider(), name, scribbler{}, replica.Options{})
	require.NoError(w, err)
	ctx, stop := context.WithCancel(w.Context())
	ended := begin(func() error { return node.Run(ctx) })
	_, err = node.Propose(ctx, []byte(command))
	require.NoError(w, err)
	stop()
	require.ErrorIs(w, <-ended, context.Canceled)
}

func TestALogThatIsNoDatabaseOrIsOfANewerVersionIsNotOpened(t *testing.T) {
	simulated(t, func(w *world) {
		w.scribble(`{"key":"tea"}`)
		_, err := w.tryOpen()
		require.ErrorContains(w, err, "holds no SQLite database")
	})
	simulated(t, func(w *world) {
		require.NoError(w, w.leader("CREATE TABLE t(v)").Close())
		w.scribble("a stray command")
		require.NoError(w, w.leader("INSERT INTO t VALUES (1)").Close())
		w.scribble("sqlite\x02")
		_, err := w.tryOpen()
		require.ErrorIs(w, err, controlplane.ErrUnsupported)
		require.ErrorContains(w, err, "upgrade")
	})
}

func TestOpenNamesWhatIsWrongAndItsContextBoundsOnlyItself(t *testing.T) {
	simulated(t, func(w *world) {
		file := filepath.Join(w.TempDir(), "a file")
		require.NoError(w, os.WriteFile(file, nil, 0o600))
		_, err := sqlitedb.Open(w.Context(), w.bucket.Provider(), name, sqlitedb.Options{Dir: file})
		require.ErrorContains(w, err, "scratch space")
		_, err = sqlitedb.Open(w.Context(), w.bucket.Provider(), "shop.db", sqlitedb.Options{})
		require.ErrorIs(w, err, controlplane.ErrInvalidKey)

		link := faultstore.Open(w.bucket, controlplane.Options{})
		heal := link.Inject(faultstore.Rule{Fault: faultstore.LoseRequest()})
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		_, err = sqlitedb.Open(ctx, link.Provider(), name, sqlitedb.Options{})
		require.ErrorContains(w, err, "the connection dropped")

		heal()
		ctx, cancel = context.WithCancel(w.Context())
		db, err := sqlitedb.Open(ctx, link.Provider(), name, sqlitedb.Options{})
		cancel()
		require.NoError(w, err)
		w.exec(db.SQL(), "CREATE TABLE t(v)")
		require.NoError(w, db.Close())
		require.NoError(w, db.Close())
	})
}
