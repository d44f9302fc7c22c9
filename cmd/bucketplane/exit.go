package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/supervise"
	"github.com/bucketplane/bucketplane/controlplane"
)

// The exit statuses. Scripts depend on them.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitNotFound = 3
	exitRefused  = 4
	exitLost     = 5
)

// exit is an error with a status of its own. Any other error is exitFailed,
// whatever sentinel it matches: a file that a pull cannot find is not "no such
// record", and a bad name in a bucket is not the user's mistake.
type exit struct {
	status  int
	cause   error // nil if there is nothing more to say
	mistake bool  // the command line is wrong, so point to the help
}

func (e exit) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.cause) }

func mistake(cause error) error { return exit{status: exitUsage, cause: cause, mistake: true} }

// exitIf gives err a status if it matches sentinel.
func exitIf(err, sentinel error, status int) error {
	if !errors.Is(err, sentinel) {
		return err
	}
	return exit{status: status, cause: err, mistake: status == exitUsage}
}

// beforeTheWork is a failure that came before a command had sent what it was asked to write. So
// it is safe to run the command again, whatever became of a write that only prepared for that.
type beforeTheWork struct{ error }

func (b beforeTheWork) Unwrap() error { return b.error }

// unreported is the failure to print the result of a write that is committed.
type unreported struct{ cause error }

func (u unreported) Error() string {
	return "the write is committed, but its result could not be printed: " + u.cause.Error()
}

// afterTheWork marks a failure, if there is one, as one that must not make a script write again.
func afterTheWork(err error) error {
	if err == nil {
		return nil
	}
	return unreported{err}
}

// stoppedBySignal is a failure that followed a signal.
type stoppedBySignal struct {
	cause  error
	signal interruption
}

func (s stoppedBySignal) Unwrap() error { return s.cause }

// Error names only the signal where the library says "context canceled (signal: interrupt)".
func (s stoppedBySignal) Error() string {
	inGosWords := fmt.Sprintf("%v (%v)", context.Canceled, s.signal)
	return "interrupted: " + strings.ReplaceAll(s.cause.Error(), inGosWords, s.signal.Error())
}

// outcomeIsUnknown reports whether a command that has failed may have done its work all the same.
func outcomeIsUnknown(err error) bool {
	_, prepared := errors.AsType[beforeTheWork](err)
	_, committed := errors.AsType[unreported](err)
	return committed || (errors.Is(err, controlplane.ErrOutcomeUnknown) && !prepared)
}

// exitFor decides how the process ends after a command has returned err.
func exitFor(ctx context.Context, err error) exit {
	if err == nil {
		return exit{}
	}
	if e, ok := errors.AsType[exit](err); ok {
		return e
	}
	if i, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
		return exit{status: supervise.StatusOf(i.signal), cause: stoppedBySignal{cause: err, signal: i}}
	}
	return exit{status: exitFailed, cause: err}
}
