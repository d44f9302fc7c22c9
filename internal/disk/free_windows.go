package disk

import "golang.org/x/sys/windows"

func (s system) FreeBytes(folder string) (int64, bool) {
	var bytes uint64
	name, err := windows.UTF16PtrFromString(s.fullName(folder))
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &bytes, nil, nil)
	}
	return int64(bytes), err == nil
}
