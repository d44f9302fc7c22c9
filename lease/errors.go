package lease

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bucketplane/bucketplane/internal/text"
)

// The sentinels, for [errors.Is].
var (
	// ErrHeld means that someone holds the lease: wait, or give up.
	ErrHeld = errors.New("the writer lease is held")
	// ErrLost means that a hold ended against its holder's will: stop writing. The
	// error that matches it says why.
	ErrLost = errors.New("the writer lease was lost")
	// ErrReleased means that a hold ended by [Hold.Release].
	ErrReleased = errors.New("the writer lease was released")
)

// HeldError says who holds the lease. It matches [ErrHeld].
type HeldError struct {
	Status
}

// Error names the holder and the fence.
func (e *HeldError) Error() string {
	if e.Holder == "" {
		return fmt.Sprintf("%v by an unknown holder (fence %d)", ErrHeld, e.Fence)
	}
	return fmt.Sprintf("%v by %s (fence %d, pid %d)", ErrHeld, text.Excerpt(e.Holder), e.Fence, e.PID)
}

// Unwrap returns [ErrHeld].
func (e *HeldError) Unwrap() error { return ErrHeld }

// errLookAgain means that the records changed under an acquire, which starts over.
var errLookAgain = errors.New("the lease's records kept changing")

// writerTitle is how the sentinels speak of a lease.
const writerTitle = "the writer lease"

// entitle makes an error speak of a named lease by its name.
func (l *Lease) entitle(err error) error {
	if l.title == writerTitle {
		return err
	}
	return entitledError{err, l.title}
}

type entitledError struct {
	error
	title string
}

func (e entitledError) Error() string {
	return strings.ReplaceAll(e.error.Error(), writerTitle, e.title)
}
func (e entitledError) Unwrap() error { return e.error }
