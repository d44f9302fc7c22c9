package layout

import (
	"fmt"
	"strings"
)

// The limits of a commit log.
const (
	// MaxLogBody is the most that a slot or a mark holds. It leaves a record room for its header
	// and its checksum.
	MaxLogBody = MaxRecord - 1024
	// LogEntryOverhead is how much of a slot each entry takes for its length.
	LogEntryOverhead = 4
)

// SizeInLog returns how much of a slot's body some entries take.
func SizeInLog(entries [][]byte) (size int) {
	for _, entry := range entries {
		size += LogEntryOverhead + len(entry)
	}
	return size
}

// LogSizes are the sizes at which a log changes what it does. Only tests use any but
// [UsualLogSizes], so that a small log crosses each boundary.
type LogSizes struct {
	// Block is how many slots share a folder. It is part of the stored format.
	Block int64
	// SweepStep is how many slots a compaction deletes before it notes its progress.
	SweepStep int64
	// WholeSnapshot is the largest snapshot that is stored in its mark.
	WholeSnapshot int
	// Part is the size of each part of a larger one, but the last.
	Part int
	// Snapshot is the largest snapshot of all.
	Snapshot int64
}

// UsualLogSizes are those of every real log. A block fits one page of a listing.
var UsualLogSizes = LogSizes{Block: 1000, SweepStep: 512, WholeSnapshot: MaxLogBody, Part: 4 << 20, Snapshot: 64 << 30}

// LogSizer is a test's provider whose logs have sizes of their own.
type LogSizer interface {
	LogSizes() LogSizes
}

// LogFolder names one log's records.
//
// Slots are kept in blocks, and the first slot of every block is in a folder apart. So two
// listings find the last slot of a long log: one for the last block, and one of that block.
type LogFolder struct {
	// Path ends in a slash.
	Path      string
	BlockSize int64
}

// LogNamed returns the folder of a log.
func LogNamed(name string) LogFolder {
	return LogFolder{Path: Logs + name + "/", BlockSize: UsualLogSizes.Block}
}

const (
	blockStartName = "block-starts/%09d"
	slotName       = "slots/%09d/%03d"
)

// BlockStarts returns the folder of each block's first slot.
func (f LogFolder) BlockStarts() string { return f.Path + "block-starts/" }

// Block returns the folder of a block's other slots.
func (f LogFolder) Block(block int64) string { return f.Path + fmt.Sprintf("slots/%09d/", block) }

// Marks returns the folder of the records that stand for snapshots.
func (f LogFolder) Marks() string { return f.Path + "marks/" }

// Parts returns the folder of the parts of large snapshots.
func (f LogFolder) Parts() string { return f.Path + "parts/" }

// Swept returns the key of the note of how far compaction has deleted.
func (f LogFolder) Swept() string { return f.Path + "swept" }

// Slot returns the key of a slot.
func (f LogFolder) Slot(number int64) string {
	if number%f.BlockSize == 0 {
		return f.Path + fmt.Sprintf(blockStartName, number/f.BlockSize)
	}
	return f.Path + fmt.Sprintf(slotName, number/f.BlockSize, number%f.BlockSize)
}

// ParseSlot returns the number of a slot's key, or 0 for any other key.
func (f LogFolder) ParseSlot(key string) int64 {
	var block, offset int64
	name := strings.TrimPrefix(key, f.Path)
	if _, err := fmt.Sscanf(name, slotName, &block, &offset); err != nil {
		_, _ = fmt.Sscanf(name, blockStartName, &block) // spelling the number again is the test
	}
	if number := block*f.BlockSize + offset; number > 0 && f.Slot(number) == key {
		return number
	}
	return 0
}

// ReplicaSignature starts each entry and each snapshot that package replica writes.
const ReplicaSignature = "\x00replica"

// MaxCommand is the size of the largest command that package replica takes.
const MaxCommand = 256 << 20

// OwnerOf returns the name of the log, the lease or the job that a key belongs to, if the key
// is in that kind's folder, such as [Logs].
func OwnerOf(kind, key string) (name string, ok bool) {
	rest, inFolder := strings.CutPrefix(key, kind)
	name, _, nested := strings.Cut(rest, "/")
	return name, inFolder && nested
}
