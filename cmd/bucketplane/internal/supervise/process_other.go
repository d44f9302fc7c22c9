//go:build unix && !linux

package supervise

import "syscall"

// dieWithParent does nothing: tying a process to its parent is left to Linux.
func dieWithParent(*syscall.SysProcAttr) {}

// onlyZombies need not look, since these systems' init reaps orphans at once.
func onlyZombies(int) bool { return false }

// reapOrphans has nothing to do, for the same reason.
func reapOrphans(...int) (stop func()) { return func() {} }
