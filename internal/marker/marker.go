// Package marker reads and writes the record that gives a datastore's format.
package marker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// V3 is the first format that has no file sync.
const V3 = 3

const maxSize = 64 << 10

// ErrGarbled means that a marker is there and cannot be understood.
var ErrGarbled = errors.New("the format marker " + layout.Control + "/" + layout.Marker + " is garbled")

// Marker is a datastore's format.
type Marker struct {
	Format          int64  `json:"format"`
	MinReaderFormat int64  `json:"minReaderFormat"`
	WrittenBy       string `json:"writtenBy"`
}

// AllowsSync reports whether files may still be synced.
func (m Marker) AllowsSync() bool { return m.MinReaderFormat < V3 }

// Encode returns the stored form.
func (m Marker) Encode() []byte {
	data, _ := json.MarshalIndent(m, "", "  ") // numbers and a string cannot fail
	return append(data, '\n')
}

// Parse reads the stored form. WrittenBy is left out: nothing depends on it.
func Parse(data []byte) (Marker, error) {
	if len(data) > maxSize {
		return Marker{}, fmt.Errorf("%w: it is over %d KiB", ErrGarbled, maxSize>>10)
	}
	// Decoded into a struct, an unknown field such as "FORMAT" would count as "format".
	var fields map[string]json.RawMessage
	var m Marker
	if json.Unmarshal(data, &fields) != nil || json.Unmarshal(fields["format"], &m.Format) != nil {
		return Marker{}, fmt.Errorf(`%w: it is not a JSON object with an integer "format"`, ErrGarbled)
	}
	m.MinReaderFormat = m.Format
	if least, ok := fields["minReaderFormat"]; ok && json.Unmarshal(least, &m.MinReaderFormat) != nil {
		return Marker{}, fmt.Errorf(`%w: its "minReaderFormat" is not an integer`, ErrGarbled)
	}
	if m.Format < 1 || m.MinReaderFormat < 1 {
		return Marker{}, fmt.Errorf("%w: its numbers must be positive", ErrGarbled)
	}
	return m, nil
}

// Read returns the format of the datastore whose root store is given. With no
// marker, that is format 2.
func Read(ctx context.Context, root controlplane.WritableControlPlaneStore) (m Marker, found bool, err error) {
	data, err := root.Get(ctx, layout.Marker)
	switch {
	case errors.Is(err, controlplane.ErrNotFound):
		return Marker{Format: 2, MinReaderFormat: 2}, false, nil
	case errors.Is(err, controlplane.ErrTooLarge):
		return Marker{}, true, fmt.Errorf("%w: %w", ErrGarbled, err)
	case err != nil:
		return Marker{}, false, err
	}
	m, err = Parse(data)
	return m, true, err
}
