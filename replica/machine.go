package replica

import (
	"fmt"
	"io"
	"runtime/debug"

	"github.com/bucketplane/bucketplane/internal/failure"
)

// Machine is the state that is replicated. It must be empty when it is given to [New].
//
// The node calls these methods one at a time, and never during a [Node.Read] or a
// [Node.ReadStale], so a Machine needs no lock. They must not call the node. If one fails or
// panics, [Node.Run] ends with that cause, and nothing that was committed is lost.
type Machine interface {
	// Apply carries out a committed command, and returns the result for whoever proposed it.
	// It must be deterministic: no clock, no random number, no order of a map. It may keep
	// command. Indexes rise, with gaps.
	//
	// A command that is refused, or makes no sense, must still return a nil error, and say so in
	// its result. An error is for this host's own trouble, such as a full disk.
	Apply(index int64, command []byte) (result []byte, err error)

	// Snapshot returns the state as of now. It should be quick, since commands wait for it.
	// The stream is read later, while Apply goes on, so it must not share memory that Apply
	// changes. It is closed afterwards if it is an [io.Closer], even during a Read that blocks
	// when the snapshot is abandoned.
	Snapshot() (io.Reader, error)

	// Restore replaces the whole state with one that Snapshot gave, on any host. If reading
	// fails, it may leave the state half replaced: it is then called again before anything else.
	Restore(snapshot io.Reader) error
}

// callMachine runs the user's code, and turns its failure or its panic into a cause for Run to end.
func callMachine(what string, call func() error) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = failure.Permanent(fmt.Errorf("the machine panicked in %s: %v\n%s", what, panicked, debug.Stack()))
		}
	}()
	if err := call(); err != nil {
		return failure.Permanent(fmt.Errorf("the machine failed in %s: %w", what, err))
	}
	return nil
}
