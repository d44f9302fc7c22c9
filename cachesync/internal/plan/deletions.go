package plan

import "strings"

// Destinations holds the places that deleted files may have been moved to. The zero
// value is empty.
type Destinations struct{ hashes, names map[string]bool }

// Add notes a file that was written. Its hash is empty if it could not be read.
func (d *Destinations) Add(path, sha256 string, isNew bool) {
	if d.hashes == nil {
		d.hashes, d.names = map[string]bool{}, map[string]bool{}
	}
	if sha256 != "" {
		d.hashes[sha256] = true
	}
	if isNew {
		d.names[fileName(path)] = true
	}
}

// MayHold reports whether a deleted file may live on among the destinations: with its
// bytes under any name, or edited, under its name in another folder.
func (d *Destinations) MayHold(path, sha256 string) bool {
	return d.hashes[sha256] || d.names[fileName(path)]
}

func fileName(path string) string { return path[strings.LastIndex(path, "/")+1:] }

// MassDeletion returns how many files a sync takes away, and whether that is more than
// half of 20 or more. deleted and copied are hashes: a file whose bytes are copied to
// another name was only renamed.
func MassDeletion(synced int, deleted, copied []string) (lost int, mass bool) {
	arrived := make(map[string]int, len(copied))
	for _, hash := range copied {
		arrived[hash]++
	}
	for _, hash := range deleted {
		if arrived[hash]--; arrived[hash] < 0 {
			lost++
		}
	}
	return lost, synced >= 20 && 2*lost > synced
}
