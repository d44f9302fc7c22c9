// Package content identifies bytes by their hash, and serves a file only as long as it
// still holds the bytes that were identified.
package content

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"hash/maphash"
	"io"
	"strings"
	"sync"
)

const blockSize = 256 << 10

var blockSeed = maphash.MakeSeed()

// Content identifies bytes. The zero value stands for no file or object.
type Content struct {
	SHA256 string
	Size   int64
	blocks []uint64 // a quick hash of each block, if the bytes were read
}

// Exists reports whether c stands for a file or object at all.
func (c Content) Exists() bool { return c.SHA256 != "" }

// IsSHA256 reports whether s is a hash as the sync spells one.
func IsSHA256(s string) bool {
	return len(s) == 2*sha256.Size && strings.TrimLeft(s, "0123456789abcdef") == ""
}

// Copy copies r to w and identifies what went through. expect is the likely size, so
// that a small file gets a small buffer, or -1.
func Copy(ctx context.Context, w io.Writer, r io.Reader, expect int64) (Content, error) {
	var c Content
	sum := sha256.New()
	if expect < 0 {
		expect = blockSize
	}
	c.blocks = make([]uint64, 0, expect/blockSize+1) // 32 MiB for 1 TiB, which growing would double
	block := make([]byte, min(max(expect+1, 512), blockSize))
	for {
		n, last, err := fill(r, block)
		if err != nil {
			return Content{}, err
		}
		if err := c.add(block[:n], w, sum); err != nil {
			return Content{}, err
		}
		if last {
			c.SHA256 = hex.EncodeToString(sum.Sum(nil))
			return c, nil
		}
		if err := ctx.Err(); err != nil {
			return Content{}, err
		}
	}
}

// add notes a block and writes it. SHA-256 takes longest, so for a whole block it has a core of its own.
func (c *Content) add(block []byte, w io.Writer, sum hash.Hash) error {
	var hashing sync.WaitGroup
	defer hashing.Wait()
	if len(block) == blockSize {
		hashing.Go(func() { sum.Write(block) })
	} else {
		sum.Write(block)
	}
	c.Size += int64(len(block))
	c.blocks = append(c.blocks, maphash.Bytes(blockSeed, block))
	_, err := w.Write(block)
	return err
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
