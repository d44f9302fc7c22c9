package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// StartWriteBack has the system begin to store what has been written to a file, and does not wait.
// It promises nothing, but leaves less for the file's flush to do.
func StartWriteBack(f File) {
	if file, ok := f.(*os.File); ok {
		_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // the flush reports any failure
	}
}
