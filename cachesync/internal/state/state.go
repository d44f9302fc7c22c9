// Package state is what a directory remembers between syncs: the base of each path, the
// journal of an unfinished push, and the log of an unfinished pull.
package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/bucketplane/bucketplane/cachesync/internal/content"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/index"
)

// A state's version stays as it is while fields are only added, so that an older program can go on
// with the directory. Such a program drops the fields that it does not know. It must refuse a
// state that has a table, since it would miss most of the bases.
const (
	versionWithoutTable = 1
	versionWithTable    = 2
)

// State is stored by replacing one file, so that a push's results and the end of its journal are
// stored in one step. Read its fields freely, and change them through its methods, one
// goroutine at a time.
type State struct {
	Version   int    `json:"version"`
	Datastore string `json:"datastore"`
	Namespace string `json:"namespace"`
	// Index, CommitSeq and IndexIDs describe the index as it was last seen.
	Index     index.Kind `json:"index,omitempty"`
	CommitSeq uint64     `json:"commitSeq,omitempty"`
	IndexIDs  []string   `json:"indexIds,omitempty"`
	// EmptiedShards is about how many the index's folder held, if they were many.
	EmptiedShards int `json:"emptiedShards,omitempty"`
	// Migrated says that the move of root records has succeeded once.
	Migrated bool `json:"migrated,omitempty"`
	// ConditionsHold says that the service was seen to refuse a conditional write.
	ConditionsHold bool `json:"conditionsHold,omitempty"`
	// Directory identifies the directory that the state was made in.
	Directory string `json:"directory,omitempty"`
	// Mounts identifies what was mounted at each folder that is a mount point.
	Mounts map[string]string `json:"mounts,omitempty"`
	// Shards has the version of each shard that holds nothing more to pull.
	Shards map[string]driver.Version `json:"shards"`
	// Rebuilds names the repairs that have rebuilt each shard, as last seen, with spaces between.
	Rebuilds map[string]string `json:"rebuilds,omitempty"`
	// Files has the base of each path. Those that are as the Table says are not stored here.
	Files *Bases    `json:"files"`
	Table TableFile `json:"table,omitzero"`
	// Journal has each path that an unfinished push may have written.
	Journal map[string]Intent `json:"journal,omitempty"`
	// PushID marks the objects, and the sync lock, that the latest unfinished push wrote.
	// Equal bytes would not prove that an object is ours: a peer may have pushed the same.
	PushID string `json:"pushId,omitempty"`
	// EarlierPushIDs are the marks of the unfinished pushes before it.
	EarlierPushIDs []string `json:"earlierPushIds,omitempty"`
	// IgnoreRules identifies the ignore rules of the last sync.
	IgnoreRules string `json:"ignoreRules,omitempty"`
	// Generation is set if the state may have amendments, and is theirs too.
	Generation string `json:"generation,omitempty"`

	// changed says that the state differs from the stored one.
	changed bool
	// madeHere is the last PushID that was made, and not read from the stored state.
	madeHere string
}

// Base is a file as it was when both sides last agreed on it. The zero value stands for no file.
type Base struct {
	SHA256 string `json:"sha256,omitempty"`
	// Stamp lets a scan skip the file unread. It is empty if it could not be trusted.
	Stamp string `json:"stamp,omitempty"`
	// Version is that of the object, if known.
	Version driver.Version `json:"version,omitempty"`
	// Entry identifies the index entry, if that had no hash.
	Entry string `json:"entry,omitempty"`
	// Shard is where the entry is, if not where it belongs.
	Shard string `json:"shard,omitempty"`
	// AtRoot says that the root has an object of this path too, from before the upgrade.
	AtRoot bool `json:"atRoot,omitempty"`
	// Executable is the file's executable bit.
	Executable bool `json:"executable,omitempty"`
	// Ignored says that the ignore rules have left the path out since.
	Ignored bool `json:"ignored,omitempty"`
	// CopiedAt is the Unix time at which the file came with the bytes of another synced file, if it
	// did. It may be the new end of a move whose old end is deleted by a later sync.
	CopiedAt int64 `json:"copiedAt,omitempty"`
}

// Exists reports whether b stands for a file at all.
func (b Base) Exists() bool { return b.SHA256 != "" }

// ShardOf returns the shard that holds the entry of the base's path.
func (b Base) ShardOf(path string) string { return cmp.Or(b.Shard, index.ShardOf(path)) }

// AgreesWith reports whether the index still says what it said at the last sync.
func (b Base) AgreesWith(e index.Entry) bool {
	if e.Exists() && e.SHA256 == "" {
		return b.Entry == Identify(e)
	}
	return b.SHA256 == e.SHA256
}

// HasNewsIn reports whether the entry has anything to pull, be it only its executable bit.
func (b Base) HasNewsIn(e index.Entry) bool {
	return !b.AgreesWith(e) || e.Executable.Or(b.Executable) != b.Executable
}

