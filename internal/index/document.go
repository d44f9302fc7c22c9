// Package index reads and writes the file index of format 2, and knows which
// shard a path belongs to. It does no I/O.
package index

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// MaxSize is the limit for a meta, a shard or a legacy index, in bytes.
const MaxSize = 128 << 20

// Entry describes one synced file. The zero value stands for no entry.
type Entry struct {
	Size         int64
	SHA256       string // old entries have none
	LastModified string
	Executable   Bit
	stored       string // the JSON, with the fields of other writers
}

// NewEntry returns the entry for a file.
func NewEntry(path string, size int64, sha256 string, now time.Time) Entry {
	e := Entry{Size: size, SHA256: sha256, LastModified: layout.Timestamp(now)}
	e.stored = string(encode(struct {
		Key          string `json:"key"`
		Size         int64  `json:"size"`
		LastModified string `json:"lastModified"`
		SHA256       string `json:"sha256"`
	}{path, size, e.LastModified, sha256}))
	return e
}

// Exists reports whether e is an entry at all.
func (e Entry) Exists() bool { return e.stored != "" }

// MarshalJSON returns the entry as it was read or made.
func (e Entry) MarshalJSON() ([]byte, error) { return []byte(e.stored), nil }

// UnmarshalJSON reads an entry, and keeps its bytes.
func (e *Entry) UnmarshalJSON(data []byte) error {
	var fields struct {
		Size                 *int64
		SHA256, LastModified string
		Executable           json.RawMessage
	}
	if json.Unmarshal(data, &fields) != nil || fields.Size == nil || *fields.Size < 0 {
		return errors.New("an entry has no size, or a field of the wrong type")
	}
	*e = Entry{*fields.Size, strings.ToLower(fields.SHA256), fields.LastModified, parseBit(fields.Executable), string(data)}
	return nil
}

// Document is a shard or a legacy index.
type Document struct {
	Entries map[string]Entry
	fields  fields
}

// NewDocument returns a document with no entries.
func NewDocument() Document {
	return Document{Entries: map[string]Entry{}, fields: fields{"version": json.RawMessage("1")}}
}

// ParseDocument reads a shard or a legacy index.
func ParseDocument(data []byte) (Document, error) {
	f, version, err := parseFields(data)
	if err != nil {
		return Document{}, err
	}
	if version != 1 {
		return Document{}, unknownVersion(version)
	}
	d := Document{fields: f}
	if !bytes.HasPrefix(f["entries"], []byte("{")) {
		return Document{}, errors.New(`it has no "entries"`)
	}
	if err := json.Unmarshal(f["entries"], &d.Entries); err != nil {
		return Document{}, err
	}
	delete(f, "entries")
	return d, nil
}

// SetLastPulled stamps a legacy index.
func (d Document) SetLastPulled(now time.Time) {
	d.fields["lastPulled"] = encode(layout.Timestamp(now))
}

// RebuildMark returns the random mark that the last repair to rebuild a shard gave it, if any did.
func (d Document) RebuildMark() (mark string) {
	_ = json.Unmarshal(d.fields["rebuilt"], &mark) // anything but a string is no mark
	return mark
}

// SetRebuildMark notes that a shard was lost, and is being rebuilt.
func (d Document) SetRebuildMark(mark string) { d.fields["rebuilt"] = encode(mark) }

// Encode returns the stored form.
func (d Document) Encode() []byte {
	f := maps.Clone(d.fields)
	f["entries"] = encode(d.Entries)
	return encode(f)
}

// fields is a JSON object whose members are kept whether we know them or not.
type fields map[string]json.RawMessage

func parseFields(data []byte) (f fields, version int64, err error) {
	if json.Unmarshal(data, &f) != nil {
		return nil, 0, errors.New("it is not a JSON object")
	}
	if json.Unmarshal(f["version"], &version) != nil {
		return nil, 0, errors.New(`it has no integer "version"`)
	}
	return f, version, nil
}

func unknownVersion(version int64) error {
	return fmt.Errorf("%w: its version, %d, is unknown to this program", driver.ErrUnsupported, version)
}

// encode returns compact JSON. Unlike json.Marshal it leaves <, > and & alone, so
// other writers' entries keep their bytes.
func encode[T any](value T) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // only strings, numbers and parsed JSON reach here
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
