package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/replica"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/connection"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/state"
)

// Options tune a [DB]. The zero value is a good default.
type Options struct {
	replica.Options
	// Dir is the folder for this host's copy, which is created if need be; the system's temporary
	// folder by default. It needs room for twice the database, and four times for an import or a VACUUM.
	// Nothing in it is used again after a restart, and several databases may share it.
	Dir string
}

// DB is one host's handle on a database. It is safe for concurrent use.
//
// If its node stops for good, as when access is denied or a follower's scratch space is full, every
// call fails with an error that matches [replica.ErrStopped] and says why.
type DB struct {
	name          string
	dir           string
	node          *replica.Node
	machine       *state.Machine
	latest, stale *sql.DB
	close         func() error
}

// Open returns the database of that name in p's datastore, once this host has a copy of it. A new
// one is empty. ctx bounds only that wait, in which a failing bucket is waited out; the database
// lasts until [DB.Close]. The name is as for [replica.New].
//
// Unless it is ReadOnly, the host campaigns to lead, and its first write waits for the outcome.
func Open(ctx context.Context, p controlplane.Provider, name string, o Options) (*DB, error) {
	if o.Dir != "" {
		if err := os.MkdirAll(o.Dir, 0o700); err != nil {
			return nil, fmt.Errorf("open the database %q: %w", name, pages.ScratchError(err))
		}
	}
	return open(ctx, p, name, o, pages.In(o.Dir), state.UsualLimits)
}

func open(ctx context.Context, p controlplane.Provider, name string, o Options, newDisk pages.NewDisk, limits state.Limits) (*DB, error) {
	disk, err := newDisk()
	if err != nil {
		return nil, fmt.Errorf("open the database %q: %w", name, pages.ScratchError(err))
	}
	scratch := pages.NewScratch(disk)
	d := &DB{name: name, dir: o.Dir, machine: state.NewMachine(scratch)}
	if d.node, err = replica.New(p, name, d.machine, o.Options); err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	pipeline := state.NewPipeline(d.node, d.machine, limits)
	connector := connection.Connector{Node: d.node, Machine: d.machine, Pipeline: pipeline, NewDisk: newDisk, ReadOnly: o.ReadOnly}
	d.latest = newPool(connector)
	connector.Stale = true
	d.stale = newPool(connector)

	stopNode := run(context.WithoutCancel(ctx), d.node)
	d.close = sync.OnceValue(func() error {
		failure := stopNode()
		pipeline.Close()
		return errors.Join(failure, d.latest.Close(), d.stale.Close(), scratch.Close())
	})
	if err := d.node.ReadStale(ctx, func() error { return nil }); err != nil {
		_ = d.Close() // it could only repeat the cause
		return nil, fmt.Errorf("open the database %q: %w", name, err)
	}
	return d, nil
}

// run runs a node until stop is called, which returns why it had ended before, if it had.
func run(ctx context.Context, node *replica.Node) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		err := node.Run(ctx)
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = nil
		}
		ended <- err
	}()
	return func() error {
		cancel()
		return <-ended
	}
}

// newPool keeps idle connections for a while. Each writer that waits for the bucket holds one,
// and to make one anew takes longer than a small transaction.
func newPool(connector connection.Connector) *sql.DB {
	pool := sql.OpenDB(connector)
	pool.SetMaxIdleConns(256)
	pool.SetConnMaxIdleTime(time.Minute)
	return pool
}

// SQL returns the database. It is linearizable: a read, on any host, sees every commit that had
// returned before it began, and for that it asks the bucket as [replica.Node.Read] does.
//
// A write on a host that does not lead gives a [*replica.NotLeaderError]. A commit that fails is not
// committed, unless its error matches [controlplane.ErrOutcomeUnknown], and after
// [controlplane.ErrConflict] it can be run again. Outside a transaction each statement is a commit,
// so those of a script before a failure stay, and a writing query is committed once QueryContext
// has returned, whatever its rows or a Scan then say.
// A transaction that changes over 256 MiB, after compression, gives [controlplane.ErrTooLarge].
//
// One write transaction runs at a time, and BeginTx begins one unless it is ReadOnly. Its context
// also bounds the wait of its Commit. Do not limit the pool to one connection, or no two commits
// share a request.
func (d *DB) SQL() *sql.DB { return d.latest }

// Stale returns the database for reads only, from this host's copy as it is, with no request.
// How far that may be behind is as for [replica.Node.ReadStale].
func (d *DB) Stale() *sql.DB { return d.stale }

// Node returns the database's node, for its Status, AwaitLeader and Forward. The database runs
// it, and alone may propose to it.
func (d *DB) Node() *replica.Node { return d.node }

// Close hands over if this host leads, closes both pools, and frees the scratch space. Transactions
// that are still open are lost. If the node had stopped for good, it returns the cause.
func (d *DB) Close() error { return d.close() }
