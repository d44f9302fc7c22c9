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
	// Migrated says that the move of root records has succeeded once.
	Migrated bool `json:"migrated,omitempty"`
	// Shards has the version of each shard that holds nothing more to pull.
	Shards map[string]controlplane.Version `json:"shards"`
	// Files has each path as it was when both sides last agreed on it.
	Files map[string]synced `json:"files"`
	// Journal has each path that an unfinished push may have written, with the
	// hashes that it meant to write; "" stands for a delete.
	Journal map[string][]string `json:"journal,omitempty"`
	// LockNonce marks a sync lock that the unfinished push may have left behind.
	LockNonce string `json:"lockNonce,omitempty"`

	mu      sync.Mutex
	changed bool
}

// synced is one file at its last sync. The zero value stands for no file.
type synced struct {
	SHA256 string `json:"sha256"`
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

func (s *state) file(path string) synced {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.Files[path]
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

func (s *state) sawIndex(kind indexKind) {
	s.changed = s.changed || s.Index != kind
	s.Index = kind
}

// intended reports whether an unfinished push meant to leave a path with that hash.
func (s *state) intended(path, sha256 string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.Journal[path], sha256)
}

// overtaken notes that a pull replaced a path, so that whatever an unfinished push
// wrote there is history. The path stays in the journal, to force a commit.
func (s *state) overtaken(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.Journal[path]) > 0 {
		s.Journal[path], s.changed = []string{}, true
	}
}
