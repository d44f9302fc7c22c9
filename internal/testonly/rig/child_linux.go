package rig

import (
	"os/exec"
	"syscall"
)

// DieWithParent makes a process end with the test binary, even if that panics.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// scheduleApart starts a process in a session of its own. With autogroup scheduling, Linux
// shares the processors among sessions first. One server then keeps up with dozens of busy
// clients, and does not wait its turn behind each of them while leases run out.
// [DieWithParent] must have been called first.
func scheduleApart(cmd *exec.Cmd) { cmd.SysProcAttr.Setsid = true }
