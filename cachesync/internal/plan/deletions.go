package plan

import "strings"

// Destinations holds the places that deleted files may have been moved to.
type Destinations struct{ hashes, names map[string]bool }

// NewDestinations returns an empty set.
func NewDestinations() Destinations { return Destinations{map[string]bool{}, map[string]bool{}} }

// AddBytes notes a file that was written. An empty one has nothing to lose.
func (d Destinations) AddBytes(sha256 string, size int64) {
	if size > 0 {
		d.hashes[sha256] = true
	}
}

// AddName notes the path of a new file.
func (d Destinations) AddName(path string) { d.names[fileName(path)] = true }

// MayHold reports whether a deleted file may live on among the destinations: with its
// bytes under any name, or edited, under its name in another folder.
func (d Destinations) MayHold(path, sha256 string) bool {
	return d.hashes[sha256] || d.names[fileName(path)]
}

func fileName(path string) string { return path[strings.LastIndex(path, "/")+1:] }

// Lost returns how many files a sync takes away. deleted and copied are hashes: a file whose
// bytes are copied to another name was only renamed.
func Lost(deleted, copied []string) (lost int) {
	arrived := make(map[string]int, len(copied))
	for _, hash := range copied {
		arrived[hash]++
	}
	for _, hash := range deleted {
		if arrived[hash]--; arrived[hash] < 0 {
			lost++
		}
	}
	return lost
}

// Limit bounds how many files a sync may take away on one side.
type Limit struct {
	Unit Unit
	Most int
}

// Unit says what a limit counts.
type Unit int

// The units.
const (
	Unlimited Unit = iota
	Files
	Percent
	MassDeletion // more than half of 20 or more files, whatever Most says
)

// IsExceeded reports whether losing so many of the synced files is over the limit.
func (l Limit) IsExceeded(lost, synced int) bool {
	switch l.Unit {
	case Files:
		return lost > max(l.Most, 0)
	case Percent:
		return 100*lost > min(max(l.Most, 0), 100)*synced
	case MassDeletion:
		return synced >= 20 && 2*lost > synced
	}
	return false
}
