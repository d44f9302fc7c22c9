package cachesync

import (
	"io/fs"
	"strconv"
	"time"
)

// stamp changes whenever a file does, as far as its times can tell. The change
// time and the inode catch an edit that puts the modification time back.
func stamp(info fs.FileInfo) string {
	changed, inode := identity(info)
	b := strconv.AppendInt(make([]byte, 0, 64), info.Size(), 10)
	b = strconv.AppendInt(append(b, ':'), info.ModTime().UnixNano(), 10)
	b = strconv.AppendInt(append(b, ':'), changed.UnixNano(), 10)
	return string(strconv.AppendUint(append(b, ':'), inode, 10))
}

// trustedStamp returns the stamp of a file that was read at the given time, or ""
// if the file was so new then that another edit could share its clock tick.
func trustedStamp(info fs.FileInfo, read time.Time) string {
	changed, _ := identity(info)
	tick := 50 * time.Millisecond
	if changed.Nanosecond() == 0 { // a file system that keeps whole, or even, seconds
		tick = 3 * time.Second
	}
	if read.Sub(changed) < tick {
		return ""
	}
	return stamp(info)
}
