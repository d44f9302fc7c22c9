// Package durable flushes files and folders, so that they survive a power cut.
package durable

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// Close flushes and closes a file that was written.
func Close(f *os.File) error { return errors.Join(f.Sync(), f.Close()) }

// Folder flushes a folder's entries. open is os.Open, or the Open of an os.Root.
// It does nothing where the system cannot.
func Folder(open func(string) (*os.File, error), name string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := open(name)
	if err != nil {
		return err
	}
	if err := Close(f); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
