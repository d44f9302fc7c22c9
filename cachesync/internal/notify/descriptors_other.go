//go:build !(darwin || dragonfly || freebsd || netbsd || openbsd)

package notify

// descriptorLimit is zero, since a watch keeps no file open on this system.
func descriptorLimit() int { return 0 }
