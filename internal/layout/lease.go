package layout

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// LeaseRecord is a kind of record in a lease's folder.
type LeaseRecord string

// The kinds of lease record.
const (
	Fence     LeaseRecord = "fence"     // created once, by the contender that takes the number
	Heartbeat LeaseRecord = "heartbeat" // overwritten by its holder
	Released  LeaseRecord = "released"  // created once; the key alone counts
	// Wanted says that someone is waiting for that fence's holder. It is a courtesy, which
	// the first release and swamp ignore.
	Wanted LeaseRecord = "wanted"
)

// A fence is spelt with a fixed number of digits, so that keys sort.
const (
	FenceDigits = 12
	MaxFence    = 999_999_999_999
)

// LeaseFolder is where one lease's records are.
type LeaseFolder string

// WriterLease is the folder of the datastore's writer lease.
const WriterLease LeaseFolder = Writer

// LeaseNamed returns the folder of a lease. The writer lease's name is empty.
func LeaseNamed(name string) LeaseFolder {
	if name == "" {
		return WriterLease
	}
	return LeaseFolder(Leases + name + "/")
}

// Key returns the key of a fence's record of some kind.
func (f LeaseFolder) Key(k LeaseRecord, fence int64) string {
	return fmt.Sprintf("%s%s-%0*d", f, k, FenceDigits, fence)
}

// Parse recognises a lease record's key. Any other is ignored, and never pruned.
func (f LeaseFolder) Parse(key string) (k LeaseRecord, fence int64, ok bool) {
	name, inFolder := strings.CutPrefix(key, string(f))
	first, digits, _ := strings.Cut(name, "-")
	k = LeaseRecord(first)
	if !inFolder || len(digits) != FenceDigits || (k != Fence && k != Heartbeat && k != Released && k != Wanted) {
		return "", 0, false
	}
	n, err := strconv.ParseUint(digits, 10, 63)
	return k, int64(n), err == nil && n > 0
}

// DoneFolder returns the folder of the marks for the periods in which a lease's job has been
// done. It is apart from the lease's own, which is listed at every renewal.
func DoneFolder(name string) string {
	if name == "" {
		name = "_writer" // which no lease can be named
	}
	return Done + name + "/"
}

// DoneMark returns the key of the mark for a period. It starts with the fence, so that the
// oldest sort first.
func DoneMark(name string, fence int64, period string) string {
	return fmt.Sprintf("%s%0*d%s", DoneFolder(name), FenceDigits, fence, doneSuffix(period))
}

// MarksPeriod reports whether a mark is among the keys.
func MarksPeriod(keys []string, period string) bool {
	suffix := doneSuffix(period)
	return slices.ContainsFunc(keys, func(key string) bool { return strings.HasSuffix(key, suffix) })
}

func doneSuffix(period string) string {
	sum := sha256.Sum256([]byte(period))
	return fmt.Sprintf("-%x", sum[:16])
}
