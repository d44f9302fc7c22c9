package localstore

import (
	"crypto/rand"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

func newVersion() driver.Version { return driver.Version(rand.Text()) }

// test applies a condition to a key's current version, which is empty if the key
// is absent.
func test(c driver.Condition, current driver.Version) error {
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

// snapshot gathers a whole listing as one page.
type snapshot struct {
	options driver.ListOptions
	page    driver.Page
	folders map[string]bool
}

// add takes an object into the listing if it belongs there.
func (s *snapshot) add(key string, size int64, v driver.Version) {
	rest, ok := strings.CutPrefix(key, s.options.Prefix)
	if !ok {
		return
	}
	slash := strings.Index(rest, "/")
	if !s.options.ByFolder || slash < 0 {
		s.page.Objects = append(s.page.Objects, driver.Attrs{Key: key, Size: size, Version: v})
		return
	}
	if s.folders == nil {
		s.folders = map[string]bool{}
	}
	if folder := key[:len(s.options.Prefix)+slash+1]; !s.folders[folder] {
		s.folders[folder] = true
		s.page.Folders = append(s.page.Folders, folder)
	}
}
