//go:build bench

package bench

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/litestream"
	litestreams3 "github.com/benbjohnson/litestream/s3"
	sqlite "github.com/ncruces/go-sqlite3/driver"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

const ordersSchema = "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, item TEXT); CREATE INDEX by_customer ON orders(customer)"

func openDatabase(t *testing.T, d *controlplane.Datastore, dir string) *sqlitedb.DB {
	db, err := sqlitedb.Open(t.Context(), d.Provider(), "shop", sqlitedb.Options{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func execute(t *testing.T, db *sql.DB, script string) {
	_, err := db.ExecContext(t.Context(), script)
	require.NoError(t, err)
}

// insertOrder returns the work of one small, indexed insert.
func insertOrder(t *testing.T, db *sql.DB) func() error {
	return func() error {
		_, err := db.ExecContext(t.Context(), "INSERT INTO orders(customer, item) VALUES (?, ?)", rand.N(1_000_000), "one pot of green tea")
		return err
	}
}

// fillOrders adds about that many MiB, in rows of 1 KiB, and waits for the snapshots that this makes due.
func fillOrders(t *testing.T, db *sqlitedb.DB, mebibytes int) {
	for left := mebibytes; left > 0; left -= 32 {
		execute(t, db.SQL(), fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < %d)
			INSERT INTO orders(customer, item) SELECT abs(random() %% 1000000), randomblob(990) FROM n`, min(left, 32)*1024))
	}
	awaitSnapshot(t, db)
}

func awaitSnapshot(t *testing.T, db *sqlitedb.DB) {
	time.Sleep(100 * time.Millisecond)
	require.Eventually(t, func() bool { return !db.Node().Status().Compacting }, 10*time.Minute, 10*time.Millisecond)
}

func benchDatabase(t *testing.T) {
	table := newTable("SQLite, at 20 ms", "Work", "On", "Measured", "Target", "Met", "Litestream, made to wait for each upload")
	t.Run("commits", func(t *testing.T) { benchCommits(t, table) })
	t.Run("reads", func(t *testing.T) { benchPointReads(t, table) })
	t.Run("large", func(t *testing.T) { benchLargeDatabase(t, table) })
	t.Run("space", func(t *testing.T) { benchSpace(t, table) })
	table.print()
}

// litestreamInsert returns the same work on an ordinary file in WAL mode, which is not flushed,
// followed by a wait until Litestream has uploaded it.
func litestreamInsert(t *testing.T, site *rig.Site) func() error {
	path := filepath.Join(t.TempDir(), "shop.db")
	db, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	execute(t, db, ordersSchema)

	client := litestreams3.NewReplicaClient()
	client.Bucket, client.Path, client.Endpoint, client.Region, client.ForcePathStyle = site.Bucket, "litestream", site.Endpoint, "us-east-1", true
	client.AccessKeyID, client.SecretAccessKey = os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
	replicated := litestream.NewDB(path)
	replicated.MonitorInterval = 0
	replicated.Replica = litestream.NewReplicaWithClient(replicated, client)
	replicated.Replica.MonitorEnabled = false
	require.NoError(t, replicated.Open())
	t.Cleanup(func() {
		require.NoError(t, replicated.Close(context.Background()))
		require.NoError(t, db.Close())
	})
	require.NoError(t, replicated.SyncAndWait(t.Context()))

	insert := insertOrder(t, db)
	return func() error {
		if err := insert(); err != nil {
			return err
		}
		return replicated.SyncAndWait(t.Context())
	}
}

func benchCommits(t *testing.T, table *table) {
	w := wireTo(t, newMinIO(t))
	db := openDatabase(t, w.Open(t), t.TempDir())
	execute(t, db.SQL(), ordersSchema)
	insert, appendOne, theirs := insertOrder(t, db.SQL()), bareAppend(t, w.Open(t)), litestreamInsert(t, w.Site)

	one := w.inTurns(t, 101, insert, appendOne, theirs)
	slower := ratio(one[0].elapsed, one[1].elapsed)
	table.add("One writer's commit", "MinIO", fmt.Sprintf("%s, %s a bare append", one[0].timed(), times(slower)),
		"1 request, ≤ 1.1×, ≤ Litestream", verdict(one[0].requests == 1 && slower <= 1.1 && one[0].elapsed <= one[2].elapsed), one[2].timed())
	rates := ratesInTurns(t, insert, appendOne)
	table.add("256 writers", "MinIO", fmt.Sprintf("%s a second, %s the log's own rate", count(int(rates[0])), times(rates[0]/rates[1])),
		"≥ 0.5×", verdict(rates[0]/rates[1] >= 0.5), count(int(together(t, 256, 4, theirs)))+" a second")
}

func benchPointReads(t *testing.T, table *table) {
	const rows, reads = 10 * 1024, 2000
	db := openDatabase(t, rig.New(t, rig.Memory).Open(t), t.TempDir())
	execute(t, db.SQL(), ordersSchema)
	fillOrders(t, db, 10)
	file, err := os.Create(filepath.Join(t.TempDir(), "plain.db"))
	require.NoError(t, err)
	require.NoError(t, db.Export(t.Context(), file))
	require.NoError(t, file.Close())
	plain, err := sqlite.Open(file.Name())
	require.NoError(t, err)
	defer plain.Close()

	var took [2][]time.Duration
	for round := range 21 {
		for i := range turns(round, 2) {
			pool, start := []*sql.DB{db.Stale(), plain}[i], time.Now()
			for range reads {
				var customer int
				require.NoError(t, pool.QueryRowContext(context.Background(), "SELECT customer FROM orders WHERE id = ?", 1+rand.N(rows)).Scan(&customer))
			}
			took[i] = append(took[i], time.Since(start)/reads)
		}
	}
	slower := ratio(median(took[0]), median(took[1]))
	table.add("A point read from Stale", "the disk", fmt.Sprintf("%.1f µs, %s a plain file's", median(took[0]).Seconds()*1e6, times(slower)), "≤ 1.5×", verdict(slower <= 1.5), none)
}

func benchLargeDatabase(t *testing.T, table *table) {
	var sites [2]*rig.Site
	var databases [2]*sqlitedb.DB
	var inserts []func() error
	for i, size := range []int{1024, 10} {
		sites[i] = newMinIO(t)
		databases[i] = openDatabase(t, far(t, sites[i]), t.TempDir())
		execute(t, databases[i].SQL(), ordersSchema)
		fillOrders(t, databases[i], size)
		inserts = append(inserts, insertOrder(t, databases[i].SQL()))
	}
	const rounds = 51
	before := bytesOfLog(t, sites[0].Open(t))
	took := wireTo(t, sites[0]).inTurns(t, rounds, inserts...)
	sent := (bytesOfLog(t, sites[0].Open(t)) - before) / rounds
	slower := ratio(took[0].elapsed, took[1].elapsed)
	table.add("One small insert into 1 GiB", "MinIO", fmt.Sprintf("%s sent; %s, %s one into 10 MiB", kilobytes(sent), duration(took[0].elapsed), times(slower)),
		"< 4 KiB, as fast", verdict(sent < 4<<10 && slower <= 1.05), none)

	// A new host's log may hold as much again as its snapshot, and all of that is its download.
	var downloaded atomic.Int64
	counted := rig.Intercept(far(t, sites[0]), controlplane.Options{}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Is(rig.Read, "/parts/") {
			downloaded.Add(1)
		}
		return do(ctx)
	})
	download := timeToDownloadLog(t, far(t, sites[0]), "shop")
	start := time.Now()
	var follower *sqlitedb.DB
	grown := heapGrowth(func() { follower = openDatabase(t, counted, t.TempDir()) })
	ready := time.Since(start)
	table.add("A new host, with 1 GiB", "MinIO", fmt.Sprintf("%s, %s the download; the heap grows by %s", duration(ready), times(ratio(ready, download)), mebibytes(grown)),
		"≤ 1.5×, < 150 MiB", verdict(ratio(ready, download) <= 1.5 && grown < 150<<20), none)

	require.Error(t, follower.Node().AwaitLeader(t.Context()))
	downloaded.Store(0)
	start = time.Now()
	require.NoError(t, databases[0].Close())
	require.Eventually(t, func() bool { return insertOrder(t, follower.SQL())() == nil }, time.Minute, 5*time.Millisecond)
	table.add("Takeover by that host, after a clean stop", "MinIO", fmt.Sprintf("%s, %d parts downloaded", duration(time.Since(start)), downloaded.Load()),
		"no download", verdict(downloaded.Load() == 0), none)
}

func bytesOfLog(t *testing.T, d *controlplane.Datastore) (total int64) {
	sizes, err := private.Of(d).RecordSizes(t.Context(), layout.Logs)
	require.NoError(t, err)
	for _, size := range sizes {
		total += size
	}
	return total
}

// scratchIn returns the size of this process's open files in a folder, which have no names there.
func scratchIn(t *testing.T, dir string) (total int64) {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // it may have been closed since
		if info, err := os.Stat(descriptor); err == nil && strings.HasPrefix(target, dir) {
			total += info.Size()
		}
	}
	return total
}

// benchSpace rewrites random rows of a database of constant size, one commit after another.
func benchSpace(t *testing.T, table *table) {
	const commits, size = 100_000, 10
	d, dir := rig.New(t, rig.Memory).Open(t), t.TempDir()
	db := openDatabase(t, d, dir)
	execute(t, db.SQL(), ordersSchema)
	fillOrders(t, db, size)
	var bucket int64
	for n := range commits {
		_, err := db.SQL().ExecContext(t.Context(), "UPDATE orders SET customer = ?, item = randomblob(990) WHERE id = ?", rand.N(1_000_000), 1+rand.N(size*1024))
		require.NoError(t, err)
		if n%100 == 0 {
			bucket = max(bucket, bytesOfLog(t, d))
		}
	}
	var database int64
	require.NoError(t, db.SQL().QueryRowContext(t.Context(), "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").Scan(&database))
	scratch := scratchIn(t, dir)
	table.add("100,000 commits on 10 MiB: the most space used", "memory", fmt.Sprintf("scratch %s the database, bucket %s", times(ratio(scratch, database)), times(ratio(bucket, database))),
		"≤ 2×, ≤ 5×", verdict(scratch <= 2*database && bucket <= 5*database), none)
}
