package sqlitedb_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/memfile"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

// TestSimulation runs a bank on three hosts, in fake time and under every kind of fault.
// BUCKETPLANE_SEED repeats one seed.
//
// The hosts run transfers, changes of schema and VACUUM in real SQLite. Every acknowledged
// transaction must be there and no refused one, no reader may see a wrong sum, and at the end
// every host's export must be the same file, and pass integrity_check.
func TestSimulation(t *testing.T) {
	storm.Run(t, storm.Plan{Lasts: faultsLast, PageSize: 50, Seeds: 100, TortureSeeds: 10_000, Simulate: simulate, MustHappen: []string{
		"transfer", "schema change", "vacuum", "import", "refused", "not committed", "unknown outcome", "current read", "stale read", "export",
		"forced release", "compacted", "restored",
	}})
}

const (
	faultsLast = 6 * time.Second
	accounts   = 4
	money      = 100 * accounts
)

// Every transaction leaves its number in done, which is how it is known to be there.
var bankSchema = fmt.Sprintf(`PRAGMA page_size=1024; BEGIN;
CREATE TABLE accounts(id INTEGER PRIMARY KEY, balance CHECK (balance >= 0));
CREATE TABLE done(number INTEGER PRIMARY KEY, payer, payee, amount, padding);
INSERT INTO accounts WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i+1 FROM n WHERE i+1 < %d) SELECT i, %d FROM n; COMMIT`, accounts, money/accounts)

// audit gives the sum, how many balances differ from what the transfers explain, how many tables
// differ from what the schema changes explain, and the numbers of the transactions.
const audit = `SELECT (SELECT sum(balance) FROM accounts),
	(SELECT count(*) FROM accounts WHERE balance != 100 + (SELECT total(amount) FROM done WHERE payee = id) - (SELECT total(amount) FROM done WHERE payer = id)),
	(SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND name GLOB 'side*') - (SELECT count(*) FROM done WHERE amount IS NULL),
	(SELECT coalesce(group_concat(number, ' '), '') FROM done)`

// bank is one seed's world.
type bank struct {
	*storm.Storm
	dir   string
	seats [3]atomic.Pointer[branch]
	over  context.Context

	mu           sync.Mutex
	numbers      int
	acknowledged []string
	refused      []string
}

// branch is one life of a process.
type branch struct {
	*sqlitedb.DB
	name string
}

func simulate(w *storm.Storm) {
	over, end := context.WithCancel(w.Context())
	b := &bank{Storm: w, dir: w.TempDir(), over: over}
	b.found()
	var hosts, actors sync.WaitGroup
	luck := func(n int) *rand.Rand { return rand.New(rand.NewPCG(b.Seed, uint64(n))) }
	for seat := range b.seats {
		hosts.Go(func() { b.fillSeat(seat, luck(seat)) })
	}
	for n, actor := range []func(*rand.Rand){b.write, b.write, b.write, b.write, b.read, b.operate} {
		actors.Go(func() {
			for random := luck(10 + n); !b.Calm(); {
				actor(random)
			}
		})
	}
	actors.Wait()
	b.checkTheEnd()
	end()
	hosts.Wait()
}

func (b *bank) open(ctx context.Context, p controlplane.Provider, o replica.Options) (*sqlitedb.DB, error) {
	sizes := layout.LogSizes{Block: 8, SweepStep: 5, WholeSnapshot: 2000, Part: 2500, Snapshot: 1 << 30}
	o.TTL = 3 * time.Second
	limits := state.Limits{Command: 1 << 20, Merged: 6, Staged: 1}
	return sqlitedb.OpenIn(ctx, storm.WithLogSizes(p, sizes), name, sqlitedb.Options{Options: o, Dir: b.dir}, &memfile.Space{}, limits)
}

