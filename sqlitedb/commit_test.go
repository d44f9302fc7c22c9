package sqlitedb_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

func TestACommitIsSeenOnEveryHostAndOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		w := &world{T: t}
		open := func(address string) *host {
			o := sqlitedb.Options{Options: replica.Options{Address: address, TTL: time.Minute}, Dir: t.TempDir() + "/new"}
			db, err := sqlitedb.Open(t.Context(), site.Open(t).Provider(), name, o)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, db.Close()) })
			return &host{DB: db, w: w}
		}
		first := open("first:1")
		w.exec(first.SQL(), "CREATE TABLE t(v); INSERT INTO t VALUES (random())")
		second := open("second:1")
		_, err := first.SQL().ExecContext(t.Context(), "INSERT INTO t VALUES (?)", "tea")
		require.NoError(t, err)
		want, err := query(t.Context(), first.Stale(), "SELECT * FROM t")
		require.NoError(t, err)
		w.requireRows(second.SQL(), "SELECT * FROM t", want)

		var refusal *replica.NotLeaderError
		require.ErrorAs(t, w.try(second.SQL(), "DELETE FROM t"), &refusal)
		require.Equal(t, "first:1", refusal.Address)

		require.NoError(t, first.Close())
		w.exec(second.awaitLeading().SQL(), "INSERT INTO t VALUES ('coffee')")
		w.requireRows(second.exported(), "SELECT * FROM t", want+" coffee")
	})
}

func TestACommitIsOneRequestAndConcurrentOnesShareIt(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		sent := len(h.link.Requests())
		w.exec(h.SQL(), "INSERT INTO t VALUES (0)")
		tx := w.tx(h.SQL(), nil)
		w.requireRows(tx, "SELECT count(*) FROM t", "1")
		w.exec(tx, "INSERT INTO t VALUES (0)")
		require.NoError(w, tx.Commit())
		w.requireRows(h.Stale(), "SELECT count(*) FROM t", "2")
		require.Len(w, h.link.Requests(), sent+2)

		h.link.Inject(faultstore.Rule{Fault: faultstore.Delay(20 * time.Millisecond)})
		sent = h.slotWrites()
		var writers sync.WaitGroup
		for range 50 {
			writers.Go(func() { assert.NoError(w, w.try(h.SQL(), "INSERT INTO t SELECT max(v) + 1 FROM t")) })
		}
		writers.Wait()
		require.LessOrEqual(w, h.slotWrites()-sent, 2)
		w.requireRows(w.follower().SQL(), "SELECT count(*), max(v) FROM t", "52,50")
	})
}

func TestNothingReturnsOrIsSeenBeforeItIsCommitted(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v UNIQUE)")
		release := h.holdWrites()
		var returned string
		calls := []<-chan error{
			w.beginExec(h.SQL(), "INSERT INTO t VALUES (1)"),
			w.beginExec(h.SQL(), "INSERT OR IGNORE INTO t VALUES (1)"),
			begin(func() (err error) {
				returned, err = query(w.Context(), h.SQL(), "INSERT INTO t VALUES (2), (3) RETURNING v")
				return err
			}),
			begin(func() error {
				tx := w.tx(h.SQL(), nil)
				w.requireRows(tx, "SELECT count(*) FROM t", "3")
				return tx.Commit()
			}),
		}
		duplicate := w.beginExec(h.SQL(), "INSERT INTO t VALUES (1)")
		for i, call := range append(calls, duplicate) {
			assert.Empty(w, call, "call %d has returned before what it rests on was committed", i)
		}
		w.requireRows(h.Stale(), "SELECT count(*) FROM t", "0")

		release()
		for _, call := range calls {
			require.NoError(w, <-call)
		}
		require.Equal(w, "2 3", returned)
		require.ErrorIs(w, <-duplicate, sqlite3.CONSTRAINT_UNIQUE)
	})
}

func TestATransactionThatChangesNothingWaitsForOneThatHasNotBeenSentYet(t *testing.T) {
	simulated(t, func(w *world) {
		w.limits.Merged = 1 // so that each transaction is a command of its own
		h := w.leader("CREATE TABLE t(v UNIQUE)")
		h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Fault: faultstore.Delay(time.Second)})
		first := w.beginExec(h.SQL(), "INSERT INTO t VALUES (1)")
		second := w.beginExec(h.SQL(), "INSERT INTO t VALUES (2)")
		third := w.beginExec(h.SQL(), "INSERT INTO t VALUES (3)")
		ignored := w.beginExec(h.SQL(), "INSERT OR IGNORE INTO t VALUES (3)")
		require.NoError(w, <-first)
		require.NoError(w, <-second)
		time.Sleep(time.Second / 2)
		require.Empty(w, ignored, "it has returned before what it rests on was committed")
		require.NoError(w, <-third)
		require.NoError(w, <-ignored)
	})
}

