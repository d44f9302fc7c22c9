package content

import (
	"errors"
	"hash/maphash"
	"io"
	"slices"
	"sync"
)

// ErrChanged means that a file no longer holds what it held a moment ago.
var ErrChanged = errors.New("it changed while it was being synced: try again")

// Verified returns the first c.Size bytes of a file, which [Copy] identified as c. Reading
// fails with [ErrChanged] at a block that differs. An upload of a file that has changed
// therefore fails before its last byte, and no object is ever stored under another's hash.
// onBlock is told the size of each whole block that is read, by one goroutine at a time.
// Several parts of the file can be read at once, and none waits for another.
func Verified(file io.ReaderAt, c Content, onBlock func(bytes int)) *io.SectionReader {
	return io.NewSectionReader(&verifier{file: file, want: c, onBlock: onBlock}, 0, c.Size)
}

// mostKept bounds the blocks of one file that wait for their reader, who may have given up.
const mostKept = 64

// spareBlocks holds the memory of whole blocks, as *block.
var spareBlocks sync.Pool

// block is a piece of the file that has been checked.
type block struct {
	number int64
	data   []byte
}

type verifier struct {
	file io.ReaderAt
	want Content

	reporting sync.Mutex
	onBlock   func(bytes int)

	mu   sync.Mutex
	kept []*block // those that have been read in part, oldest first
}

func (v *verifier) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at >= v.want.Size {
			return n, io.EOF
		}
		b := v.takeKept(at / blockSize)
		if b == nil {
			if b, err = v.load(at / blockSize); err != nil {
				return n, err
			}
		}
		copied := copy(p[n:], b.data[at%blockSize:])
		n += copied
		if at%blockSize+int64(copied) == blockSize {
			spareBlocks.Put(b)
		} else { // the short block at the end stays too, so a small file is read only once
			v.keep(b)
		}
	}
	return n, nil
}

// takeKept returns a block for the caller alone, or nil if it must be loaded.
func (v *verifier) takeKept(number int64) *block {
	v.mu.Lock()
	defer v.mu.Unlock()
	for i, b := range v.kept {
		if b.number == number {
			v.kept = slices.Delete(v.kept, i, i+1)
			return b
		}
	}
	return nil
}

func (v *verifier) keep(b *block) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.kept) == mostKept {
		v.kept = slices.Delete(v.kept, 0, 1)
	}
	v.kept = append(v.kept, b)
}

func (v *verifier) load(number int64) (*block, error) {
	b := newBlock(min(v.want.Size-number*blockSize, blockSize))
	b.number = number
	n, err := v.file.ReadAt(b.data, number*blockSize)
	if err != nil && err != io.EOF {
		return nil, err
	}
	if maphash.Bytes(blockSeed, b.data[:n]) != v.want.blocks[number] {
		return nil, ErrChanged
	}
	if n == blockSize {
		v.reporting.Lock()
		defer v.reporting.Unlock()
		v.onBlock(n)
	}
	return b, nil
}

func newBlock(size int64) *block {
	if size == blockSize {
		if spare, ok := spareBlocks.Get().(*block); ok {
			return spare
		}
	}
	return &block{data: make([]byte, size)}
}
