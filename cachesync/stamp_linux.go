package cachesync

import (
	"io/fs"
	"syscall"
	"time"
)

func identity(info fs.FileInfo) (changed time.Time, inode uint64) {
	stat := info.Sys().(*syscall.Stat_t)
	return time.Unix(stat.Ctim.Unix()), stat.Ino
}