// Identify stands in for the hash that an old entry lacks. It is empty for any other.
func Identify(e index.Entry) string {
	if e.SHA256 != "" || !e.Exists() {
		return ""
	}
	return strconv.FormatInt(e.Size, 10) + "@" + e.LastModified
}

// New returns the state of a directory that was never synced.
func New(datastore, namespace string) *State {
	return &State{
		Version: versionWithoutTable, Datastore: datastore, Namespace: namespace,
		Shards: map[string]driver.Version{}, Files: newBases(table{}, nil),
	}
}

// parse reads a stored state, and asks for the table that it names.
func parse(data []byte, readTable func(TableFile) (table, error)) (*State, error) {
	var s State
	err := json.Unmarshal(data, &s)
	if s.Version > versionWithTable {
		return nil, fmt.Errorf("%w: it has version %d, from a newer bucketplane: upgrade", driver.ErrUnsupported, s.Version)
	}
	if err != nil || s.Shards == nil || s.Files == nil {
		return nil, errDamaged
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	t, err := readTable(s.Table)
	if err != nil {
		return nil, err
	}
	s.Files = newBases(t, s.Files.recent)
	return &s, nil
}

var errDamaged = sentinel.Mark(sentinel.ErrStateMismatch, errors.New("it is damaged: remove it and pull, which keeps every file and reports those that differ"))

func (s *State) check() error {
	hasTable := s.Version == versionWithTable && tableName.MatchString(s.Table.Name)
	hasNoTable := s.Version == versionWithoutTable && s.Table == TableFile{}
	damaged := hasTable == hasNoTable || !slices.Contains([]index.Kind{index.KindNone, index.KindLegacy, index.KindSharded}, s.Index)
	for path, base := range s.Files.recent {
		isRemoval := hasTable && base == Base{}
		damaged = damaged || (!content.IsSHA256(base.SHA256) && !isRemoval) || !paths.IsInside(path)
	}
	for _, path := range slices.AppendSeq(slices.Collect(maps.Keys(s.Journal)), maps.Keys(s.Mounts)) {
		damaged = damaged || !paths.IsInside(path)
	}
	if damaged {
		return errDamaged
	}
	return nil
}

// SetBase notes that both sides agree on a path. With no hash, it is gone from both.
func (s *State) SetBase(path string, base Base) {
	if !base.Exists() {
		base = Base{}
	}
	if s.Files.set(path, base) {
		s.changed = true
	}
}

// Forget drops a path's base. A missing file is then no deletion, and the next pull
// fetches it. A file that differs from its object is then a conflict.
func (s *State) Forget(path string) {
	s.SetCaughtUp(s.Files.Of(path).ShardOf(path), "")
	s.SetBase(path, Base{})
	s.dropDeletion(path)
}

// SetCaughtUp notes that a shard holds nothing more to pull at that version, or with
// an empty version that it must be read again.
func (s *State) SetCaughtUp(shard string, v driver.Version) {
	if s.Shards[shard] != v {
		setEntry(s.Shards, shard, v)
		s.changed = true
	}
}

// ForgetCaughtUp has the next pull read every shard.
func (s *State) ForgetCaughtUp() {
	for shard := range s.Shards {
		s.SetCaughtUp(shard, "")
	}
}

// SetRebuilds notes which repairs have rebuilt a shard.
func (s *State) SetRebuilds(shard, repairs string) {
	if s.Rebuilds == nil {
		s.Rebuilds = map[string]string{}
	}
	s.Rebuilds[shard] = repairs
	s.changed = true
}

// SetIgnoreRules notes the rules that the bases' Ignored now goes by.
func (s *State) SetIgnoreRules(id string) {
	s.IgnoreRules, s.changed = id, s.changed || (s.IgnoreRules != id && s.Index != index.KindNone)
}

// SetIndex notes the index as it was just seen.
func (s *State) SetIndex(kind index.Kind, commitSeq uint64, ids []string) {
	s.changed = s.changed || s.Index != kind || s.CommitSeq != commitSeq || !slices.Equal(s.IndexIDs, ids)
	s.Index, s.CommitSeq, s.IndexIDs = kind, commitSeq, ids
}

// SetEmptiedShards notes how many a pull has found.
func (s *State) SetEmptiedShards(count int) {
	s.changed = s.changed || s.EmptiedShards != count
	s.EmptiedShards = count
}

// SetPlace notes the directory and the mounts that the state vouches for.
func (s *State) SetPlace(directory string, mounts map[string]string) {
	// A state with nothing in it vouches for nothing, and is not worth storing.
	differs := s.Directory != directory || !maps.Equal(s.Mounts, mounts)
	s.changed = s.changed || (differs && s.Index != index.KindNone)
	s.Directory, s.Mounts = directory, mounts
}

// SetMigrated notes that the move of root records has succeeded.
func (s *State) SetMigrated() { s.Migrated, s.changed = true, true }

// SetConditionsHold notes that the service has refused a conditional write.
func (s *State) SetConditionsHold() {
	s.ConditionsHold, s.changed = true, s.changed || !s.ConditionsHold
}
