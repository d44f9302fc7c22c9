package disk

import (
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func systemDetails(info fs.FileInfo) Details {
	stat := info.Sys().(*syscall.Stat_t)
	device := uint64(stat.Dev) //nolint:unconvert // it is narrower on MIPS
	return Details{Changed: time.Unix(stat.Ctim.Unix()), Device: device, Inode: stat.Ino, UID: int(stat.Uid), GID: int(stat.Gid)}
}

func (s system) DescribeFolder(name string) (Folder, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, s.fullName(name), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_BTIME, &stat)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR { // an old kernel or a sandbox may lack the call
		folder, _, err := s.describeByLstat(name)
		return folder, err
	}
	folder := Folder{Device: unix.Mkdev(stat.Dev_major, stat.Dev_minor), Inode: stat.Ino, MountPoint: stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0}
	if stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec != 0 {
		folder.Created = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
	}
	return folder, nil
}
