//go:build unix

package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// group is a running command's process group, whose id is the command's pid.
type group struct {
	*Command
	id       int
	terminal *terminal
	result   Result

	termPassedAt time.Time        // when a SIGTERM was last passed on
	killAt       time.Time        // zero until the grace has begun
	graceOver    <-chan time.Time // tells when killAt has come
}

func (c *Command) run(ctx context.Context, cmd *exec.Cmd) (Result, error) {
	// Linux sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	// Uncaught, these would end or stop this process, and renewal with it.
	others, stop := listen(syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGTSTP)
	defer stop()

	g := &group{Command: c, terminal: openTerminal()}
	defer g.terminal.close()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	guard, err := startGuard()
	if err != nil {
		c.notice(fmt.Sprintf("warning: if this process is killed, the command's children will live on: %v", err))
	}
	defer guard.dismiss()
	if err := g.terminal.start(cmd); err != nil {
		return Result{}, explainStart(c.path, err)
	}
	g.id = cmd.Process.Pid
	guard.watch(g.id)
	defer func() { _ = cmd.Process.Release() }() // watch reaps it
	defer reapOrphans(g.id, guard.pid())()

	end, err := g.follow(ctx, others)
	g.clear(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("wait for %s: %w", c.path, err)
	}
	g.result.Status = end.ExitStatus()
	if end.Signaled() {
		g.terminal.resetModes()
		g.result.Status = StatusOf(end.Signal())
	}
	return g.result, nil
}

// explainStart says what to do about a script that a shell would have run, or would have
// refused more clearly. The program itself is known to exist.
func explainStart(path string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%w\nIf it is a script, make #!/bin/sh its very first line, or run it as: sh %s", err, path)
	case errors.Is(err, syscall.ENOENT):
		return fmt.Errorf("%w\nThe interpreter on its #! line is missing. A script saved with Windows line endings fails like this too.", err) //nolint:revive,staticcheck // the second line is a hint, in whole sentences
	}
	return err
}

type change struct {
	status syscall.WaitStatus
	err    error
}

func (c change) final() bool { return c.err != nil || c.status.Exited() || c.status.Signaled() }

// watch reports each stop of a process, and then its end. os/exec reports no stops.
func watch(pid int, changes chan<- change) {
	for {
		var c change
		if _, c.err = syscall.Wait4(pid, &c.status, syscall.WUNTRACED, nil); errors.Is(c.err, syscall.EINTR) {
			continue
		}
		if changes <- c; c.final() {
			return
		}
	}
}

// follow returns when the command itself has ended.
func (g *group) follow(ctx context.Context, others <-chan os.Signal) (syscall.WaitStatus, error) {
	changes := make(chan change)
	go watch(g.id, changes)

	timeout := g.timeout()
	var offerTerminal, resumePipeline <-chan time.Time
	for ended := ctx.Done(); ; {
		select {
		case c := <-changes:
			if c.final() {
				return c.status, c.err
			}
			offerTerminal = g.stopped(c.status)
		case <-offerTerminal:
			offerTerminal = g.offerTerminal()
		case s := <-g.Signals:
			g.pass(s.(syscall.Signal))
		case s := <-others:
			if s == syscall.SIGTSTP {
				g.tell(noSuspending)
				resumePipeline = time.After(500 * time.Millisecond) // time for a shell to react
			} else {
				g.send(s.(syscall.Signal))
			}
		case <-resumePipeline:
			g.terminal.resumePipeline()
		case <-timeout:
			g.result.TimedOut = true
			g.terminate(g.Grace)
		case <-ended:
			ended = nil
			g.terminate(min(g.Grace, g.LossGrace))
		case <-g.graceOver:
			g.kill()
		}
	}
}

const noSuspending = "not suspending: the lease would run out meanwhile; Ctrl-C stops the command"

// tell gives a notice without waiting for it, since a stream that is blocked must
// not hold up a kill.
func (g *group) tell(message string) { go g.notice(message) }

// stopped deals with a command that has been stopped. The channel, if not nil,
// says when to offer it the terminal again.
func (g *group) stopped(status syscall.WaitStatus) <-chan time.Time {
	switch by := status.StopSignal(); {
	case by == syscall.SIGTTIN || by == syscall.SIGTTOU:
		again := g.offerTerminal()
		if again != nil {
			g.tell("the command is waiting for the terminal, and holds the lease: bring it to the foreground")
		}
		return again
	case g.terminal.belongsTo(g.id): // left stopped, it would leave no one to read the keyboard
		g.send(syscall.SIGCONT)
		g.tell(noSuspending)
	}
	return nil
}

// offerTerminal is polled, because a shell's fg sends no signal to a job that it
// believes to be running.
func (g *group) offerTerminal() <-chan time.Time {
	if !g.terminal.lend(g.id) {
		return time.After(200 * time.Millisecond)
	}
	g.send(syscall.SIGCONT)
	return nil
}

// send signals the group, which may be empty by now.
func (g *group) send(s syscall.Signal) { _ = syscall.Kill(-g.id, s) }

// wake is send for a signal that a stopped process must see too.
func (g *group) wake(s syscall.Signal) {
	g.send(s)
	g.send(syscall.SIGCONT)
}
