package disk

import (
	"io/fs"
	"syscall"
	"time"
)

func systemDetails(info fs.FileInfo) Details {
	stat := info.Sys().(*syscall.Stat_t)
	return Details{Changed: time.Unix(stat.Ctimespec.Unix()), Device: uint64(stat.Dev), Inode: stat.Ino, UID: int(stat.Uid), GID: int(stat.Gid)}
}

func (s system) DescribeFolder(name string) (Folder, error) {
	folder, info, err := s.describeByLstat(name)
	if err == nil {
		folder.Created = time.Unix(info.Sys().(*syscall.Stat_t).Birthtimespec.Unix())
	}
	return folder, err
}