func TestAWritingQueryIsCommittedBeforeItsFirstRow(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		release := h.holdWrites()
		gotRow := make(chan struct{}, 1)
		queried := begin(func() error {
			rows, err := h.SQL().QueryContext(w.Context(), "INSERT INTO t VALUES (1), (2) RETURNING v")
			if err != nil {
				return err
			}
			if rows.Next() {
				gotRow <- struct{}{}
			}
			return rows.Close()
		})
		require.Empty(w, gotRow, "its row was returned before its commit")
		release()
		require.NoError(w, <-queried)
		require.Len(w, gotRow, 1)
	})
}

func TestALeaderThatWasReplacedAcknowledgesNothingAndClaimsNothing(t *testing.T) {
	for name, script := range map[string]string{
		"a write":                      "INSERT INTO t VALUES (3)",
		"a write that changes nothing": "DELETE FROM t WHERE v = 2",
		"a write that fails":           "INSERT INTO t VALUES (1)",
		"a transaction that only read": "BEGIN IMMEDIATE; SELECT * FROM t; COMMIT",
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w *world) {
				old := w.leader("CREATE TABLE t(v UNIQUE); INSERT INTO t VALUES (1)")
				w.usurp(old, "UPDATE t SET v = 2")
				err := w.try(old.SQL(), script)
				require.Error(w, err, "it was answered from an old state")
				require.NotErrorIs(w, err, sqlite3.CONSTRAINT, "it was answered from an old state")
				require.NotErrorIs(w, err, controlplane.ErrOutcomeUnknown)
				w.requireRows(old.SQL(), "SELECT * FROM t", "2")
			})
		})
	}
}

func TestAFailedCommandFailsAllOnTopOfItAndTheRestOfItsScript(t *testing.T) {
	simulated(t, func(w *world) {
		old := w.leader("CREATE TABLE t(v); CREATE TABLE u(v)")
		release := old.holdWrites()
		script := w.beginExec(old.SQL(), "INSERT INTO t VALUES ('lost'); INSERT INTO u VALUES ('after it')")
		onTop := w.beginExec(old.SQL(), "INSERT INTO u SELECT * FROM t")
		open := w.tx(old.SQL(), nil)
		w.exec(open, "INSERT INTO u SELECT * FROM t")

		// Another host writes and leaves, so the first leads again, and sends its command again.
		require.NoError(w, w.usurp(old, "INSERT INTO t VALUES ('kept')").Close())
		release()
		require.ErrorIs(w, <-onTop, controlplane.ErrConflict)
		require.ErrorIs(w, open.Commit(), controlplane.ErrConflict)
		require.ErrorIs(w, <-script, controlplane.ErrConflict)
		w.requireRows(old.exported(), "SELECT * FROM t UNION ALL SELECT * FROM u", "kept")
	})
}

func TestAConnectionForgetsThePagesAndTheSchemaOfADiscardedTransaction(t *testing.T) {
	// In each case both hosts leave SQLite's own counters at the same values.
	for name, c := range map[string]struct{ lost, kept, next, want string }{
		"pages":  {"UPDATE a SET v = 'lost'", "UPDATE a SET v = 'kept'", "UPDATE a SET v = v || '!'", "SELECT 'kept!' = v FROM a"},
		"schema": {"CREATE TABLE b(v); CREATE TABLE c(v)", "CREATE TABLE c(v); CREATE TABLE b(v)", "INSERT INTO b VALUES (1)", "SELECT count(*) FROM b"},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w *world) {
				old := w.leader("CREATE TABLE a(v); INSERT INTO a VALUES ('old')")
				conn := w.conn(old.SQL())
				w.exec(conn, "BEGIN IMMEDIATE; "+c.lost)
				prepared, err := conn.PrepareContext(w.Context(), c.next)
				require.NoError(w, err)
				require.NoError(w, w.usurp(old, "BEGIN; "+c.kept+"; COMMIT").Close())
				require.Error(w, w.try(conn, "COMMIT"))

				old.awaitLeading()
				_, err = prepared.ExecContext(w.Context())
				require.NoError(w, err)
				w.requireRows(old.exported(), c.want, "1")
			})
		})
	}
}

