//go:build unix

package dbstory

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

const (
	// hostRole, as the first argument, makes the test binary a host.
	hostRole = "host"
	ttl      = 3 * time.Second
	// longestLife ends a host that its test has lost track of.
	longestLife = 30 * time.Minute
)

func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != hostRole {
		rig.MainSideBySide(m)
	}
	// So that a short story has many snapshots, in parts.
	layout.UsualLogSizes.WholeSnapshot = 16 << 10
	layout.UsualLogSizes.Part = 64 << 10
	fmt.Fprintln(os.Stderr, "ended:", serve(os.Args[2], os.Args[3]))
	os.Exit(1)
}

// serve makes transfers whenever it leads, and says what became of each.
func serve(url, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), longestLife)
	defer cancel()
	datastore, err := anystore.Open(ctx, url, controlplane.Options{})
	if err != nil {
		return err
	}
	bank, err := sqlitedb.Open(ctx, datastore.Provider(), "bank", sqlitedb.Options{Options: replica.Options{Address: name + ":1", TTL: ttl, Logger: slog.Default()}})
	if err != nil {
		return err
	}
	var tellers sync.WaitGroup
	for teller := range 3 {
		tellers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				time.Sleep(rand.N(200 * time.Millisecond))
				id := fmt.Sprintf("%s-%d-%d", name, teller, n)
				switch err := transfer(ctx, bank.SQL(), id); {
				case err == nil:
					fmt.Fprintln(os.Stderr, "committed", id)
				case errors.Is(err, replica.ErrStopped):
					cancel()
				case !errors.Is(err, controlplane.ErrOutcomeUnknown):
					fmt.Fprintln(os.Stderr, "refused", id)
				}
			}
		})
	}
	tellers.Wait()
	return bank.Close()
}

func transfer(ctx context.Context, db *sql.DB, id string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	payer, payee, amount := rand.N(10), rand.N(10), rand.N(50)
	if _, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + ?3 * ((id = ?2) - (id = ?1))", payer, payee, amount); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO transfers VALUES (?, ?, ?, ?, randomblob(200))", id, payer, payee, amount); err != nil {
		return err
	}
	return tx.Commit()
}
