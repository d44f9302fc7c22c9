package rig

import (
	"os/exec"
	"syscall"
)

// DieWithParent makes a process end with the test binary, even if that panics.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
