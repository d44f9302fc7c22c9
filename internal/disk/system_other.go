//go:build !linux && !darwin && !windows

package disk

import "io/fs"

func systemDetails(info fs.FileInfo) Details {
	return Details{Changed: info.ModTime(), UID: -1, GID: -1}
}

func (s system) DescribeFolder(name string) (Folder, error) {
	folder, _, err := s.describeByLstat(name)
	return folder, err
}
