//go:build !linux

package rig

import "os/exec"

// DieWithParent does nothing here: only Linux can tie a process to its parent.
func DieWithParent(*exec.Cmd) {}

// scheduleApart does nothing here: only Linux shares the processors among sessions.
func scheduleApart(*exec.Cmd) {}
