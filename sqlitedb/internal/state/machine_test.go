package state

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/memfile"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

func newMachine() *Machine { return NewMachine(pages.NewScratch(new(memfile.Space).New())) }

// command returns one that XORs the start of one block with some text.
func command(t testing.TB, header commandHeader, block int64, text string) []byte {
	encoded, err := encodeCommand(header, []int64{block}, func(_ int64, difference []byte) error {
		clear(difference)
		copy(difference, text)
		return nil
	}, 1<<20)
	require.NoError(t, err)
	return encoded
}

// contents returns a machine's file, without its zeros.
func contents(t *testing.T, m *Machine) string {
	committed := m.Committed()
	defer committed.Release()
	data, err := io.ReadAll(io.NewSectionReader(committed.File, 0, committed.File.Size()))
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\x00", "")
}

func TestACommandCountsOnlyForItsOwnStateAndItsOwnImport(t *testing.T) {
	const block = pages.BlockSize
	first := command(t, commandHeader{Kind: kindChange, Result: ID{1}, Size: 3}, 0, "old")
	commands := map[string][]byte{
		"change":  command(t, commandHeader{Kind: kindChange, Base: ID{1}, Result: ID{2}, Size: 3}, 0, "   "),
		"stale":   command(t, commandHeader{Kind: kindChange, Base: ID{9}, Result: ID{2}, Size: 3}, 0, "   "),
		"stray":   []byte("stray"),
		"stage1":  command(t, commandHeader{Kind: kindStage, Base: ID{1}, Result: ID{3}, Size: block}, 0, "im"),
		"stage2":  command(t, commandHeader{Kind: kindStage, Base: ID{1}, Result: ID{3}, From: block, Size: 2 * block}, 1, "ported"),
		"rival1":  command(t, commandHeader{Kind: kindStage, Base: ID{1}, Result: ID{4}, Size: block}, 0, "ex"),
		"switch":  command(t, commandHeader{Kind: kindSwitch, Base: ID{1}, Result: ID{3}, From: 2 * block, Size: 2 * block}, 0, ""),
		"restore": nil,
	}
	for steps, want := range map[string]string{
		"change":                        "OLD",
		"stale":                         "old",
		"change change":                 "OLD",
		"stage1 stage2":                 "old",
		"stage1 stage2 switch":          "imported",
		"rival1 stage1 stage2 switch":   "imported",
		"stage1 restore stage2 switch":  "imported",
		"stage1 switch":                 "old",
		"stage1 rival1 stage2 switch":   "old",
		"stage1 stale stage2 switch":    "old",
		"stage1 stage2 stray switch":    "old",
		"stage1 stage2 change switch":   "OLD",
		"restore switch restore change": "OLD",
	} {
		m := newMachine()
		_, err := m.Apply(1, first)
		require.NoError(t, err)
		for step := range strings.FieldsSeq(steps) {
			if step == "restore" {
				snapshot, err := m.Snapshot()
				require.NoError(t, err)
				m = newMachine()
				require.NoError(t, m.Restore(snapshot))
				continue
			}
			_, err := m.Apply(2, commands[step])
			require.NoError(t, err)
		}
		require.Equal(t, want, contents(t, m), steps)
	}
}

// The files are never regenerated: a database that was stored in this format opens for ever.
func TestVersion1IsReadAsTheSamplesHaveIt(t *testing.T) {
	pinned := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join("..", "..", "..", "testdata", "database-v1", name))
		require.NoError(t, err)
		return data
	}
	m := newMachine()
	for _, name := range []string{"1-change", "2-change", "3-stage"} {
		result, err := m.Apply(1, pinned(name))
		require.NoError(t, err)
		require.Empty(t, result)
	}
	require.Equal(t, "FIRST second", contents(t, m))
	snapshot, err := m.Snapshot()
	require.NoError(t, err)
	written, err := io.ReadAll(snapshot)
	require.NoError(t, err)
	require.Equal(t, pinned("snapshot"), written)

	m = newMachine()
	require.NoError(t, m.Restore(bytes.NewReader(pinned("snapshot"))))
	_, err = m.Apply(2, pinned("4-switch"))
	require.NoError(t, err)
	require.Equal(t, "imported", contents(t, m))

	require.ErrorIs(t, m.Restore(strings.NewReader("sqlite\x02")), controlplane.ErrUnsupported)
	require.Error(t, m.Restore(bytes.NewReader(written[:len(written)-1])))
	require.Equal(t, "imported", contents(t, m))
}

func FuzzCommandAndSnapshot(f *testing.F) {
	f.Add(command(f, commandHeader{Kind: kindChange, Result: ID{1}, Size: 3}, 0, "old"))
	f.Add(append(encodeHeader(snapshotHeader{Size: 1, StagedSize: 1}), "ab"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		m := newMachine()
		if result, err := m.Apply(1, data); err != nil || len(result) > 0 {
			require.Zero(t, m.Committed().File.Size(), "a command that failed has changed the state")
		}
		m = newMachine()
		if m.Restore(bytes.NewReader(data)) == nil {
			require.LessOrEqual(t, m.Committed().File.Size(), int64(len(data)))
		}
	})
}