func TestASchemaThatWasDiscardedIsForgottenThoughTheCounterReturnsToWhatItWas(t *testing.T) {
	simulated(t, func(w *world) {
		old := w.leader("CREATE TABLE a(v)")
		conn := w.conn(old.SQL())
		release := old.holdWrites()
		lost := w.beginExec(old.SQL(), "BEGIN; CREATE TABLE b(v); CREATE TABLE c(v); COMMIT")
		w.exec(conn, "BEGIN IMMEDIATE; SELECT * FROM b; ROLLBACK")
		require.NoError(w, w.usurp(old, "CREATE TABLE c(v); CREATE TABLE b(v)").Close())
		release()
		require.Error(w, <-lost)

		old.awaitLeading()
		w.exec(conn, "INSERT INTO b VALUES (1)")
		w.requireRows(old.exported(), "SELECT count(*) FROM b", "1")
	})
}

func TestATransactionDoesNotRunOnTopOfOneThatHasBeenOvertaken(t *testing.T) {
	simulated(t, func(w *world) {
		h, overtaken := w.overtake()
		require.NoError(w, w.try(h.SQL(), "INSERT INTO theirs VALUES (1)"), "it ran on a state that leads nowhere")
		require.ErrorIs(w, <-overtaken, controlplane.ErrConflict)
		w.requireRows(h.exported(), "SELECT * FROM theirs", "1")
	})
}

// overtakenBlocks is about how many blocks the transaction of overtake writes.
const overtakenBlocks = 100

// overtake returns a leader whose only transaction takes one more second to fail, since a command
// of another host has come before it. That command has made the table theirs.
func (w *world) overtake() (h *host, overtaken <-chan error) {
	// A command from another bucket stands for what another host commits between two terms.
	elsewhere := newWorld(w.T)
	elsewhere.leader("CREATE TABLE theirs(v)")
	theirs := elsewhere.firstCommand()

	h = w.open().awaitLeading()
	h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Fault: faultstore.Delay(time.Second)})
	applied := begin(func() error {
		_, err := h.Node().Propose(w.Context(), theirs)
		return err
	})
	overtaken = w.beginExec(h.SQL(), fmt.Sprintf("CREATE TABLE ours AS SELECT randomblob(%d)", overtakenBlocks*pages.BlockSize))
	require.NoError(w, <-applied)
	return h, overtaken
}

// firstCommand returns the database's first command, without the replica's header.
func (w *world) firstCommand() []byte {
	log, err := commitlog.New(w.bucket.Provider(), name, commitlog.Options{})
	require.NoError(w, err)
	for entry, err := range log.Entries(w.Context(), 0) {
		require.NoError(w, err)
		if start := bytes.Index(entry.Data, []byte("sqlite")); start >= 0 {
			return entry.Data[start:]
		}
	}
	require.Fail(w, "the log has no command")
	return nil
}

func TestACallerWhoGivesUpOnACommitIsToldThatItMayHaveLanded(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v)")
		h.link.Inject(faultstore.Rule{Key: slots, Fault: faultstore.Delay(2 * time.Second)})
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		tx, err := h.SQL().BeginTx(ctx, nil)
		require.NoError(w, err)
		w.exec(tx, "INSERT INTO t VALUES (1)")
		require.ErrorIs(w, tx.Commit(), controlplane.ErrOutcomeUnknown)
		w.exec(h.SQL(), "INSERT INTO t VALUES (2)")
		w.requireRows(h.SQL(), "SELECT * FROM t", "1 2")
	})
}

func TestATransactionThatIsTooLargeFailsAloneAndSmallOnesAreNotMergedIntoIt(t *testing.T) {
	simulated(t, func(w *world) {
		w.limits.Command = 100 << 10
		w.limits.Merged = 10
		h := w.leader("CREATE TABLE t(v)")
		release := h.holdWrites()
		calls := []<-chan error{w.beginExec(h.SQL(), fill("t", 1, 10)), w.beginExec(h.SQL(), fill("t", 60, 1000)), w.beginExec(h.SQL(), fill("t", 60, 1000))}
		large := w.beginExec(h.SQL(), fill("t", 200, 1000))
		onTop := w.beginExec(h.SQL(), fill("t", 1, 10))
		release()
		for _, call := range calls {
			require.NoError(w, <-call)
		}
		require.ErrorIs(w, <-large, controlplane.ErrTooLarge)
		require.ErrorIs(w, <-onTop, controlplane.ErrConflict)
		w.requireRows(h.SQL(), "SELECT count(*) FROM t", "121")
	})
}

