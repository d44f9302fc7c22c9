package pages

import (
	"fmt"
	"io"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane"
)

// MaxSize leaves room in a snapshot of 64 GiB for all that comes before the file.
const MaxSize = mostBlocks*BlockSize - 64<<20

// Version is one state of the file. It has one owner, who may change it, and must release it.
// Others may read it and copy it while the owner does neither.
type Version struct {
	scratch *Scratch
	root    *node
	size    int64 // beyond it, every byte is zero
}

// Empty returns a version of no bytes.
func (s *Scratch) Empty() *Version { return &Version{scratch: s} }

// Copy returns a version with the same bytes, for another owner. It copies no block.
func (v *Version) Copy() *Version {
	v.scratch.mu.Lock()
	defer v.scratch.mu.Unlock()
	if v.root != nil {
		v.root.users++
	}
	return new(*v)
}

// Release empties the version, so that the blocks which only it has are used again. It may be nil.
func (v *Version) Release() {
	if v != nil {
		v.keepBlocks(0)
		v.size = 0
	}
}

func (v *Version) keepBlocks(count int64) {
	v.scratch.mu.Lock()
	defer v.scratch.mu.Unlock()
	v.root = v.scratch.cut(v.root, rootLevel, count)
}

// Size returns the length in bytes.
func (v *Version) Size() int64 { return v.size }

func blocksFor(size int64) int64 { return (size + BlockSize - 1) / BlockSize }

// ReadBlocks fills whole blocks, from the one with that number on. Those beyond the end are zeros.
func (v *Version) ReadBlocks(blocks []byte, first int64) error {
	places := make([]place, len(blocks)/BlockSize)
	for i := range places {
		if block := first + int64(i); block < blocksFor(v.size) {
			places[i] = placeOf(v.root, block)
		}
	}
	return v.scratch.load(places, blocks)
}

// around returns the whole blocks that hold a stretch of the file, and where in them it starts.
func (v *Version) around(offset int64, length int) (blocks []byte, start int64, err error) {
	start = offset % BlockSize
	blocks = make([]byte, blocksFor(start+int64(length))*BlockSize)
	return blocks, start, v.ReadBlocks(blocks, offset/BlockSize)
}

func isWholeBlocks(offset int64, length int) bool {
	return offset%BlockSize == 0 && length%BlockSize == 0
}

// ReadAt is [io.ReaderAt].
func (v *Version) ReadAt(p []byte, offset int64) (int, error) {
	inFile := p[:min(int64(len(p)), max(v.size-offset, 0))]
	var err error
	if isWholeBlocks(offset, len(inFile)) {
		err = v.ReadBlocks(inFile, offset/BlockSize)
	} else {
		var blocks []byte
		var start int64
		blocks, start, err = v.around(offset, len(inFile))
		copy(inFile, blocks[start:])
	}
	switch {
	case err != nil:
		return 0, err
	case len(inFile) < len(p):
		return len(inFile), io.EOF
	}
	return len(p), nil
}

// WriteAt is [io.WriterAt]. If it fails, the version is as it was.
func (v *Version) WriteAt(p []byte, offset int64) (int, error) {
	end := offset + int64(len(p))
	if err := checkSize(end); err != nil {
		return 0, err
	}
	blocks := p
	if !isWholeBlocks(offset, len(p)) {
		var start int64
		var err error
		if blocks, start, err = v.around(offset, len(p)); err != nil {
			return 0, err
		}
		copy(blocks[start:], p)
	}
	places, err := v.scratch.store(blocks)
	if err != nil {
		return 0, err
	}

	v.scratch.mu.Lock()
	defer v.scratch.mu.Unlock()
	for i, stored := range places {
		v.root = v.scratch.set(v.root, rootLevel, offset/BlockSize+int64(i), stored)
	}
	v.size = max(v.size, end)
	return len(p), nil
}

func checkSize(size int64) error {
	if size < 0 || size > MaxSize {
		return fmt.Errorf("%w: a database holds just under 64 GiB", controlplane.ErrTooLarge)
	}
	return nil
}

// Truncate changes the size. Bytes that it adds are zeros.
func (v *Version) Truncate(size int64) error {
	if err := checkSize(size); err != nil {
		return err
	}
	if size < v.size {
		restOfBlock := min(blocksFor(size)*BlockSize, v.size) - size
		if restOfBlock > 0 {
			if _, err := v.WriteAt(make([]byte, restOfBlock), size); err != nil {
				return err
			}
		}
		v.keepBlocks(blocksFor(size))
	}
	v.size = size
	return nil
}

// ChangedSince returns the numbers of the version's blocks that may differ from another's, in
// order. It takes time only for those.
func (v *Version) ChangedSince(base *Version) []int64 {
	changed := differences(nil, base.root, v.root, rootLevel, 0)
	end, _ := slices.BinarySearch(changed, blocksFor(v.size))
	return changed[:end]
}
