//go:build unix

package supervise

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
)

// A guard is a second copy of this program, which kills the command's process group if this
// process dies without having done so, as at a SIGKILL. It reads the group's id from a pipe,
// and then waits for the pipe's end: the system closes it however its writer dies.
type guard struct {
	process *exec.Cmd
	pipe    io.WriteCloser
}

// guardName is a guard's whole command line. It lacks the program's name, so that a pkill
// aimed at the program spares it.
const guardName = "lease-guard"

// GuardIfAsked does a guard's work and exits, if this process was started as one. A program
// that uses [Command.Run] calls it first thing.
func GuardIfAsked() {
	if os.Args[0] != guardName {
		return
	}
	said, _ := io.ReadAll(io.LimitReader(os.Stdin, 64))
	if group, err := strconv.Atoi(string(said)); err == nil && group > 1 {
		_ = syscall.Kill(-group, syscall.SIGKILL) // it may be empty by now
	}
	os.Exit(0)
}

// startGuard returns a guard that does nothing if it could not be started.
func startGuard() (g guard, err error) {
	path := "/proc/self/exe" // which still works after the program has been upgraded
	if runtime.GOOS != "linux" {
		if path, err = os.Executable(); err != nil {
			return guard{}, err
		}
	}
	// A session of its own keeps it from the signals that are sent to our group.
	g.process = &exec.Cmd{Path: path, Args: []string{guardName}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if g.pipe, err = g.process.StdinPipe(); err == nil {
		err = g.process.Start()
	}
	if err != nil {
		return guard{}, err
	}
	return g, nil
}

// pid returns 0 for a guard that could not be started.
func (g guard) pid() int {
	if g.process == nil {
		return 0
	}
	return g.process.Process.Pid
}

func (g guard) watch(group int) {
	if g.process != nil {
		_, _ = fmt.Fprint(g.pipe, group) // if the guard has died, there is only less protection
	}
}

// dismiss ends the guard before its pipe, so that it kills nothing.
func (g guard) dismiss() {
	if g.process != nil {
		_ = g.process.Process.Kill()
		_ = g.process.Wait() // it reports the kill, and closes the pipe
	}
}
