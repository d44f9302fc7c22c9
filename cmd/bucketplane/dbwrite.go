package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/self"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

const (
	// askNodeEvery is how often the command asks its own node, which makes no request.
	askNodeEvery = 10 * time.Millisecond
	// askBucketEvery is how often it inspects a lease that nobody else holds, until its node has that.
	askBucketEvery = 250 * time.Millisecond
)

func addWaitFlag(cmd *cobra.Command) *time.Duration {
	return cmd.Flags().Duration("wait", time.Minute, "how long to wait for another holder of the database's lease; 0s tries once")
}

// writeDatabase does work while this process leads, and then hands over.
func (a *app) writeDatabase(ctx context.Context, name string, wait time.Duration, work func(*sqlitedb.DB) error) error {
	if wait < 0 {
		return mistake(errors.New("--wait must not be negative"))
	}
	db, err := a.openDatabase(ctx, name, false)
	if err != nil {
		return beforeTheWork{err}
	}
	defer db.Close() // if the node has stopped, the work has said why
	if err := a.awaitLeading(ctx, db.Node(), name, wait); err != nil {
		return beforeTheWork{err}
	}
	if err := work(db); err != nil {
		return exitIf(err, replica.ErrNotLeader, exitLost)
	}
	awaitSnapshot(ctx, db.Node())
	return nil
}

// awaitSnapshot lets the node finish a snapshot that it has begun. A database that only this
// command writes would otherwise never get one.
func awaitSnapshot(ctx context.Context, node *replica.Node) {
	notice := time.AfterFunc(5*time.Second, func() {
		say("the write is committed; storing a snapshot, which Ctrl-C abandons safely")
	})
	defer notice.Stop()
	for node.Status().Compacting && ctx.Err() == nil {
		time.Sleep(askNodeEvery)
	}
}

// awaitLeading gives another holder of the lease until the wait is over.
func (a *app) awaitLeading(ctx context.Context, node *replica.Node, name string, wait time.Duration) error {
	l, err := lease.New(a.datastore.Provider(), lease.Options{Name: name})
	if err != nil {
		return err
	}
	deadline := time.Now().Add(wait)
	announced := false
	for {
		asking, cancel := context.WithTimeout(ctx, time.Second)
		err := node.AwaitLeader(asking)
		cancel()
		if err == nil || ctx.Err() != nil || errors.Is(err, replica.ErrStopped) {
			return err
		}

		pause := askNodeEvery
		if !announced || time.Now().After(deadline) {
			status, err := l.Inspect(ctx)
			switch {
			case err != nil:
				return err
			case isHeldByAnother(status) && time.Now().After(deadline):
				return exit{status: exitRefused, cause: errors.New("the database's lease is held: " + describe(status))}
			case isHeldByAnother(status):
				say(fmt.Sprintf("waiting up to %s for %s", time.Until(deadline).Round(time.Second), describe(status)))
				announced = true
			case time.Since(deadline) > leastTry:
				return fmt.Errorf("could not begin to write within %s", wait+leastTry)
			default:
				pause = askBucketEvery
			}
		}
		_ = pace.Sleep(ctx, pause) // the loop sees the end of ctx
	}
}

func isHeldByAnother(status lease.Status) bool {
	us := self.Identify()
	return status.State == lease.Held && (status.PID != us.PID || status.Hostname != us.Hostname)
}
