// Package inprocess holds what the back ends that need no server share: the test of a
// condition, the gathering of a listing, and a bucket in memory.
package inprocess

import (
	"crypto/rand"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// NewVersion returns a version that no other write has.
func NewVersion() driver.Version { return driver.Version(rand.Text()) }

// Require applies a condition to a key's current version, which is empty if the key
// is absent.
func Require(c driver.Condition, current driver.Version) error {
	var holds bool
	switch c.Kind {
	case driver.Always:
		holds = true
	case driver.IfAbsent:
		holds = current == ""
	case driver.IfVersion:
		holds = current != "" && current == c.Version
	default:
		return driver.ErrUnsupported
	}
	if !holds {
		return driver.ErrConflict
	}
	return nil
}

// Listing gathers the answer to Options in Page.
type Listing struct {
	Options driver.ListOptions
	Page    driver.Page
	folders map[string]bool
}

// Add takes an object into the listing if it belongs there.
func (l *Listing) Add(key string, size int64, v driver.Version) {
	rest, ok := strings.CutPrefix(key, l.Options.Prefix)
	if !ok {
		return
	}
	slash := strings.Index(rest, "/")
	if !l.Options.ByFolder || slash < 0 {
		l.Page.Objects = append(l.Page.Objects, driver.Attrs{Key: key, Size: size, Version: v})
		return
	}
	if l.folders == nil {
		l.folders = map[string]bool{}
	}
	if folder := key[:len(l.Options.Prefix)+slash+1]; !l.folders[folder] {
		l.folders[folder] = true
		l.Page.Folders = append(l.Page.Folders, folder)
	}
}
