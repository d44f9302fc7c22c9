// Command ledger shows how to guard a SQLite commit log with the writer lease.
// Run any number of them on one datastore and one database. They take turns, and
// one that was paused past its turn cannot commit.
//
//	go run . -datastore ./datastore -db commits.db
//
// It prints a line for each step, with the fence. A commit is acknowledged once
// its "committed" line is out.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/lease"
)

var (
	url     = flag.String("datastore", "", "the datastore's `URL`")
	path    = flag.String("db", "commits.db", "the database's `file`")
	ttl     = flag.Duration("ttl", 30*time.Second, "how long others wait for a silent holder")
	turns   = flag.Int("turns", 1, "how often to take the lease")
	commits = flag.Int("commits", 3, "how many commits to make in a turn")
	work    = flag.Duration("work", time.Second, "how long an entry takes to prepare")
	rest    = flag.Duration("rest", time.Second, "how long to leave the lease to others between turns")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	datastore, err := anystore.Open(ctx, *url, controlplane.Options{})
	if err != nil {
		return err
	}
	defer datastore.Close()
	db, err := openCommitLog(*path)
	if err != nil {
		return err
	}
	defer db.Close()

	// Floor keeps fences rising even if the bucket's records are lost.
	writer, err := lease.New(datastore.Provider(), lease.Options{TTL: *ttl, Floor: db.fence})
	if err != nil {
		return err
	}
	failures := 0
	for turn := 0; turn < *turns && ctx.Err() == nil; turn++ {
		if turn > 0 {
			time.Sleep(*rest)
		}
		err := writer.Run(ctx, func(ctx context.Context, hold *lease.Hold) error {
			return write(ctx, db, hold.Fence())
		})
		if err != nil { // the next turn starts afresh, with a new fence
			log.Print(err)
			failures++
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of the turns failed", failures)
	}
	return nil
}

// write is one turn as the writer. ctx ends when the lease is lost.
func write(ctx context.Context, db commitLog, fence int64) error {
	fmt.Println("granted", fence)
	if err := db.claim(fence); err != nil {
		return err
	}
	fmt.Println("claimed", fence)

	for range *commits {
		if ctx.Err() != nil {
			fmt.Println("ended", fence)
			return context.Cause(ctx)
		}
		time.Sleep(*work) // stands for the real work
		entry := rand.Text()

		// The lease may be gone by now, and no check made here could rule that
		// out: the process can be paused right after it. The fence does.
		err := db.commit(fence, entry)
		if errors.Is(err, errStale) {
			fmt.Println("refused", fence)
		}
		if err != nil {
			return err
		}
		fmt.Println("committed", fence, entry)
	}
	return nil
}
