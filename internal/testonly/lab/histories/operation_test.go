package histories

import (
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane"
)

type verb string

const (
	get      verb = "get"
	put      verb = "put"
	create   verb = "create"
	swap     verb = "swap"
	remove   verb = "delete"
	removeIf verb = "conditional delete"
)

type outcome string

const (
	ok       outcome = "ok"
	absent   outcome = "absent"
	conflict outcome = "conflict"
	unknown  outcome = "unknown"
	failed   outcome = "failed" // any other error
)

// record is what a key holds. Its Version is empty until some call has told it.
type record struct {
	Data    string
	Version controlplane.Version
}

// request is a call to make. It travels to a client's process as JSON.
type request struct {
	Verb   verb
	Key    string
	Data   string
	Expect record  // for a swap or a conditional delete
	Faults []fault // for the call's successive attempts
}

// result is what came of a request.
type result struct {
	Outcome outcome
	Record  record // as read or written
	Error   string
	// Lost counts the writes and deletes that got no clear answer, whether or not
	// they took effect. It is counted below the code under test.
	Lost int
	// Answered says that a write or delete was answered with success.
	Answered bool
	Injected []fault
	TimedOut bool // an attempt did, which a loaded machine can cause
}

// operation is one call in a history. The times only order events.
type operation struct {
	request
	result
	client     int
	start, end int64
}

func (o operation) String() string {
	return fmt.Sprintf("[%d, %d] client %d: %s %q expecting %v -> %s %v, lost %d, faults %q %s",
		o.start, o.end, o.client, o.Verb, o.Data, o.Expect, o.Outcome, o.Record, o.Lost, o.Injected, o.Error)
}

// strays returns how often the operation may apply apart from its own answer.
func (o operation) strays() int {
	switch {
	case o.Outcome == ok && !o.Answered && o.Verb != remove && o.Verb != removeIf:
		return max(o.Lost-1, 0) // one lost write is the success itself
	case o.Outcome == ok, o.Outcome == unknown, o.Outcome == conflict && o.Verb == create:
		return o.Lost
	}
	return 0
}