func TestAReaderKeepsItsStateThroughCommitsAndARestoreAndBlocksNobody(t *testing.T) {
	simulated(t, func(w *world) {
		w.sizes.WholeSnapshot = 1000
		leader := w.leader("CREATE TABLE t(v); " + fill("t", 100, 1000))
		var readers []*sql.Tx
		follower := w.follower()
		for _, h := range []*host{leader, follower} {
			reader := w.tx(h.SQL(), &sql.TxOptions{ReadOnly: true})
			w.requireRows(reader, "SELECT length(v) FROM t LIMIT 1", "1000")
			readers = append(readers, reader)
		}
		heal := follower.link.Inject(faultstore.Rule{Key: "/logs/", Fault: faultstore.LoseRequest()})
		rewrite := func(times int) {
			for range times {
				w.exec(leader.SQL(), "UPDATE t SET v = randomblob(999)")
				time.Sleep(time.Second)
			}
		}
		rewrite(8)
		heal()
		w.requireRows(follower.SQL(), "SELECT sum(length(v)) FROM t", "99900")

		for _, reader := range readers {
			w.requireRows(reader, "SELECT sum(length(v)) FROM t", "100000")
			require.ErrorIs(w, w.try(reader, "DELETE FROM t"), sqlite3.READONLY)
			require.NoError(w, reader.Commit())
		}
		used := []int64{leader.space.Used(), follower.space.Used()}
		rewrite(20)
		require.Equal(w, used, []int64{leader.space.Used(), follower.space.Used()}, "old pages are not used again")
	})
}

func TestAFollowerKnowsATableAndAColumnThatWereJustMade(t *testing.T) {
	simulated(t, func(w *world) {
		leader := w.leader("")
		conn := w.conn(w.follower().SQL())
		w.exec(leader.SQL(), "CREATE TABLE t(a); INSERT INTO t VALUES (1)")
		w.requireRows(conn, "SELECT * FROM t", "1")
		w.exec(leader.SQL(), "ALTER TABLE t ADD COLUMN b DEFAULT 2")
		w.requireRows(conn, "SELECT * FROM t", "1,2")
	})
}

func TestATransactionThatReadFirstCannotWriteOverANewerCommit(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v); INSERT INTO t VALUES (1)")
		conn := w.conn(h.SQL())
		w.exec(conn, "BEGIN; SELECT * FROM t; UPDATE t SET v = 2; COMMIT; BEGIN; SELECT * FROM t")
		w.exec(h.SQL(), "UPDATE t SET v = 3")
		err := w.try(conn, "UPDATE t SET v = v + 10")
		require.ErrorIs(w, err, controlplane.ErrConflict)
		require.ErrorIs(w, err, sqlite3.BUSY)
		w.exec(conn, "ROLLBACK")
		w.requireRows(conn, "SELECT * FROM t", "3")
	})
}

func TestRowsThatAreOpenDoNotGoOnIntoADiscardedState(t *testing.T) {
	simulated(t, func(w *world) {
		old := w.leader("CREATE TABLE t(v); INSERT INTO t VALUES (1), (2)")
		conn := w.conn(old.SQL())
		rows, err := conn.QueryContext(w.Context(), "SELECT * FROM t")
		require.NoError(w, err)
		defer rows.Close()
		require.True(w, rows.Next())
		w.exec(conn, "UPDATE t SET v = v * 10")
		w.usurp(old, "")
		require.Error(w, w.try(conn, "UPDATE t SET v = 'lost'"))
		require.False(w, rows.Next())
		require.Error(w, rows.Err())
	})
}

func TestAReadOnlyTransactionIsCurrentThoughPreparingItsFirstQueryReadsTheFile(t *testing.T) {
	simulated(t, func(w *world) {
		leader := w.leader("CREATE VIRTUAL TABLE notes USING fts5(body)")
		follower := w.follower()
		w.exec(leader.SQL(), "INSERT INTO notes VALUES ('tea')")
		tx := w.tx(follower.SQL(), &sql.TxOptions{ReadOnly: true})
		w.requireRows(tx, "SELECT count(*) FROM notes", "1")
		require.NoError(w, tx.Commit())
	})
}

func TestRowsLeftOpenAtARollbackShowNoStateThatMayBeDiscarded(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("CREATE TABLE t(v); INSERT INTO t VALUES (1)")
		h.holdWrites()
		w.beginExec(h.SQL(), "INSERT INTO t VALUES ('on its way')")
		conn := w.conn(h.SQL())
		w.exec(conn, "BEGIN IMMEDIATE")
		rows, err := conn.QueryContext(w.Context(), "SELECT * FROM t")
		require.NoError(w, err)
		defer rows.Close()
		require.True(w, rows.Next())
		w.exec(conn, "ROLLBACK")
		_, err = query(w.Context(), conn, "SELECT * FROM t")
		require.ErrorContains(w, err, "rolled back")
		require.False(w, rows.Next())
	})
}
