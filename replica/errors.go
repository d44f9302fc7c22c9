package replica

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/text"
)

// The sentinels, for [errors.Is].
var (
	// ErrNotLeader means that another node leads: send the command there. The error that
	// matches it is a [*NotLeaderError].
	ErrNotLeader = errors.New("this node is not the leader")
	// ErrStopped means that [Node.Run] has ended, or is ending: use another node. The error
	// that matches it says why.
	ErrStopped = errors.New("the node has stopped")
	// ErrKeyReused means that [Node.ProposeOnce] has applied another command under this key, and
	// has not applied this one: use a new key.
	ErrKeyReused = errors.New("the key has been used for another command")
	// ErrResultDropped means that [Node.ProposeOnce] has applied this command before, and no
	// longer has its result: do not send it again.
	ErrResultDropped = errors.New("the command was applied earlier, and its result is no longer kept")
)

// NotLeaderError says which node leads. It matches [ErrNotLeader]. The call that it ends has
// certainly not committed its command.
type NotLeaderError struct {
	// Address is the leader's [Options.Address], or empty if that is not known.
	Address string
}

// Error names the leader, if it is known.
func (e *NotLeaderError) Error() string {
	if e.Address == "" {
		return ErrNotLeader.Error()
	}
	return fmt.Sprintf("%v: %s is", ErrNotLeader, text.Excerpt(e.Address))
}

// Unwrap returns [ErrNotLeader].
func (e *NotLeaderError) Unwrap() error { return ErrNotLeader }

var errNotRunning = errors.New("the node is not running: call Run, in a goroutine of its own")

// mayPass reports whether a failure to use the bucket is worth waiting out.
func mayPass(err error) bool { return failure.MayPass(err) && !errors.Is(err, fs.ErrClosed) }

// describe puts what was being done, and the node's name, in front of a failure.
func (n *Node) describe(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the replica %q: %w", doing, n.name, err)
}
