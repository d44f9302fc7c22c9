// Bucketplane is the operator's command for a shared datastore: its leases,
// commit logs, file sync, control records and migrations.
//
// docs/command.md is the manual. This package holds flags and printing only.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/supervise"
)

func main() {
	supervise.GuardIfAsked()
	ctx := interruptible()
	a := &app{}
	cmd, err := a.root().ExecuteContextC(ctx)
	if err == nil && cmd.HasSubCommands() && cmd.Flags().NArg() > 0 { // --help or --version hid it from cobra
		if err = unknownCommand(cmd, cmd.Flags().Arg(0)); cmd.Flags().Changed("version") {
			err = errors.New("-v is --version, which takes no command: did you mean --verbose?")
		}
	}
	if err != nil && !a.started { // cobra refused the command line
		err = mistake(err)
	}
	end := exitFor(ctx, err)
	if a.unknownStatus != 0 && end.status != 0 && outcomeIsUnknown(end.cause) {
		end.status = a.unknownStatus
	}
	if end.cause != nil {
		say(end.cause.Error())
	}
	if end.mistake {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	os.Exit(end.status)
}

// interruption is the cause of the main context's end.
type interruption struct{ signal os.Signal }

func (i interruption) Error() string { return "signal: " + i.signal.String() }

// interruptible returns a context that ends at the first Ctrl-C, SIGTERM or
// SIGHUP. The second one ends the process, unless a command has caught it too.
func interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals, stop := supervise.Listen()
	go func() {
		s := <-signals
		stop()
		cancel(interruption{s})
	}()
	return ctx
}
