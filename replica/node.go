package replica

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/lease"
)

// Options tune a [Node]. The zero value is a good default, but [Node.Forward] needs Address.
type Options struct {
	// Address is where the other hosts reach this one while it leads: host:port, or an http or
	// https URL. Each host has its own, by which it also knows its own lease after a crash. Anyone
	// who can read the bucket can see it.
	Address string
	// TTL is how long the others wait for a leader that has died; 10 s by default, and 3 s at least.
	TTL time.Duration
	// ReadOnly makes a node that follows and serves reads, never leads, and never writes to
	// the bucket.
	ReadOnly bool
	// Logger receives changes of leader, snapshots, and failures that are being waited out. If
	// it is nil, nothing is logged. It must not block.
	Logger *slog.Logger
}

// Status describes a node at one moment.
type Status struct {
	// Ready means that the node has caught up once, and has not stopped. Leader means that it
	// takes commands, as far as it knows.
	Ready, Leader bool
	// LeaderAddress is the [Options.Address] of the leader, or empty if none is known.
	LeaderAddress string
	// Applied is the index of the last entry of the log that the machine has been brought up to.
	Applied int64
	// Compacting means that it is storing a snapshot, which the end of [Node.Run] would abandon.
	// A program that leads only briefly can wait for that.
	Compacting bool
}

// Node is one host's replica. It is safe for concurrent use, and does nothing until [Node.Run].
type Node struct {
	name       string
	options    Options
	limits     limits
	log        *commitlog.Log
	lease      *lease.Lease
	logger     *slog.Logger
	transports transports

	// access guards machine and pieces. A read takes one unit, and anything else all of them.
	// Unlike a mutex it can be waited for within a context. It is taken before mu.
	access  *semaphore.Weighted
	machine Machine
	pieces  pieces

	mu sync.Mutex
	// advanced is announced when applied rises, and changed when anything else does that a call
	// may wait for. They are apart so that a busy log does not wake every waiting call.
	advanced, changed signal

	running bool
	stop    func(cause error) // ends Run at once
	stopped error             // why calls are refused, from the moment that Run begins to end
	broken  error             // why the machine must never be called again
	ready   bool

	applied    int64
	torn       bool // a restore has begun, and has not succeeded
	keys       keyTable
	backlog    backlog
	lag        lag
	compacting bool

	term     *term // nil unless this node takes commands
	holder   holder
	sent     map[commandID]*proposal // those that may be committed, and are not applied or settled
	catchUps catchUps
}

// exclusive is all of a node's access.
const exclusive = math.MaxInt32

// limits are the sizes at which a node changes what it does. Tests shrink them.
type limits struct {
	command     int   // the largest command
	piece       int   // the most of a command that one entry holds
	batch       int   // the most that one append holds
	leastLog    int64 // the size of the entries below which no snapshot is worth its requests
	keys        int   // how many keys are remembered
	resultBytes int   // how much of their results is
}

func limitsFor(p controlplane.Provider) limits {
	sizes := layout.UsualLogSizes
	if test, ok := p.(layout.LogSizer); ok {
		sizes = test.LogSizes()
	}
	return limits{
		command:     layout.MaxCommand,
		piece:       sizes.Part,
		batch:       layout.MaxLogBody,
		leastLog:    int64(sizes.WholeSnapshot),
		keys:        100_000,
		resultBytes: 16 << 20,
	}
}

// New returns a node for the machine of that name in p's datastore, and makes no request. It
// uses the lease and the log of that name, which nothing else may use. A name is 1 to 64
// lower-case letters, digits and inner hyphens. It refuses a provider that
// [controlplane.WriterLeaseStore] refuses, with the same errors.
func New(p controlplane.Provider, name string, m Machine, o Options) (*Node, error) {
	if m == nil {
		return nil, errors.New("replica: the machine is nil")
	}
	if err := layout.CheckName("replica's name", name); err != nil {
		return nil, err
	}
	if o.Address != "" {
		if _, err := parseAddress(o.Address); err != nil {
			return nil, fmt.Errorf("replica: Options.Address %w", err)
		}
	}
	o.TTL = cmp.Or(o.TTL, 10*time.Second)
	if o.TTL < 3*time.Second {
		return nil, fmt.Errorf("replica: Options.TTL is %s, and must be at least 3s", o.TTL)
	}
	log, err := commitlog.New(p, name, commitlog.Options{Logger: o.Logger})
	if err != nil {
		return nil, err
	}
	n := &Node{
		name:       name,
		options:    o,
		limits:     limitsFor(p),
		log:        log,
		logger:     cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		transports: newTransports(),
		access:     semaphore.NewWeighted(exclusive),
		machine:    m,
		sent:       map[commandID]*proposal{},
	}
	n.lease, err = lease.New(p, lease.Options{Name: name, TTL: o.TTL, Address: o.Address, Floor: log.Floor, OnWait: n.noteHolder, Logger: o.Logger})
	if err != nil {
		return nil, err
	}
	return n, nil
}

// Status returns what the node knows, and makes no request.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	status := Status{Applied: n.applied, Compacting: n.compacting}
	if n.stopped != nil {
		return status
	}
	status.Ready = n.ready
	status.Leader = n.term != nil
	if status.Leader {
		status.LeaderAddress = n.options.Address
	} else if n.holder.known {
		status.LeaderAddress = n.holder.address
	}
	return status
}
