package rig

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// Running reports whether a process has yet to end. One that only waits to be
// reaped has ended: without an init, as in a container, orphans wait for ever.
func Running(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // only Linux has it
	return !bytes.Contains(stat, []byte(") Z ")) && process.Signal(syscall.Signal(0)) == nil
}
