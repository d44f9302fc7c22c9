package commitlog

import (
	"fmt"
	"strings"

	"github.com/bucketplane/bucketplane/internal/layout"
)

// keys names one log's records. It is the log's folder.
type keys string

func keysOf(name string) keys { return keys(layout.Logs + name + "/") }

// Slots are kept in blocks, each of which fits one page of a listing. The first slot of every
// block is in a folder apart. So two listings find the last slot of a long log: one for the
// last block, and one of that block.
const (
	blockSize  = 1000
	blockStart = "block-starts/%09d"
	inBlock    = "slots/%09d/%03d"
	markName   = "marks/%012d-%019d" // fixed widths, so that marks sort upward
)

func (k keys) blockStarts() string      { return string(k) + "block-starts/" }
func (k keys) block(block int64) string { return string(k) + fmt.Sprintf("slots/%09d/", block) }
func (k keys) marks() string            { return string(k) + "marks/" }
func (k keys) swept() string            { return string(k) + "swept" }

func (k keys) slot(number int64) string {
	if number%blockSize == 0 {
		return string(k) + fmt.Sprintf(blockStart, number/blockSize)
	}
	return string(k) + fmt.Sprintf(inBlock, number/blockSize, number%blockSize)
}

// parseSlot returns the number of a slot's key, or 0 for any other key.
func (k keys) parseSlot(key string) int64 {
	var block, offset int64
	name := strings.TrimPrefix(key, string(k))
	if _, err := fmt.Sscanf(name, inBlock, &block, &offset); err != nil {
		_, _ = fmt.Sscanf(name, blockStart, &block) // spelling the number again is the test
	}
	if number := block*blockSize + offset; number > 0 && k.slot(number) == key {
		return number
	}
	return 0
}

func (k keys) mark(m mark) string { return string(k) + fmt.Sprintf(markName, m.Slot, m.Through) }

func (k keys) parseMark(key string) (m mark, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(key, string(k)), markName, &m.Slot, &m.Through)
	return m, err == nil && m.Slot > 0 && m.Through > 0 && k.mark(m) == key
}
