package disk

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// OpenVolume offers syncfs only where that is as good as an fsync of each file: on the usual
// local file systems, and since Linux 5.8, before which it reported no failure.
func (s system) OpenVolume() (Volume, error) {
	f, err := s.calls.OpenFile(".", os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	var kind unix.Statfs_t
	var kernel unix.Utsname
	var major, minor int
	err = errors.Join(unix.Fstatfs(int(f.Fd()), &kind), unix.Uname(&kernel))
	_, _ = fmt.Sscanf(unix.ByteSliceToString(kernel.Release[:]), "%d.%d", &major, &minor) // what it cannot read stays zero
	isLocal := slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}, uint32(kind.Type))
	if err != nil || !isLocal || slices.Compare([]int{major, minor}, []int{5, 8}) < 0 {
		return nil, errors.Join(errors.ErrUnsupported, f.Close())
	}
	return volume{f}, nil
}

type volume struct{ *os.File }

func (v volume) Sync() error { return unix.Syncfs(int(v.Fd())) }
