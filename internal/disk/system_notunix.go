//go:build !unix

package disk

import (
	"errors"
	"syscall"
)

// IsFull reports whether err says that the disk, or the user's quota, has no room.
func IsFull(err error) bool {
	const handleDiskFull, diskFull = syscall.Errno(39), syscall.Errno(112) // as Windows numbers them
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, handleDiskFull) || errors.Is(err, diskFull)
}

// HasRangeLock need not ask, since Windows refuses to replace a database that is open.
func (system) HasRangeLock(string) bool { return false }
