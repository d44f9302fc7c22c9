package plan

import (
	"iter"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
)

// Goal is what the user asked for.
type Goal string

// The goals.
const (
	Pull             Goal = "pull"
	Push             Goal = "push"
	Restore          Goal = "restore" // a pull that gives up the local change
	RestoreFromTrash Goal = "restore from the trash"
	Verify           Goal = "verify" // lists what a repair would find
	Repair           Goal = "repair"
)

// Call returns the name of the call that has the goal.
func (g Goal) Call() string {
	if g == RestoreFromTrash {
		return string(Restore)
	}
	return string(g)
}

// Request is one direction of a call.
type Request struct {
	Goal Goal
	// Force lets the goal's direction win a conflict.
	Force bool
	Limit Limit
	// Selected, unless it is empty, is all that may be carried over.
	Selected Selection
	NoTrash  bool
	// ForStatus lists what is skipped, and turns a refusal into a warning.
	ForStatus bool
	// ForWatch says that nobody is there to confirm a doubtful change.
	ForWatch bool
	// Conflicted are the conflicts of a sync's first direction, which the second passes over.
	Conflicted paths.Set
	// PlannedToPull are brought in step by a pull that has been planned, and not applied.
	PlannedToPull paths.Set
}

// Snapshot is the disk, the state and the bucket, as far as a request concerns them.
type Snapshot struct {
	Request
	// Changes are the paths that may need a step, sorted.
	Changes []*Change

	// Now is the Unix time.
	Now int64
	// Bases are the state's own, so they hold only until the plan is applied.
	// Synced counts those that are not ignored.
	Bases  Bases
	Synced int
	// Unmigrated says that the move of root records has not succeeded yet.
	Unmigrated bool

	Rules Rules
	// PassedOver has the ignored and reserved paths, for a status. It is true of a folder.
	PassedOver map[string]bool
	// Hidden has what a scan could not look into, and why.
	Hidden map[string]error
	// Unmounted are the folders whose files are out of reach.
	Unmounted paths.Set
	// Unknown are the selected names that are neither on the disk nor synced.
	Unknown []string
	// Databases has those that any of the changes belongs to, by the path of the main file.
	Databases map[string]Database
	// KeepsBit says that the executable bit means something on this disk. It is found out
	// only if a bit differs.
	KeepsBit bool
	// DeletionUnderWay says that files have been going missing up to a moment ago.
	DeletionUnderWay bool

	Index  Index
	Survey Survey
}

// Bases has the base of each synced path.
type Bases interface {
	// Of returns the zero value for a path that has none.
	Of(path string) state.Base
	// All yields them in no order.
	All() iter.Seq2[string, state.Base]
	// HasFolder reports whether any is in a folder, at any depth.
	HasFolder(folder string) bool
}

// Change returns the change of a path, or nil.
func (s *Snapshot) Change(path string) *Change {
	i, found := slices.BinarySearchFunc(s.Changes, path, func(c *Change, path string) int { return strings.Compare(c.Path, path) })
	if !found {
		return nil
	}
	return s.Changes[i]
}

// Change is a path that may need a step, with all that is known of it so far.
type Change struct {
	Path string
	// Unusable says why the path cannot be both a file and a key.
	Unusable error

	Base state.Base
	// Unfinished says that the path is in the journal, with that Intent.
	Unfinished bool
	Intent     state.Intent

	// Found is the stamp of the file that was seen at the path, before any was read. It is empty
	// if there was none, and for a pull's path that has an entry.
	Found string
	// Local is what the disk holds, once LocalKnown, unless there is a LocalErr.
	Local      worktree.Local
	LocalKnown bool
	LocalErr   error
	// StillLeadsToAFile says that a path which a scan did not meet can be opened all the same.
	// Twins are the names under which the scan met that file.
	StillLeadsToAFile bool
	Twins             []string
	// FolderRemains says that a missing ignore file's folder is still there.
	FolderRemains bool
	// StuckAs, if it has a kind, is what stopped the path at a watch's last try. Local is from then.
	StuckAs Hold
	// Kept are the versions that the trash holds, oldest first.
	Kept []worktree.Kept

	Entry index.Entry
	// Shard is where the entry is, or belongs.
	Shard string
	// ShardIsLost says that a missing entry is no sign of a deletion.
	ShardIsLost bool

	// Object is what the bucket holds, once ObjectKnown. Until then it is what the base says.
	Object      remote.Object
	ObjectKnown bool
	// ObjectErr says why the object could not be looked at.
	ObjectErr error
	// ObjectIsOurs says that the object, or its absence, is the work of an unfinished push.
	ObjectIsOurs bool
	// HasRootCopy says that the root has an object that swamp would copy over this one.
	HasRootCopy bool
}

// Index is what is known of the index, beyond the entries of the changes.
type Index struct {
	// Known is false until a push has opened the index.
	Known bool
	Kind  index.Kind
	// Paths include each indexed file that could be in the way of a push's new ones.
	Paths []string
	// Foreign are the top folders that are namespaces, which a solo sync stays out of.
	Foreign paths.Set
	// Rebuilt has the shards that a repair has rebuilt since the last pull, each with what the
	// state is to remember of that.
	Rebuilt map[string]string
}

// Rules are the ignore rules.
type Rules struct {
	// InForce are those that the directory goes by. What they ignore was not walked.
	InForce ignore.Rules
	// FileSHA256 is the hash of the directory's ignore file, or empty if it has none.
	FileSHA256 string
	// Vanished says that it had one, and that no pull took that away.
	Vanished bool
	// AreLost says that a watch has no rules to keep for it, since it started after that.
	AreLost bool
	// InFolders has the rules of the new files' folders. It has "." if the directory's own changed
	// during the scan.
	InFolders map[string]FolderRules
	// Entry is the index's entry for the directory's ignore file.
	Entry index.Entry
	// Incoming has the ignore files that were asked for, by path, as the bucket or the trash has them.
	Incoming map[string]*Fetched
}

// FolderRules are those of one folder's ignore file, or why they are not known.
type FolderRules struct {
	ignore.Rules
	Err error
}

// Fetched is a file that has been read into memory. The last three fields are for an ignore file.
type Fetched struct {
	// Object does not exist if the bucket has no such file.
	Object remote.Object
	Data   []byte
	// Err says why it could not be fetched.
	Err error

	Rules ignore.Rules
	// Invalid says why it could not be parsed.
	Invalid error
	// Exposes is a file that was never synced, and that is ignored until these rules are taken.
	Exposes string
}

// Database is an SQLite database with its sidecars.
type Database struct {
	// Files has each file that it could have, the main one first, whether it has changed or not.
	Files []*Change
	// Locked says that another process has one of them locked.
	Locked bool
}

// Survey is what a check of the whole bucket adds to a snapshot.
type Survey struct {
	// IndexDamage says what is wrong with each of the index's own keys.
	IndexDamage map[string]error
	// Earlier, if set, is the snapshot of a while ago.
	Earlier *Snapshot
}
