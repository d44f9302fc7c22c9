package cachesync

import (
	"maps"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/internal/index"
)

// A bucket can hold both "f" and "f/y", and a directory cannot. So before a push
// adds a path, it looks in the index for a peer's file of the other shape. Two
// pushes at the same moment can still both succeed; a pull then reports the pair.

// mayAdd reports whether a change could put a path in the index that is not there now.
func (r *run) mayAdd(c *change) bool {
	return c.here.sha256 != "" && (c.base.SHA256 == "" || c.journalled || r.Force)
}

// shardsFor returns the changes' own shards, and those that exist and would index a file
// with the name of one of an added file's folders.
func (r *run) shardsFor(changes []*change, exists func(shard string) bool) []string {
	names := map[string]bool{}
	for _, c := range changes {
		names[c.shard] = true
		for folder := range parents(c.path) {
			if shard := index.ShardOf(folder); r.mayAdd(c) && exists(shard) {
				names[shard] = true
			}
		}
	}
	return slices.Collect(maps.Keys(names))
}

// shardsBelow returns the listed shards that are named after a new file, and so
// may index a folder of that name.
func (r *run) shardsBelow(changes []*change, listed map[string]bool) (names []string) {
	added := map[string]bool{}
	for _, c := range changes {
		if r.mayAdd(c) {
			added[strings.ReplaceAll(c.path, "/", "--")] = true
		}
	}
	for name := range listed {
		for folder := range parents(strings.ReplaceAll(name, "--", "/") + "/") {
			if added[strings.ReplaceAll(folder, "/", "--")] {
				names = append(names, name)
			}
		}
	}
	return names
}

// refuseClashes holds back each upload that a path in the index is in the way of.
// The deletes have been sent by now.
func (r *run) refuseClashes(v *view, deletes, uploads []*change) {
	uploads = slices.DeleteFunc(slices.Clone(uploads), func(c *change) bool { return c.seen.Exists() || c.indexOnly })
	if len(uploads) == 0 {
		return
	}
	deleted := map[string]bool{}
	for _, c := range deletes {
		deleted[c.path] = c.there.sha256 == "" && !c.unread
	}
	files, inside := map[string]bool{}, map[string]string{}
	note := func(d document) {
		for path := range d.Entries {
			if !deleted[path] {
				files[path] = true
				for folder := range parents(path) {
					inside[folder] = path
				}
			}
		}
	}
	if v.kind() == legacyIndex {
		note(v.legacy)
	}
	for name, shard := range v.shards {
		if v.meta.Partitions[name] {
			note(shard)
		}
	}

	for _, c := range uploads {
		other := inside[c.path]
		for folder := range parents(c.path) {
			if files[folder] {
				other = folder
			}
		}
		if other != "" {
			c.indexOnly = true
			r.clash(c.path, other)
		}
	}
}
