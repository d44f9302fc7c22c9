package cachesync

import (
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
)

// holdFoldedNames keeps a disk's own way of spelling out of the bucket. On a disk that folds
// names, a synced path can be missing from the scan and still lead to a file, which the
// scan met under another spelling. That is no deletion, and the other is no new file.
func holdFoldedNames(s *session, o *outgoing) {
	var byStamp map[string][]string
	var synced paths.Set
	respelt := paths.Set{}
	for _, c := range o.changes {
		if !c.isDeletion() {
			continue
		}
		stamp := s.tree.StampOf(c.Path)
		if stamp == "" {
			continue
		}
		if byStamp == nil {
			byStamp, synced = map[string][]string{}, paths.FoldersOf(maps.Keys(s.state.Files))
			for path, stamp := range o.stamps {
				byStamp[stamp], synced[path] = append(byStamp[stamp], path), s.state.Files[path].Exists()
			}
		}
		twins := byStamp[stamp]
		if slices.ContainsFunc(twins, func(twin string) bool { return wasRenamedByUser(c.Path, twin, synced) }) {
			continue
		}
		c.heldBack = true
		if len(twins) > 0 { // otherwise it was only made again since the scan
			s.report.warn(c.Path, worktree.ErrFolded)
		}
		for _, twin := range twins {
			respelt[twin] = !s.state.Files[twin].Exists()
		}
	}
	for _, c := range o.changes {
		c.heldBack = c.heldBack || respelt[c.Path]
	}
}

// wasRenamedByUser reports whether only the user can have turned one spelling into the other.
// A disk keeps the case that it is given, unless it has the name in another case already.
func wasRenamedByUser(from, to string, synced paths.Set) bool {
	for step := range paths.Steps(to) {
		if !paths.IsAtOrBelow(from, step) && synced[step] {
			return false
		}
	}
	return strings.EqualFold(from, to)
}
