package content

import (
	"errors"
	"hash/maphash"
	"io"
	"sync"
)

// ErrChanged means that a file no longer holds what it held a moment ago.
var ErrChanged = errors.New("it changed while it was being synced: try again")

// Verified returns the first c.Size bytes of a file, which [Copy] identified as c. Reading
// fails with [ErrChanged] at a block that differs. An upload of a file that has changed
// therefore fails before its last byte, and no object is ever stored under another's hash.
// onBlock is told the size of each whole block that is read.
func Verified(file io.ReaderAt, c Content, onBlock func(bytes int)) *io.SectionReader {
	return io.NewSectionReader(&verifier{file: file, want: c, onBlock: onBlock}, 0, c.Size)
}

type verifier struct {
	file    io.ReaderAt
	want    Content
	onBlock func(bytes int)

	mu      sync.Mutex
	block   []byte
	current int64 // the number of the block that is loaded
	err     error
}

func (v *verifier) ReadAt(p []byte, offset int64) (n int, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for n < len(p) && v.err == nil {
		at := offset + int64(n)
		if at >= v.want.Size {
			return n, io.EOF
		}
		if v.err = v.load(at / blockSize); v.err == nil {
			n += copy(p[n:], v.block[at%blockSize:])
		}
	}
	return n, v.err
}

func (v *verifier) load(number int64) error {
	if v.block == nil {
		v.block = make([]byte, min(v.want.Size, blockSize))
	} else if v.current == number {
		return nil
	}
	v.block, v.current = v.block[:min(v.want.Size-number*blockSize, blockSize)], number
	n, err := v.file.ReadAt(v.block, number*blockSize)
	if err != nil && err != io.EOF {
		return err
	}
	if maphash.Bytes(blockSeed, v.block[:n]) != v.want.blocks[number] {
		return ErrChanged
	}
	if n == blockSize {
		v.onBlock(n)
	}
	return nil
}
