package sqlitedb_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sqlite "github.com/ncruces/go-sqlite3/driver"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/memfile"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

func TestMain(m *testing.M) {
	storm.RepeatJitter()
	rig.MainSideBySide(m)
}

const (
	name  = "shop"
	slots = "/logs/shop/slots/"
)

// world is one datastore, and the hosts that use its database.
type world struct {
	*testing.T
	bucket *controlplane.Datastore
	sizes  layout.LogSizes
	limits state.Limits
}

// simulated runs a scenario in memory, in fake time.
func simulated(t *testing.T, scenario func(*world)) {
	synctest.Test(t, func(t *testing.T) { scenario(newWorld(t)) })
}

// newWorld is for a test in fake time.
func newWorld(t *testing.T) *world {
	t.Cleanup(func() { time.Sleep(time.Minute) }) // for a release that outlasts its node
	return &world{T: t, bucket: faultstore.New(faultstore.Config{}), sizes: layout.UsualLogSizes, limits: state.UsualLimits}
}

// host is one process, which does not retry its requests.
type host struct {
	*sqlitedb.DB
	w     *world
	link  *faultstore.Handle
	space *memfile.Space
}

func (w *world) tryOpen() (*host, error) {
	h := &host{w: w, link: faultstore.Open(w.bucket, controlplane.Options{Attempts: 1}), space: &memfile.Space{}}
	var err error
	h.DB, err = sqlitedb.OpenIn(w.Context(), storm.WithLogSizes(h.link.Provider(), w.sizes), name, sqlitedb.Options{}, h.space, w.limits)
	if err == nil {
		w.Cleanup(func() { _ = h.Close() }) // the test has looked at the cause, if it matters
	}
	return h, err
}

func (w *world) open() *host {
	w.Helper()
	h, err := w.tryOpen()
	require.NoError(w, err)
	return h
}

// leader opens the database, and runs a script on it.
func (w *world) leader(script string) *host {
	w.Helper()
	h := w.open().awaitLeading()
	w.exec(h.SQL(), script)
	return h
}

func (w *world) follower() *host {
	w.Helper()
	h := w.open()
	require.ErrorIs(w, h.Node().AwaitLeader(w.Context()), replica.ErrNotLeader)
	return h
}

func (h *host) awaitLeading() *host {
	h.w.Helper()
	for start := time.Now(); !h.Node().Status().Leader; time.Sleep(10 * time.Millisecond) {
		require.Less(h.w, time.Since(start), 5*time.Minute, "the host never leads")
	}
	return h
}

// usurp has a new host take over from a leader that goes on thinking that it leads, and run a script.
func (w *world) usurp(old *host, script string) *host {
	w.Helper()
	old.link.Inject(faultstore.Rule{Key: "/leases/", Fault: faultstore.Delay(2 * time.Second)})
	l, err := lease.New(w.bucket.Provider(), lease.Options{Name: name})
	require.NoError(w, err)
	status, err := l.Inspect(w.Context())
	require.NoError(w, err)
	require.NoError(w, l.ForceRelease(w.Context(), status.Fence))
	return w.leader(script)
}

// holdWrites keeps a host's commands from the bucket until release is called.
func (h *host) holdWrites() (release func()) {
	held := make(chan struct{})
	release = sync.OnceFunc(func() { close(held) })
	h.w.Cleanup(release)
	h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
		<-held
		return send(ctx)
	}})
	return release
}

func (h *host) slotWrites() (count int) {
	for _, r := range h.link.Requests() {
		if r.Op == faultstore.Write && strings.Contains(r.Key, slots) {
			count++
		}
	}
	return count
}

// handle is a pool, a connection or a transaction.
type handle interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) // any: as database/sql has it
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func (w *world) exec(on handle, script string) {
	w.Helper()
	require.NoError(w, w.try(on, script))
}

func (w *world) try(on handle, script string) error {
	_, err := on.ExecContext(w.Context(), script)
	return err
}

// begin starts a call, and lets it get as far as it can without time passing.
func begin(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func (w *world) beginExec(on handle, script string) <-chan error {
	return begin(func() error { return w.try(on, script) })
}

// query returns rows as text, with commas between values and spaces between rows.
func query(ctx context.Context, on handle, text string) (string, error) {
	rows, err := on.QueryContext(ctx, text)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return "", err
	}
	var lines []string
	for rows.Next() {
		values := make([]any, len(columns)) // any: as Scan demands
		for i := range values {
			values[i] = &values[i]
		}
		if err := rows.Scan(values...); err != nil {
			return "", err
		}
		var cells []string
		for _, value := range values {
			cells = append(cells, fmt.Sprint(value))
		}
		lines = append(lines, strings.Join(cells, ","))
	}
	return strings.Join(lines, " "), rows.Err()
}

func (w *world) requireRows(on handle, text, want string) {
	w.Helper()
	got, err := query(w.Context(), on, text)
	require.NoError(w, err)
	require.Equal(w, want, got)
}

func (w *world) conn(pool *sql.DB) *sql.Conn {
	conn, err := pool.Conn(w.Context())
	require.NoError(w, err)
	w.Cleanup(func() { _ = conn.Close() }) // it may be broken, or closed
	return conn
}

func (w *world) tx(pool *sql.DB, o *sql.TxOptions) *sql.Tx {
	w.Helper()
	tx, err := pool.BeginTx(w.Context(), o)
	require.NoError(w, err)
	return tx
}

// plain opens an ordinary SQLite file.
func plain(t *testing.T, path string) *sql.DB {
	db, err := sqlite.Open(path, fts5.Register)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func (h *host) exportedBytes() []byte {
	h.w.Helper()
	var file bytes.Buffer
	require.NoError(h.w, h.Export(h.w.Context(), &file))
	return file.Bytes()
}

// exported returns the host's export, as a plain database that passes its check.
func (h *host) exported() *sql.DB {
	h.w.Helper()
	path := filepath.Join(h.w.TempDir(), "exported.db")
	require.NoError(h.w, os.WriteFile(path, h.exportedBytes(), 0o600))
	db := plain(h.w.T, path)
	h.w.requireRows(db, "PRAGMA integrity_check", "ok")
	return db
}

// fill returns a statement that inserts rows of random bytes into a table of one column.
func fill(table string, rows, size int) string {
	return fmt.Sprintf("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < %d) INSERT INTO %s SELECT randomblob(%d) FROM n", rows, table, size)
}