// found makes the bank before the faults begin, by SQL or from a file.
func (b *bank) found() {
	db, err := b.open(b.Context(), b.Bucket.Provider(), replica.Options{})
	assert.NoError(b, err)
	if b.Seed%4 > 0 {
		_, err = db.SQL().ExecContext(b.Context(), bankSchema)
	} else {
		path := filepath.Join(b.dir, "bank.db")
		err = errors.Join(withFile(path, func(file *sqlite3.Conn) error { return file.Exec("PRAGMA synchronous=OFF;" + bankSchema) }), db.Import(b.Context(), path))
		b.Note("admin", "import", "")
	}
	assert.NoError(b, errors.Join(err, db.Close()))
}

func withFile(path string, use func(*sqlite3.Conn) error) error {
	file, err := sqlite3.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// fillSeat runs one process after another.
func (b *bank) fillSeat(seat int, random *rand.Rand) {
	for b.over.Err() == nil {
		p := b.NewProcess(fmt.Sprint("h", seat), random.Uint64(), 1+2*random.IntN(2))
		p.Spared = 1 + b.Seed%3*6
		life, end := context.WithCancel(b.over)
		if soon := storm.Between(random, 0, 5*time.Second); b.Elapsed()+soon < faultsLast {
			switch random.IntN(6) {
			case 0:
				p.CrashAfter(soon)
				time.AfterFunc(soon+time.Millisecond, end)
			case 1:
				time.AfterFunc(soon, end)
			case 2, 3:
				p.PauseAfter(soon, storm.Between(random, 0, 6*time.Second))
			}
		}
		logger := b.Noting(p.Name, map[string]string{"compacted a log": "compacted", "restored a snapshot": "restored"})
		db, err := b.open(life, p.Provider(), replica.Options{Address: fmt.Sprintf("h%d:1", seat), Logger: logger})
		if err == nil {
			b.seats[seat].Store(&branch{db, p.Name})
			<-life.Done()
			err = db.Close()
		}
		if err != nil && !p.Crashed() && !errors.Is(err, context.Canceled) {
			b.Violate(p.Name, "a host ended by itself: "+err.Error())
			<-b.over.Done()
		}
		end()
	}
}

// pick returns any host that has been opened, and more often one that thinks that it leads.
func (b *bank) pick(random *rand.Rand, tries int) *branch {
	for {
		time.Sleep(storm.Between(random, time.Millisecond, 400*time.Millisecond))
		for try := 1; try <= tries; try++ {
			if h := b.seats[random.IntN(len(b.seats))].Load(); h != nil && (try == tries || h.Node().Status().Leader) {
				return h
			}
		}
	}
}

func (b *bank) patience(random *rand.Rand) (context.Context, context.CancelFunc) {
	if random.IntN(8) == 0 {
		return context.WithTimeout(b.Context(), storm.Between(random, 0, 200*time.Millisecond))
	}
	return context.WithTimeout(b.Context(), storm.Between(random, time.Second, 8*time.Second))
}

func (b *bank) write(random *rand.Rand) {
	h := b.pick(random, 6)
	ctx, cancel := b.patience(random)
	defer cancel()
	b.mu.Lock()
	b.numbers++
	number := fmt.Sprint(b.numbers)
	earlier := slices.Clone(b.acknowledged)
	b.mu.Unlock()

	event := "transfer"
	var err error
	switch payer, payee, amount := random.IntN(accounts), random.IntN(accounts), random.IntN(120); random.IntN(10) {
	case 0:
		if _, err := h.SQL().ExecContext(ctx, "VACUUM"); b.checkFailure(h, err) {
			b.Note(h.name, "vacuum", "")
		}
		return
	case 1:
		b.auditAsAWriter(ctx, h, earlier)
		return
	case 2, 3:
		event = "schema change"
		err = inTransaction(ctx, h, random, "CREATE TABLE side"+number+"(v)", "CREATE INDEX by"+number+" ON done(amount)",
			"INSERT INTO side"+number+" VALUES (1)", "INSERT INTO done(number) VALUES ("+number+")")
	default:
		err = inTransaction(ctx, h, random,
			fmt.Sprintf("UPDATE accounts SET balance = balance + %d WHERE id = %d", amount, payee),
			fmt.Sprintf("UPDATE accounts SET balance = balance - %d WHERE id = %d", amount, payer),
			fmt.Sprintf("INSERT INTO done VALUES (%s, %d, %d, %d, randomblob(%d))", number, payer, payee, amount, random.IntN(2)*random.IntN(3000)))
	}

	b.checkFailure(h, err)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case err == nil:
		b.Note(h.name, event, number)
		b.acknowledged = append(b.acknowledged, number)
	case errors.Is(err, controlplane.ErrOutcomeUnknown):
		b.Note(h.name, "unknown outcome", number)
	case errors.Is(err, sqlite3.CONSTRAINT_CHECK):
		b.Note(h.name, "refused", number)
		b.refused = append(b.refused, number)
	default:
		b.Note(h.name, "not committed", number+": "+err.Error())
		b.refused = append(b.refused, number)
	}
}

