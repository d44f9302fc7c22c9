//go:build !linux && !darwin && !windows

package disk

func (system) FreeBytes(string) (int64, bool) { return 0, false }
