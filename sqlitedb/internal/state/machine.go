// Package state replicates a file. It knows nothing of SQLite: its commands are blocks that have
// changed, and its snapshot is the file.
package state

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

// ID tells one state of the file from every other. It is random, since a counter would repeat
// after a transaction that was discarded. That of a new database is zero.
type ID [16]byte

// NewID returns one that no state has had.
func NewID() (id ID) {
	_, _ = rand.Read(id[:]) // it cannot fail
	return id
}

// State is the file at one moment. Whoever is given one must release it.
type State struct {
	ID   ID
	File *pages.Version
}

// Copy returns the same state, for another owner.
func (s State) Copy() State { return State{ID: s.ID, File: s.File.Copy()} }

// Release lets its space be used again. The zero State may be released too.
func (s State) Release() { s.File.Release() }

// Machine is the replica's machine. Unlike most, it has a lock, since a write transaction begins
// on it outside the node's reads.
type Machine struct {
	scratch *pages.Scratch

	mu        sync.Mutex
	committed State
	staged    State // the part of an import that has been committed; its File may be nil
	// expected is the result of this host's command that is in flight, which Apply need not work
	// out again; its File may be nil.
	expected State
	// foreign counts the changes that did not come from this host's transactions.
	foreign int64
}

// NewMachine returns that of a new database.
func NewMachine(scratch *pages.Scratch) *Machine {
	return &Machine{scratch: scratch, committed: State{File: scratch.Empty()}}
}

// Committed returns the state that has been applied last.
func (m *Machine) Committed() State {
	state, _ := m.committedAndForeign()
	return state
}

func (m *Machine) committedAndForeign() (State, int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.committed.Copy(), m.foreign
}

func (m *Machine) foreignChanges() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.foreign
}

// expect takes over a state, or with the zero State forgets it.
func (m *Machine) expect(result State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expected.Release()
	m.expected = result
}

// refused is the result of a command that has changed nothing. Any other's is empty.
var refused = []byte("refused")

// Apply refuses a command that is not for the state as it is.
func (m *Machine) Apply(_ int64, command []byte) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	body := bytes.NewReader(command)
	header, err := readHeader[commandHeader](body)
	// Once the log is known to be a database's, a stray command must not stop every host for ever.
	if err != nil && (!errors.Is(err, errForeign) || m.committed.ID == ID{}) {
		return nil, err
	}

	// Only the next command of the same import keeps what is staged.
	staged := m.staged
	m.staged = State{}
	defer func() { staged.Release() }()
	if err != nil || header.Base != m.committed.ID {
		return refused, nil
	}
	if header.Kind == kindStage && header.From == 0 {
		staged.Release()
		staged = State{ID: header.Result, File: m.scratch.Empty()}
	}
	continuesImport := staged.File != nil && staged.ID == header.Result && staged.File.Size() == header.From

	switch {
	case header.Kind == kindChange && m.expected.File != nil && m.expected.ID == header.Result:
		m.replace(m.expected.Copy())
	case header.Kind == kindChange:
		file, err := applyBlocks(m.committed.File, header.Size, body)
		if err != nil {
			return nil, err
		}
		m.replace(State{ID: header.Result, File: file})
		m.foreign++
	case header.Kind == kindStage && continuesImport:
		file, err := applyBlocks(staged.File, header.Size, body)
		if err != nil {
			return nil, err
		}
		m.staged = State{ID: header.Result, File: file}
	case header.Kind == kindSwitch && continuesImport:
		m.replace(staged.Copy())
		m.foreign++
	default:
		return refused, nil
	}
	return nil, nil
}

func (m *Machine) replace(state State) {
	m.committed.Release()
	m.committed = state
}

// Snapshot keeps the state's blocks until its stream is closed.
func (m *Machine) Snapshot() (io.Reader, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	file, staged := m.committed.File.Copy(), m.scratch.Empty()
	if m.staged.File != nil {
		staged = m.staged.File.Copy()
	}
	header := snapshotHeader{ID: m.committed.ID, Size: file.Size(), StagedID: m.staged.ID, StagedSize: staged.Size()}
	stream := io.MultiReader(
		bytes.NewReader(encodeHeader(header)),
		io.NewSectionReader(file, 0, file.Size()),
		io.NewSectionReader(staged, 0, staged.Size()))
	return snapshotStream{Reader: stream, files: []*pages.Version{file, staged}}, nil
}

type snapshotStream struct {
	io.Reader
	files []*pages.Version
}

func (s snapshotStream) Close() error {
	for _, file := range s.files {
		file.Release()
	}
	return nil
}

// Restore loads the snapshot beside the state, whose readers keep their blocks, and then switches.
func (m *Machine) Restore(snapshot io.Reader) error {
	header, err := readHeader[snapshotHeader](snapshot)
	if err != nil {
		return err
	}
	file, staged := m.scratch.Empty(), m.scratch.Empty()
	defer file.Release()
	defer staged.Release()
	if err := load(file, snapshot, header.Size); err != nil {
		return err
	}
	if err := load(staged, snapshot, header.StagedSize); err != nil {
		return err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.replace(State{ID: header.ID, File: file.Copy()})
	m.staged.Release()
	m.staged = State{ID: header.StagedID, File: staged.Copy()}
	m.foreign++
	return nil
}

// load fills an empty version, many whole blocks at a time.
func load(file *pages.Version, from io.Reader, size int64) error {
	buffer := make([]byte, min(max(size, 0), 256*pages.BlockSize))
	for file.Size() < size {
		chunk := buffer[:min(int64(len(buffer)), size-file.Size())]
		if _, err := io.ReadFull(from, chunk); err != nil {
			return fmt.Errorf("read the database from its snapshot: %w", err)
		}
		if _, err := file.WriteAt(chunk, file.Size()); err != nil {
			return err
		}
	}
	return nil
}