// inTransaction runs statements as one script, through BeginTx, or one by one on a connection.
func inTransaction(ctx context.Context, h *branch, random *rand.Rand, statements ...string) error {
	switch random.IntN(3) {
	case 0:
		_, err := h.SQL().ExecContext(ctx, "BEGIN IMMEDIATE;"+strings.Join(statements, ";")+";COMMIT")
		return err
	case 1:
		return withTx(ctx, h.SQL(), nil, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, strings.Join(statements, ";"))
			return err
		})
	}
	conn, err := h.SQL().Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer func() { _, _ = conn.ExecContext(context.Background(), "ROLLBACK") }() // there may be nothing to roll back
	for _, statement := range slices.Concat([]string{"BEGIN IMMEDIATE"}, statements, []string{"COMMIT"}) {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
		time.Sleep(storm.Between(random, 0, 10*time.Millisecond))
	}
	return nil
}

// withTx gives the transaction a context that never ends. When one does, database/sql waits on a
// mutex, where fake time would stop.
func withTx(ctx context.Context, pool *sql.DB, o *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := pool.BeginTx(context.WithoutCancel(ctx), o)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // the failure is what counts
		return err
	}
	return tx.Commit()
}

// checkFailure holds that no fault makes SQLite see damage, and reports whether err is nil.
func (b *bank) checkFailure(h *branch, err error) bool {
	if errors.Is(err, sqlite3.CORRUPT) || errors.Is(err, sqlite3.ERROR) || errors.Is(err, sqlite3.MISUSE) || errors.Is(err, sqlite3.CONSTRAINT_PRIMARYKEY) {
		b.Violate(h.name, "SQLite has met a state that never was: "+err.Error())
	}
	return err == nil
}

// books is what the audit found.
type books struct {
	sum, unexplainedBalances, unexplainedTables int
	numbers                                     string
}

func (k *books) scan(row *sql.Row) error {
	return row.Scan(&k.sum, &k.unexplainedBalances, &k.unexplainedTables, &k.numbers)
}

