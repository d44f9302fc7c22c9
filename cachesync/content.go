package cachesync

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

var errChanged = errors.New("it changed while it was being synced: try again")

const blockSize = 256 << 10

var blockSeed = maphash.MakeSeed()

// content identifies bytes. The zero value stands for no file or object.
type content struct {
	sha256 string
	size   int64
	blocks []uint64 // a quick hash of each block, if the bytes were read
}

func isSHA256(s string) bool {
	return len(s) == 2*sha256.Size && !strings.ContainsFunc(s, func(c rune) bool { return (c < '0' || c > '9') && (c < 'a' || c > 'f') })
}

// digest copies r to w and identifies what went through. expect is the likely
// size, so that a small file gets a small buffer.
func digest(ctx context.Context, w io.Writer, r io.Reader, expect int64) (content, error) {
	var c content
	sum := sha256.New()
	if expect < 0 {
		expect = blockSize
	}
	block := make([]byte, min(max(expect+1, 512), blockSize))
	for {
		n, last, err := fill(r, block)
		if err != nil {
			return content{}, err
		}
		if _, err := w.Write(block[:n]); err != nil {
			return content{}, err
		}
		sum.Write(block[:n])
		c.size += int64(n)
		c.blocks = append(c.blocks, maphash.Bytes(blockSeed, block[:n]))
		if last {
			c.sha256 = hex.EncodeToString(sum.Sum(nil))
			return c, nil
		}
		if err := ctx.Err(); err != nil {
			return content{}, err
		}
	}
}

// fill is io.ReadFull, but the end of the data is no error, so that it cannot be
// confused with a reader's own io.ErrUnexpectedEOF.
func fill(r io.Reader, block []byte) (n int, last bool, err error) {
	for n < len(block) && err == nil {
		var more int
		more, err = r.Read(block[n:])
		n += more
		if err == io.EOF {
			return n, true, nil
		}
	}
	return n, false, err
}

// open opens a regular file. It does not block if a pipe has taken its place.
func (t *tree) open(name string) (*os.File, os.FileInfo, error) {
	f, err := t.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errChanged
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// read hashes a file.
func (t *tree) read(ctx context.Context, name string) (local, error) {
	started := time.Now()
	f, before, err := t.open(name)
	if err != nil {
		return local{}, err
	}
	defer f.Close()
	c, err := digest(ctx, io.Discard, io.LimitReader(f, before.Size()+1), before.Size())
	if err != nil {
		return local{}, err
	}
	after, err := f.Stat()
	if err != nil {
		return local{}, err
	}
	if stamp(before) != stamp(after) || c.size != before.Size() {
		return local{}, errChanged
	}
	return local{content: c, stamp: trustedStamp(before, started), mode: before.Mode()}, nil
}

// hashedBytes serves a file only as far as it still holds the bytes that were
// hashed. An upload of a file that has changed therefore fails before its last
// byte, and no object is ever stored under another's hash.
type hashedBytes struct {
	file *os.File
	content
	share *share

	mu      sync.Mutex
	block   []byte
	current int64 // the number of the block that is loaded
	err     error
}

func (h *hashedBytes) ReadAt(p []byte, offset int64) (n int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for n < len(p) && h.err == nil {
		at := offset + int64(n)
		if at >= h.size {
			return n, io.EOF
		}
		if h.err = h.load(at / blockSize); h.err == nil {
			n += copy(p[n:], h.block[at%blockSize:])
		}
	}
	return n, h.err
}

func (h *hashedBytes) load(number int64) error {
	if h.block == nil {
		h.block = make([]byte, min(h.size, blockSize))
	} else if h.current == number {
		return nil
	}
	h.block, h.current = h.block[:min(h.size-number*blockSize, blockSize)], number
	n, err := h.file.ReadAt(h.block, number*blockSize)
	if err != nil && err != io.EOF {
		return err
	}
	if maphash.Bytes(blockSeed, h.block[:n]) != h.blocks[number] {
		return errChanged
	}
	if n == blockSize {
		h.share.moved(n / 2) // a cloud's driver reads twice, first for a checksum
	}
	return nil
}
