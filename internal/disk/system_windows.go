package disk

import (
	"io/fs"
	"syscall"
	"time"
)

func systemDetails(info fs.FileInfo) Details {
	return Details{Changed: info.ModTime(), UID: -1, GID: -1}
}

func (s system) DescribeFolder(name string) (Folder, error) {
	folder, info, err := s.describeByLstat(name)
	if err != nil {
		return folder, err
	}
	if attributes, ok := info.Sys().(*syscall.Win32FileAttributeData); ok {
		folder.Created = time.Unix(0, attributes.CreationTime.Nanoseconds())
	}
	return folder, nil
}