// check holds that the books are sound, have some transactions, and have none that was refused.
func (b *bank) check(who string, k books, required []string) {
	if k.sum != money || k.unexplainedBalances != 0 || k.unexplainedTables != 0 {
		b.Violate(who, fmt.Sprintf("the books are wrong: %+v", k))
	}
	present := strings.Fields(k.numbers)
	for _, number := range required {
		if !slices.Contains(present, number) {
			b.Violate(who, "transaction "+number+" was acknowledged, and is missing")
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, number := range b.refused {
		if slices.Contains(present, number) {
			b.Violate(who, "transaction "+number+" was refused, and is there")
		}
	}
}

// auditAsAWriter reads in a write transaction that changes nothing, whose rows hold if it commits.
func (b *bank) auditAsAWriter(ctx context.Context, h *branch, earlier []string) {
	conn, err := h.SQL().Conn(ctx)
	if err != nil {
		return
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, "BEGIN IMMEDIATE"); err != nil {
		return
	}
	defer func() { _, _ = conn.ExecContext(context.Background(), "ROLLBACK") }() // there may be nothing to roll back
	var k books
	if !b.checkFailure(h, k.scan(conn.QueryRowContext(ctx, audit))) {
		return
	}
	if _, err := conn.ExecContext(ctx, "COMMIT"); err == nil {
		b.witness(h.name, k, earlier)
	}
}

// witness checks what a reader has seen, which no later current read may then lack.
func (b *bank) witness(who string, k books, required []string) {
	b.check(who, k, required)
	b.mu.Lock()
	defer b.mu.Unlock()
	for number := range strings.FieldsSeq(k.numbers) {
		if !slices.Contains(b.acknowledged, number) {
			b.acknowledged = append(b.acknowledged, number)
		}
	}
}

func (b *bank) read(random *rand.Rand) {
	h := b.pick(random, 1)
	ctx, cancel := b.patience(random)
	defer cancel()
	b.mu.Lock()
	pool, event, required := h.SQL(), "current read", slices.Clone(b.acknowledged)
	b.mu.Unlock()
	if random.IntN(3) == 0 {
		pool, event, required = h.Stale(), "stale read", nil
	}
	var k books
	var err error
	if random.IntN(2) == 0 {
		err = k.scan(pool.QueryRowContext(ctx, audit))
	} else {
		err = withTx(ctx, pool, &sql.TxOptions{ReadOnly: true}, func(tx *sql.Tx) error { return b.auditTwice(ctx, h, tx, &k) })
	}
	if b.checkFailure(h, err) {
		b.Note(h.name, event, k.numbers)
		b.witness(h.name, k, required)
	}
}

// auditTwice holds that a transaction which reads keeps one state, while others commit.
func (b *bank) auditTwice(ctx context.Context, h *branch, tx *sql.Tx, k *books) error {
	var again books
	if err := k.scan(tx.QueryRowContext(ctx, audit)); err != nil {
		return err
	}
	time.Sleep(200 * time.Millisecond)
	err := again.scan(tx.QueryRowContext(ctx, audit))
	if err == nil && again != *k {
		b.Violate(h.name, fmt.Sprintf("a reader saw %+v, and then %+v", *k, again))
	}
	return err
}

// operate releases the lease by force, so that leaders overlap.
func (b *bank) operate(random *rand.Rand) {
	time.Sleep(storm.Between(random, 0, 3*time.Second))
	l, err := lease.New(b.Bucket.Provider(), lease.Options{Name: name})
	assert.NoError(b, err)
	if status, err := l.Inspect(b.Context()); err == nil && status.State == lease.Held && l.ForceRelease(b.Context(), status.Fence) == nil {
		b.Note("admin", "forced release", fmt.Sprint(status.Fence))
	}
}

// checkTheEnd holds that every host comes to export the same file, which is sound. A command whose
// caller has given up may still land, so the hosts get a few tries to agree.
func (b *bank) checkTheEnd() {
	ctx, cancel := context.WithTimeout(b.Context(), 2*time.Minute)
	defer cancel()
	for ctx.Err() == nil {
		var exports [len(b.seats)]bytes.Buffer
		agree := true
		for seat := range b.seats {
			h := b.seats[seat].Load()
			agree = agree && h != nil && h.Export(ctx, &exports[seat]) == nil && bytes.Equal(exports[seat].Bytes(), exports[0].Bytes())
		}
		if agree {
			b.Note("end", "export", "")
			b.checkFile(exports[0].Bytes())
			return
		}
		time.Sleep(2 * time.Second)
	}
	b.Violate("end", "the hosts do not export the same file")
}

func (b *bank) checkFile(exported []byte) {
	path := filepath.Join(b.dir, "exported.db")
	assert.NoError(b, os.WriteFile(path, exported, 0o600))
	err := withFile(path, func(file *sqlite3.Conn) error {
		row, _, err := file.Prepare(audit + ", (SELECT group_concat(integrity_check) FROM pragma_integrity_check)")
		if err != nil {
			return err
		}
		if row.Step() {
			b.check("end", books{row.ColumnInt(0), row.ColumnInt(1), row.ColumnInt(2), row.ColumnText(3)}, b.acknowledged)
			if verdict := row.ColumnText(4); verdict != "ok" {
				b.Violate("end", "the export is damaged: "+verdict)
			}
		}
		return errors.Join(row.Err(), row.Close())
	})
	if err != nil {
		b.Violate("end", "the export cannot be read: "+err.Error())
	}
}
