package sqlitedb_test

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/replica"
)

// file returns an ordinary database of 100 rows. It is still open, with all of them in its -wal.
func (w *world) file() string {
	path := filepath.Join(w.TempDir(), "my data?#%20.db")
	db := plain(w.T, path)
	db.SetMaxOpenConns(1)
	w.exec(db, "PRAGMA page_size=1024; PRAGMA journal_mode=WAL; CREATE TABLE t(v); CREATE INDEX i ON t(v); "+fill("t", 100, 500))
	require.FileExists(w, path+"-wal")
	return path
}

func TestAnImportTakesAFileWithItsWALThroughSnapshotsToEveryHost(t *testing.T) {
	simulated(t, func(w *world) {
		w.limits.Staged = 3
		w.sizes.WholeSnapshot = 1000
		// The file's counter of changes to its schema is the same as this database's.
		leader := w.leader("CREATE TABLE gone(id INTEGER PRIMARY KEY AUTOINCREMENT); DROP TABLE gone")
		follower := w.follower()
		conn := w.conn(follower.SQL())
		w.requireRows(conn, "SELECT count(*) FROM sqlite_sequence", "0")
		require.ErrorIs(w, follower.Import(w.Context(), w.file()), replica.ErrNotLeader)

		leader.link.Inject(faultstore.Rule{Key: slots, Fault: faultstore.Delay(10 * time.Millisecond)})
		require.NoError(w, leader.Import(w.Context(), w.file()))
		w.exec(leader.SQL(), "INSERT INTO t VALUES (1)")
		w.requireRows(conn, "SELECT count(*) FROM t", "101")
		late := w.follower()
		w.requireRows(late.exported(), "SELECT count(*), journal_mode FROM t, pragma_journal_mode", "101,delete")
		require.Equal(w, leader.exportedBytes(), late.exportedBytes())
	})
}

func TestAnImportThatStopsAnywhereLeavesAllOrNothing(t *testing.T) {
	for stop, finished := time.Duration(0), false; !finished && !t.Failed(); stop++ {
		simulated(t, func(w *world) {
			w.limits.Staged = 10
			h := w.leader("")
			h.link.Inject(faultstore.Rule{Key: slots, Fault: faultstore.Delay(time.Second)})
			ctx, cancel := context.WithTimeout(w.Context(), stop*time.Second+time.Second/2)
			defer cancel()
			err := h.Import(ctx, w.file())
			finished = err == nil
			time.Sleep(time.Second)

			objects, failed := query(w.Context(), w.follower().SQL(), "SELECT count(*) FROM sqlite_schema")
			require.NoError(w, failed)
			if objects == "0" {
				require.ErrorIs(w, err, context.DeadlineExceeded)
				require.NotErrorIs(w, err, controlplane.ErrOutcomeUnknown)
				require.NoError(w, h.Import(w.Context(), w.file()))
			} else if !finished {
				require.ErrorIs(w, err, controlplane.ErrOutcomeUnknown)
			}
			w.requireRows(h.exported(), "SELECT count(*) FROM t", "100")
		})
	}
}

func TestAFileThatCannotBeImportedIsNamedWithItsCauseAndChangesNothing(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("")
		path := filepath.Join(w.TempDir(), "sound.db")
		w.exec(plain(w.T, path), "CREATE TABLE t(v); CREATE INDEX i ON t(v); INSERT INTO t VALUES ('needle'); "+fill("t", 100, 500))
		sound, err := os.ReadFile(path)
		require.NoError(w, err)

		for says, contents := range map[string][]byte{
			"the file is empty":     nil,
			"is no SQLite database": []byte("CREATE TABLE t(v);\nINSERT INTO t VALUES (1);\n"),
			"the file is damaged":   sound[:len(sound)/2],
			"missing from index":    bytes.Replace(sound, []byte("needle"), []byte("noodle"), 1),
		} {
			bad := filepath.Join(w.TempDir(), "bad.db")
			require.NoError(w, os.WriteFile(bad, contents, 0o600))
			err := h.Import(w.Context(), bad)
			require.ErrorContains(w, err, says)
			require.ErrorContains(w, err, "bad.db")
		}
		for says, script := range map[string]string{
			"must be in UTF-8":     "PRAGMA encoding='UTF-16'; CREATE TABLE t(v)",
			"no such module: fts4": "CREATE TABLE t(v); PRAGMA writable_schema=ON; INSERT INTO sqlite_schema VALUES ('table', 'old', 'old', 0, 'CREATE VIRTUAL TABLE old USING fts4(v)')",
		} {
			unusable := filepath.Join(w.TempDir(), "unusable.db")
			w.exec(plain(w.T, unusable), script)
			require.ErrorContains(w, h.Import(w.Context(), unusable), says)
		}
		require.ErrorIs(w, h.Import(w.Context(), path+".typo"), fs.ErrNotExist)
		require.ErrorContains(w, h.Import(w.Context(), w.TempDir()), "not a regular file")
		require.Empty(w, h.exportedBytes())

		w.exec(h.SQL(), "CREATE TABLE mine(v)")
		err = h.Import(w.Context(), path)
		require.ErrorIs(w, err, controlplane.ErrConflict)
		require.ErrorContains(w, err, `it has "mine"`)
		w.exec(h.SQL(), "INSERT INTO mine VALUES (1)")
	})
}
