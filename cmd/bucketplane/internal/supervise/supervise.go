// Package supervise runs the child process of "lease run", and makes sure that
// neither it nor what it started outlasts the lease.
//
// On Unix the unit is the child's process group, so a descendant that leaves the
// group, as a daemon does, is out of reach. On Windows it is a job object.
package supervise

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// Command is a program to supervise. It shares this process's standard streams.
type Command struct {
	// Env holds NAME=value settings that override the inherited ones.
	Env []string
	// Grace is the time between SIGTERM and SIGKILL.
	Grace time.Duration
	// Signals are passed on. With [Listen], a caller can collect them from before
	// the start, so that none is lost.
	Signals <-chan os.Signal
	// Notice, if not nil, receives what the user should be told, from any goroutine.
	Notice func(message string)

	path string
	args []string
}

// Find returns the command for a program's name and arguments. It fails if there
// is no such program.
func Find(args []string) (*Command, error) {
	if len(args) == 0 {
		return nil, errors.New("no command was given")
	}
	path, err := exec.LookPath(args[0])
	if err != nil {
		return nil, err
	}
	return &Command{path: path, args: args}, nil
}

// Run runs the command, and returns its exit status: 128+n if signal n ended it.
// When ctx ends, or the command does, its whole group gets SIGTERM, and SIGKILL
// after Grace. Run returns once they are gone. The error says that the command
// could not be started or watched; if ctx has ended already, it is not started.
func (c *Command) Run(ctx context.Context) (status int, err error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return c.run(ctx, &exec.Cmd{
		Path: c.path, Args: c.args, Env: append(os.Environ(), c.Env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	})
}

func (c *Command) notice(message string) {
	if c.Notice != nil {
		c.Notice(message)
	}
}

// Listen catches the signals that ask a process to stop, until stop is called.
func Listen() (signals <-chan os.Signal, stop func()) {
	return listen(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// listen leaves a signal alone that is being ignored, as under nohup: catching
// it would give it back its power over the child.
func listen(wanted ...os.Signal) (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 8)
	for _, s := range wanted {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	return caught, func() { signal.Stop(caught) }
}

// StatusOf returns the exit status that shells give a process ended by s.
func StatusOf(s os.Signal) int {
	number, _ := s.(syscall.Signal)
	return 128 + int(number)
}
