package main

import (
	"bytes"
	"encoding/json"
	"io"
)

// change is a command.
type change struct {
	Key    string `json:"key"`
	Value  []byte `json:"value,omitempty"`
	Delete bool   `json:"delete,omitempty"`
}

// values is the state machine.
type values map[string][]byte

// Apply makes a change. One that cannot be read is refused in the result, alike on every host.
func (v values) Apply(_ int64, command []byte) ([]byte, error) {
	var c change
	if json.Unmarshal(command, &c) != nil {
		return []byte("the change is unreadable"), nil
	}
	if c.Delete {
		delete(v, c.Key)
	} else {
		v[c.Key] = c.Value
	}
	return nil, nil
}

// Snapshot encodes the state at once. A large state would be copied, and encoded into a pipe.
func (v values) Snapshot() (io.Reader, error) {
	encoded, err := json.Marshal(v)
	return bytes.NewReader(encoded), err
}

// Restore replaces the state.
func (v values) Restore(snapshot io.Reader) error {
	clear(v)
	return json.NewDecoder(snapshot).Decode(&v)
}
