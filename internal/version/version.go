// Package version tells which version of this module is running.
package version

import "runtime/debug"

const module = "github.com/bucketplane/bucketplane"

// stamped is set by the linker in a release build.
var stamped string

// String returns the module's version, or "(devel)" if the build recorded none.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Replace != nil {
				m = m.Replace
			} else if m.Path != module {
				continue
			}
			if m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
