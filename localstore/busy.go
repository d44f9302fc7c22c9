package localstore

import (
	"errors"
	"runtime"
	"syscall"
	"time"
)

// On Windows a file cannot be replaced, deleted or sometimes opened while another process
// has it open. That passes in a moment, and these are the errors that it gives.
const (
	windowsAccessDenied     syscall.Errno = 5
	windowsSharingViolation syscall.Errno = 32
	windowsLockViolation    syscall.Errno = 33
)

var onWindows = runtime.GOOS == "windows" // a variable, for the test

func isBusy(err error) bool {
	code, ok := errors.AsType[syscall.Errno](err)
	return onWindows && ok && (code == windowsAccessDenied || code == windowsSharingViolation || code == windowsLockViolation)
}

// whenNotBusy repeats an operation on a file for up to half a second while the file is busy.
func whenNotBusy(operation func() error) error {
	err := operation()
	for giveUp := time.Now().Add(500 * time.Millisecond); isBusy(err) && time.Now().Before(giveUp); {
		time.Sleep(time.Millisecond)
		err = operation()
	}
	return err
}
