//go:build unix

package supervise

import (
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is this process's controlling terminal. Only its foreground group may
// read it, so the command has to borrow it. A nil one stands for having none.
type terminal struct {
	fd    int
	modes *term.State // as they were when it was lent; nil until then
}

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd: fd}
}

// start starts cmd, in the foreground if it is plainly interactive. In a pipeline
// the terminal stays with the other programs, such as a pager, until the command
// is stopped for want of it.
func (t *terminal) start(cmd *exec.Cmd) error {
	if t == nil {
		return cmd.Start()
	}
	if t.isOurs() && term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout) {
		t.modes, _ = term.GetState(t.fd) // it fails only after a hang-up
		cmd.SysProcAttr.Foreground = true
		cmd.SysProcAttr.Ctty = t.fd
	}
	// From the background, taking the terminal back would stop this process. The
	// command must not inherit the setting, so it comes after the start.
	defer signal.Ignore(syscall.SIGTTOU, syscall.SIGTTIN)
	return cmd.Start()
}

func (t *terminal) belongsTo(group int) bool {
	if t == nil {
		return false
	}
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && foreground == group
}

func (t *terminal) isOurs() bool { return t.belongsTo(ownGroup()) }

// lend reports whether the group now has the terminal. It is never taken from
// anyone else, such as the shell while this process is a background job.
func (t *terminal) lend(group int) bool {
	if t.isOurs() {
		t.modes, _ = term.GetState(t.fd) // it fails only after a hang-up
		return unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
	}
	return t.belongsTo(group)
}

// resumePipeline continues the programs that a Ctrl-Z stopped beside this process.
// A shell waits until the whole job has stopped, so they would hang for good. If
// it has taken the terminal back, they are a suspended job, and are left alone.
func (t *terminal) resumePipeline() {
	if t.isOurs() {
		_ = unix.Kill(-ownGroup(), unix.SIGCONT) // the group holds at least this process
	}
}

func (t *terminal) lent() bool { return t != nil && t.modes != nil }

// resetModes undoes the raw mode that a killed command had no time to leave.
func (t *terminal) resetModes() {
	if t.lent() {
		_ = term.Restore(t.fd, t.modes) // it fails only after a hang-up
	}
}

// close takes the terminal back. A start that failed may have moved it too.
func (t *terminal) close() {
	if t.lent() {
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, ownGroup()) // it fails only after a hang-up
	}
	if t != nil {
		_ = unix.Close(t.fd)
	}
}

func ownGroup() int {
	group, _ := unix.Getpgid(0) // it cannot fail for the caller itself
	return group
}
