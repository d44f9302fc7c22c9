package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/internal/disk"
)

// A table is a file that is written once, under a new name. It counts from the moment at which a
// state names it, so the state and its table change in one step.

// TableFile is how a state names its table.
type TableFile struct {
	// Name is that of a file in the state folder.
	Name   string `json:"name"`
	CRC32C uint32 `json:"crc32c"`
}

var (
	tableName  = regexp.MustCompile(`^bases-[A-Z2-7]{26,}$`)
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errNoTable = fmt.Errorf("%w (the table of files that it names is missing)", errDamaged)
)

func (f TableFile) path() string { return path.Join(paths.StateFolder, f.Name) }

func (s *Store) readTable(file TableFile) (table, error) {
	if file.Name == "" {
		return table{}, nil
	}
	f, err := disk.Open(s.root, file.path())
	if errors.Is(err, fs.ErrNotExist) {
		return table{}, errNoTable
	}
	if err != nil {
		return table{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return table{}, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSize {
		return table{}, errDamaged
	}
	var text strings.Builder
	text.Grow(int(info.Size()))
	sum := crc32.New(castagnoli)
	if _, err := io.Copy(io.MultiWriter(&text, sum), io.LimitReader(f, info.Size())); err != nil {
		return table{}, err
	}
	if sum.Sum32() != file.CRC32C {
		return table{}, errDamaged
	}
	return parseTable(text.String())
}

// writeTable moves all of a state's bases to a new table. The stored state still names the old one.
func (s *Store) writeTable(current *State) error {
	data := encodeTable(current.Files)
	written, err := parseTable(string(data))
	if err != nil {
		return err
	}
	file := TableFile{Name: "bases-" + rand.Text(), CRC32C: crc32.Checksum(data, castagnoli)}
	if err := s.createDurably(file.path(), data); err != nil {
		return err
	}
	if err := disk.Flush(s.root, paths.StateFolder); err != nil { // or the state's name could outlast the table's
		return err
	}
	current.Version = versionWithTable
	current.Table = file
	*current.Files = *newBases(written, nil)
	return nil
}

// removeOtherTables removes the tables that the stored state no longer names, or never came to.
// They only take room, so a failure is left to the next run.
func (s *Store) removeOtherTables(inUse TableFile) {
	if s.readOnly {
		return
	}
	entries, _ := disk.ReadDir(s.root, paths.StateFolder)
	for _, entry := range entries {
		// A run that was killed may not have flushed the state that replaces this table's.
		if tableName.MatchString(entry.Name()) && entry.Name() != inUse.Name && disk.Flush(s.root, paths.StateFolder) == nil {
			_ = s.root.Remove(TableFile{Name: entry.Name()}.path())
		}
	}
}
