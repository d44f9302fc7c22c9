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
	// Timeout, if not 0, is how long the command may run.
	Timeout time.Duration
	// Grace is the time between SIGTERM and SIGKILL.
	Grace time.Duration
	// LossGrace is the most that is left of Grace once the context has ended.
	LossGrace time.Duration
	// Signals are passed on. With [Listen], a caller can collect them from before
	// the start, so that none is lost.
	Signals <-chan os.Signal
	// Notice, if not nil, receives what the user should be told, from any goroutine.
	Notice func(message string)

	path string
	args []string
}

// Result tells how a command ended.
type Result struct {
	// Status is the command's exit status: 128+n if signal n ended it.
	Status int
	// TimedOut says that it was still running after its Timeout.
	TimedOut bool
	// LeftRunning says that some of its group outlasted it, although no timeout or loss had come.
	LeftRunning bool
	// Killed says that some of its group was still running when the grace ended.
	Killed bool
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

// Run runs the command. When it ends or times out, or ctx ends, its whole group gets SIGTERM,
// and SIGKILL after the grace. Run returns once they are gone. The error says that the command
// could not be started or watched; if ctx has ended already, it is not started.
func (c *Command) Run(ctx context.Context) (Result, error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	return c.run(ctx, &exec.Cmd{
		Path: c.path, Args: c.args, Env: append(os.Environ(), c.Env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	})
}

// timeout returns a channel that tells when Timeout has passed, if there is one.
func (c *Command) timeout() <-chan time.Time {
	if c.Timeout == 0 {
		return nil
	}
	return time.After(c.Timeout)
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
