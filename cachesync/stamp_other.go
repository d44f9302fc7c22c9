//go:build !linux && !darwin

package cachesync

import (
	"io/fs"
	"time"
)

// identity has only the modification time to go by here.
func identity(info fs.FileInfo) (changed time.Time, inode uint64) { return info.ModTime(), 0 }
