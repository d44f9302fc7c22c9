package state

import (
	"bytes"
	"compress/flate"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/sqlitedb/internal/pages"
)

// A command and a snapshot each begin with this signature, and then a byte with the version.
const (
	signature     = "sqlite"
	formatVersion = 1
)

type beginning struct {
	Signature [len(signature)]byte
	Version   uint8
}

var ourBeginning = beginning{Signature: [len(signature)]byte([]byte(signature)), Version: formatVersion}

var errForeign = errors.New("the replica of this name holds no SQLite database: give the database a name of its own")

// readHeader reads the beginning, and the header that follows it.
func readHeader[H commandHeader | snapshotHeader](r io.Reader) (header H, err error) {
	var b beginning
	switch err := binary.Read(r, binary.BigEndian, &b); {
	case err != nil || b.Signature != ourBeginning.Signature || b.Version < formatVersion:
		return header, errForeign
	case b.Version > formatVersion:
		return header, fmt.Errorf("%w: the database is of version %d, which a newer bucketplane wrote: upgrade", controlplane.ErrUnsupported, b.Version)
	}
	if binary.Read(r, binary.BigEndian, &header) != nil {
		return header, errForeign
	}
	return header, nil
}

func encodeHeader[H commandHeader | snapshotHeader](header H) []byte {
	encoded, _ := binary.Append(nil, binary.BigEndian, ourBeginning) // fixed sizes cannot fail
	encoded, _ = binary.Append(encoded, binary.BigEndian, header)
	return encoded
}

type commandKind uint8

const (
	kindChange commandKind = 1 + iota // of the database, by one or more transactions
	kindStage                         // adds to a file that is being imported
	kindSwitch                        // makes that file the database
)

// commandHeader is followed by the blocks that have changed, compressed with DEFLATE: for each, its
// number in four bytes, and its bytes XORed with those that it had. Most of them are then zeros.
type commandHeader struct {
	Kind commandKind
	// Base is the state that the command is for, and Result the one that it, or its import, leads to.
	Base, Result ID
	// From and Size are the sizes of the file, or of the staged one, before and after.
	From, Size int64
}

// snapshotHeader is followed by the database's file, and then by what is staged.
type snapshotHeader struct {
	ID         ID
	Size       int64
	StagedID   ID
	StagedSize int64
}

// A compressor takes over half a megabyte, and a command often far less.
var compressors = sync.Pool{New: func() any { // any: as sync.Pool demands
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // it fails only for a wrong level
	return compressor
}}

// difference fills a block with the XOR of its old and its new bytes.
type difference func(number int64, block []byte) error

// between returns the difference of two versions.
func between(base, result *pages.Version) difference {
	old := make([]byte, pages.BlockSize)
	return func(number int64, block []byte) error {
		err := errors.Join(base.ReadBlocks(old, number), result.ReadBlocks(block, number))
		subtle.XORBytes(block, block, old)
		return err
	}
}

var zeros [pages.BlockSize]byte

// encodeCommand fails with ErrTooLarge as soon as the command is over most bytes.
func encodeCommand(header commandHeader, blocks []int64, differenceOf difference, most int) ([]byte, error) {
	command := bytes.NewBuffer(encodeHeader(header))
	compressor := compressors.Get().(*flate.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(command)
	defer compressor.Reset(io.Discard) // so that the pool does not keep the command

	record := make([]byte, 4+pages.BlockSize)
	for _, number := range blocks {
		binary.BigEndian.PutUint32(record, uint32(number))
		if err := differenceOf(number, record[4:]); err != nil {
			return nil, err
		}
		if !bytes.Equal(record[4:], zeros[:]) {
			_, _ = compressor.Write(record) // a buffer cannot fail
		}
		if command.Len() > most {
			break
		}
	}
	_ = compressor.Close()
	if command.Len() > most {
		return nil, fmt.Errorf("%w: a transaction may change %d MiB, after compression: split it", controlplane.ErrTooLarge, most>>20)
	}
	return command.Bytes(), nil
}

// applyBlocks returns the version that the rest of a command makes of base.
func applyBlocks(base *pages.Version, size int64, compressed io.Reader) (*pages.Version, error) {
	result := base.Copy()
	records := flate.NewReader(compressed)
	record, block := make([]byte, 4+pages.BlockSize), make([]byte, pages.BlockSize)
	var err error
	for err == nil {
		if _, err = io.ReadFull(records, record); err != nil {
			break
		}
		number := int64(binary.BigEndian.Uint32(record))
		if err = base.ReadBlocks(block, number); err == nil {
			subtle.XORBytes(block, block, record[4:])
			_, err = result.WriteAt(block, number*pages.BlockSize)
		}
	}
	if errors.Is(err, io.EOF) {
		err = result.Truncate(size)
	}
	if err != nil {
		result.Release()
		return nil, err
	}
	return result, nil
}
