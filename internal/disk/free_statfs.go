//go:build linux || darwin

package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

func (s system) FreeBytes(folder string) (int64, bool) {
	var stat unix.Statfs_t
	if unix.Statfs(s.fullName(folder), &stat) != nil || stat.Blocks == 0 { // some FUSE file systems tell no size
		return 0, false
	}
	blocks := stat.Bavail
	if os.Geteuid() == 0 { // root may use the reserve
		blocks = stat.Bfree
	}
	bytes := int64(blocks) * int64(stat.Bsize) //nolint:unconvert // it is narrower on macOS
	return bytes, bytes >= 0
}
