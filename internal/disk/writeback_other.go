//go:build !linux

package disk

// StartWriteBack does nothing, since only Linux can begin a flush without waiting for it.
func StartWriteBack(File) {}
