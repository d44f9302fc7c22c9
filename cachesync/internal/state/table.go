package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// A table holds bases in a form that is used as it is read: JSON would take most of the time of a
// sync of one file among many. It is a row for each path, in order. A row is eight fields, and a
// field is its length as a varint, and then its text.

// table is never changed. The zero value is empty.
type table struct {
	rows   []row
	groups []group
}

// row is the stored form of one path's base.
type row string

// group is neighbouring rows that have the same folder, shard and Ignored, and so count alike.
type group struct {
	shard string
	rows  []row
}

// The letters in a row's field of flags.
const (
	atRootFlag     = "r"
	executableFlag = "x"
	ignoredFlag    = "i"
)

const fieldsInRow = 8

func encodeTable(bases *Bases) []byte {
	var data []byte
	for _, path := range slices.Sorted(bases.Paths()) {
		data = appendRow(data, path, bases.Of(path))
	}
	return data
}

func appendRow(data []byte, path string, base Base) []byte {
	var flags, copiedAt string
	if base.AtRoot {
		flags += atRootFlag
	}
	if base.Executable {
		flags += executableFlag
	}
	if base.Ignored {
		flags += ignoredFlag
	}
	if base.CopiedAt != 0 {
		copiedAt = strconv.FormatInt(base.CopiedAt, 10)
	}
	for _, field := range [fieldsInRow]string{path, base.SHA256, base.Stamp, string(base.Version), base.Entry, base.Shard, flags, copiedAt} {
		data = binary.AppendUvarint(data, uint64(len(field)))
		data = append(data, field...)
	}
	return data
}

// cutField splits the first field off some text, unless that ends before the field does.
func cutField(text string) (field, rest string, ok bool) {
	if text != "" && text[0] < 0x80 && int(text[0]) < len(text) { // nearly every length takes one byte
		end := 1 + int(text[0])
		return text[1:end], text[end:], true
	}
	length, size := binary.Uvarint([]byte(text[:min(len(text), binary.MaxVarintLen64)]))
	if size <= 0 || length > uint64(len(text)-size) {
		return "", "", false
	}
	end := size + int(length)
	return text[size:end], text[end:], true
}

// cutRow reads the first row of some text.
func cutRow(text string) (path string, base Base, rest string, ok bool) {
	var fields [fieldsInRow]string
	for i := range fields {
		if fields[i], text, ok = cutField(text); !ok {
			return "", Base{}, "", false
		}
	}
	base = Base{SHA256: fields[1], Stamp: fields[2], Version: driver.Version(fields[3]), Entry: fields[4], Shard: fields[5]}
	if flags := fields[6]; flags != "" {
		base.AtRoot = strings.Contains(flags, atRootFlag)
		base.Executable = strings.Contains(flags, executableFlag)
		base.Ignored = strings.Contains(flags, ignoredFlag)
	}
	if copiedAt := fields[7]; copiedAt != "" {
		base.CopiedAt, _ = strconv.ParseInt(copiedAt, 10, 64) // it only softens the limit on deletions
	}
	return fields[0], base, text, true
}

func (r row) decode() (string, Base) {
	path, base, _, _ := cutRow(string(r)) // parseTable has checked it
	return path, base
}

func parseTable(text string) (table, error) {
	type kind struct {
		folder, unusualShard string
		ignored              bool
	}
	const smallestRow = fieldsInRow + 2*sha256.Size
	t := table{rows: make([]row, 0, len(text)/smallestRow)} // it never grows, so the groups can share it
	var lastPath string
	var lastKind kind
	groupStart := 0
	for text != "" {
		path, base, rest, ok := cutRow(text)
		if !ok || path <= lastPath || !paths.IsInside(path) || len(base.SHA256) != 2*sha256.Size {
			return table{}, errDamaged
		}
		thisKind := kind{strings.TrimSuffix(path, paths.Name(path)), base.Shard, base.Ignored}
		if len(t.rows) == 0 || thisKind != lastKind {
			groupStart = len(t.rows)
			t.groups = append(t.groups, group{shard: base.ShardOf(path)})
		}
		t.rows = append(t.rows, row(text[:len(text)-len(rest)]))
		t.groups[len(t.groups)-1].rows = t.rows[groupStart:]
		lastPath = path
		lastKind = thisKind
		text = rest
	}
	return t, nil
}

// find returns a path's base, or the zero value.
func (t table) find(path string) Base {
	i, found := slices.BinarySearchFunc(t.rows, path, func(r row, path string) int {
		own, _, _ := cutField(string(r))
		return strings.Compare(own, path)
	})
	if !found {
		return Base{}
	}
	_, base := t.rows[i].decode()
	return base
}
