package index

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// ShardOf returns the name of the shard that indexes a path.
func ShardOf(path string) string {
	first, _, nested := strings.Cut(path, "/")
	if !nested {
		return "_root"
	}
	n, keep := strings.Count(path, "/")+1, 1
	switch first {
	case "data", "outputs", "definitions-evaluated":
		if n >= 6 {
			keep = n - 3
		} else if n >= 4 {
			keep = n - 1
		}
	case "workflow-runs":
		if n >= 3 {
			keep = 2
		}
	}
	if keep == 1 {
		return first
	}
	return strings.Join(strings.Split(path, "/")[:keep], "--")
}

// ShardKey returns where a shard is stored, relative to its namespace.
func ShardKey(name string) string { return layout.IndexFolder + name + ".json" }

// CheckShard returns an error matching ErrInvalidKey unless a shard of that name
// can be stored under a prefix of the given length.
func CheckShard(name string, prefixLen int) error {
	if name == "" || strings.Contains(name, "/") {
		return fmt.Errorf("%w: it is not the name of a shard", driver.ErrInvalidKey)
	}
	if ShardKey(name) == layout.Meta {
		return fmt.Errorf("%w: the shard of a top folder named _meta would overwrite %s", driver.ErrInvalidKey, layout.Meta)
	}
	return layout.CheckKey(ShardKey(name), prefixLen)
}

var temporary = regexp.MustCompile(`^\.[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}\.tmp$`)

// NeverSynced reports whether the format keeps a file out of the sync, both
// ways. A path that ends in a slash asks about a whole folder.
func NeverSynced(path string) bool {
	first, _, inFolder := strings.Cut(path, "/")
	switch first {
	case "_index", layout.Control, "_blobs", "_litestream":
		return inFolder
	case layout.LegacyIndex, layout.SyncLock, ".datastore-sync-state.json", ".datastore-local-mtimes.json",
		".datastore-peer-deleted.json", ".push-queue.json":
		return true
	}
	name := path[strings.LastIndex(path, "/")+1:]
	return name == ".lock" || name == layout.Registration || name == "_catalog.db" ||
		strings.HasPrefix(name, "_catalog.db-") || (strings.HasSuffix(name, ".tmp") && temporary.MatchString(name))
}

// CatalogExport is a file that swamp rewrites outside the index, and may later adopt into one.
const CatalogExport = ".catalog-export.json"

// MovedFolders are the root's folders that swamp's push copies over those of a namespace
// with a legacy index, with no condition.
var MovedFolders = strings.Fields(`data outputs definitions-evaluated workflow-runs workflows-evaluated
	auto-definitions audit telemetry logs files`)

// IDPrefix starts the key of an index's id. swamp takes only names that end in .json for shards.
const IDPrefix = layout.IndexFolder + "id-"

// IDKey returns where an index's id is stored, relative to its namespace.
func IDKey(id string) string { return IDPrefix + id }

// ParseIDKey returns the id that a key stands for, if it stands for one.
func ParseIDKey(key string) (id string, ok bool) {
	id, ok = strings.CutPrefix(key, IDPrefix)
	return id, ok && id != "" && !strings.ContainsAny(id, "./")
}

// RebuildPrefix starts each key that [RebuildKey] returns.
const RebuildPrefix = layout.IndexFolder + "rebuilt-"

// RebuildKey returns the key that tells of one rebuilding of a shard, relative to its namespace.
// The shard's name is hashed, since it may leave no room in a key.
func RebuildKey(shard, id string) string {
	return fmt.Sprintf("%s%.16x-%s", RebuildPrefix, sha256.Sum256([]byte(shard)), id)
}

// ParseRebuildKey splits what [RebuildKey] returns into the key for an empty id, and the id.
func ParseRebuildKey(key string) (withoutID, id string, ok bool) {
	split := strings.LastIndex(key, "-") + 1
	return key[:split], key[split:], strings.HasPrefix(key, RebuildPrefix)
}

// SwampEditsUnindexed reports whether swamp, when it edits a file, changes only its object.
// It does that with the shallow paths of the folders that have a shard for each subfolder.
func SwampEditsUnindexed(path string) bool {
	first, _, nested := strings.Cut(path, "/")
	return nested && ShardOf(path) == first && ShardOf(first+"/a/b/c") != first
}
