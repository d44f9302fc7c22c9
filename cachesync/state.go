package cachesync

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
)

const stateVersion = 1

// state is what a cache knows of its last sync. It is one file, so that a push's
// results and the end of its journal are stored in one step.
type state struct {
	Version   int    `json:"version"`
	Datastore string `json:"datastore"`
	Namespace string `json:"namespace"`
	// Index is the kind of index last seen.
	Index indexKind `json:"index,omitempty"`
	// CommitSeq is that of the last meta seen.
	CommitSeq uint64 `json:"commitSeq,omitempty"`
	// Migrated says that the move of root records has succeeded once.
	Migrated bool `json:"migrated,omitempty"`
	// Shards has the version of each shard that holds nothing more to pull.
	Shards map[string]controlplane.Version `json:"shards"`
	// Files has each path as it was when both sides last agreed on it.
	Files map[string]synced `json:"files"`
	// Journal has each path that an unfinished push may have written.
	Journal map[string]pending `json:"journal,omitempty"`
	// PushID marks the objects, and the sync lock, that the unfinished push wrote. Equal
	// bytes would not prove that an object is ours: a peer may have pushed the same.
	PushID string `json:"pushId,omitempty"`

	mu      sync.Mutex
	changed bool
}

// pending is a path in the journal.
type pending struct {
	// Delete says that the push may have deleted its object, which leaves no mark.
	Delete bool `json:"delete,omitempty"`
}

// synced is one file at its last sync. The zero value stands for no file.
type synced struct {
	SHA256 string `json:"sha256,omitempty"`
	// Stamp lets a scan skip the file unread. It is empty if it could not be trusted.
	Stamp string `json:"stamp,omitempty"`
	// Version is that of the object, if known.
	Version controlplane.Version `json:"version,omitempty"`
	// Entry identifies the index entry, if that had no hash.
	Entry string `json:"entry,omitempty"`
	// Shard is where the entry is, if not where it belongs.
	Shard string `json:"shard,omitempty"`
}

func (s synced) shard(path string) string { return cmp.Or(s.Shard, index.ShardOf(path)) }

// agreesWith reports whether the index still says what it said at the last sync.
func (s synced) agreesWith(e index.Entry) bool {
	if e.Exists() && e.SHA256 == "" {
		return s.Entry == identify(e)
	}
	return s.SHA256 == e.SHA256
}

// identify stands in for the hash that an old entry lacks.
func identify(e index.Entry) string {
	if e.SHA256 != "" || !e.Exists() {
		return ""
	}
	return strconv.FormatInt(e.Size, 10) + "@" + e.LastModified
}

func newState(datastore, namespace string) *state {
	return &state{
		Version: stateVersion, Datastore: datastore, Namespace: namespace,
		Shards: map[string]controlplane.Version{}, Files: map[string]synced{},
	}
}

func parseState(data []byte) (*state, error) {
	var s state
	err := json.Unmarshal(data, &s)
	if s.Version > stateVersion {
		return nil, fmt.Errorf("%w: it has version %d, from a newer bucketplane: upgrade", controlplane.ErrUnsupported, s.Version)
	}
	damaged := err != nil || s.Version != stateVersion || s.Shards == nil || s.Files == nil ||
		!slices.Contains([]indexKind{noIndex, legacyIndex, shardedIndex}, s.Index)
	for path, file := range s.Files {
		damaged = damaged || !isSHA256(file.SHA256) || !isInside(path)
	}
	for path := range s.Journal {
		damaged = damaged || !isInside(path)
	}
	if damaged {
		return nil, errors.New("it is damaged: remove it and pull, which keeps every file and reports those that differ")
	}
	return &s, nil
}

// record notes that both sides agree on a path; one with no hash is gone from both.
func (s *state) record(path string, file synced) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if file.SHA256 == "" {
		file = synced{}
	}
	s.changed = s.changed || s.Files[path] != file
	if file.SHA256 == "" {
		delete(s.Files, path)
	} else {
		s.Files[path] = file
	}
}

// settle notes that a shard holds nothing more to pull at that version, or with
// an empty version that it must be read again.
func (s *state) settle(shard string, v controlplane.Version) {
	s.changed = s.changed || s.Shards[shard] != v
	if v == "" {
		delete(s.Shards, shard)
	} else {
		s.Shards[shard] = v
	}
}

func (s *state) sawIndex(h head) {
	s.changed = s.changed || s.Index != h.kind() || s.CommitSeq != h.meta.CommitSeq
	s.Index, s.CommitSeq = h.kind(), h.meta.CommitSeq
}

func (s *state) journalled(path string) (p pending, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok = s.Journal[path]
	return p, ok
}

// wrote reports whether an object is an upload of the unfinished push.
func (s *state) wrote(o object) bool { return o.pushID != "" && o.pushID == s.PushID }

// pulled records that a pull replaced or deleted a file. Whatever an unfinished push did
// there is history, but the path stays in the journal, to force a commit.
func (s *state) pulled(path string, file synced) {
	s.record(path, file)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Journal[path].Delete {
		s.Journal[path], s.changed = pending{}, true
	}
}
