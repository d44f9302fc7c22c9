package index

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// The versions of a meta.
const (
	Advisory = 1 // the legacy index is the truth
	Sharded  = 2 // the listed shards are the truth
)

// Meta lists the shards.
type Meta struct {
	Version    int64
	Partitions map[string]bool
	CommitSeq  uint64 // only when Sharded
	fields     fields
}

// NewMeta returns a meta that lists nothing.
func NewMeta(version int64) Meta {
	return Meta{Version: version, Partitions: map[string]bool{}, fields: fields{}}
}

// ParseMeta reads the stored form.
func ParseMeta(data []byte) (Meta, error) {
	f, version, err := parseFields(data)
	if err != nil {
		return Meta{}, err
	}
	if version != Advisory && version != Sharded {
		return Meta{}, unknownVersion(version)
	}
	var names []string
	if json.Unmarshal(f["partitions"], &names) != nil || names == nil {
		return Meta{}, errors.New(`it has no list of "partitions"`)
	}
	m := Meta{Version: version, Partitions: map[string]bool{}, fields: f}
	for _, name := range names {
		if err := CheckShard(name, 0); err != nil {
			return Meta{}, fmt.Errorf("it lists the shard %.100q: %s", name, err.Error())
		}
		m.Partitions[name] = true
	}
	if version == Sharded {
		var seq *uint64
		if json.Unmarshal(f["commitSeq"], &seq) != nil || seq == nil || *seq == math.MaxUint64 {
			return Meta{}, errors.New(`it has no usable "commitSeq"`)
		}
		m.CommitSeq = *seq
	}
	return m, nil
}

// Encode returns the stored form.
func (m Meta) Encode() []byte {
	f := maps.Clone(m.fields)
	f["version"] = encode(m.Version)
	f["partitions"] = encode(append([]string{}, slices.Sorted(maps.Keys(m.Partitions))...))
	if m.Version == Sharded {
		f["commitSeq"] = encode(m.CommitSeq)
	}
	return encode(f)
}

// Kind says which index is the truth of a namespace.
type Kind string

// The kinds of index. A directory's state stores these words.
const (
	KindNone    Kind = ""
	KindLegacy  Kind = "legacy"
	KindSharded Kind = "sharded"
)
