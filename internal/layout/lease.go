package layout

import (
	"fmt"
	"strconv"
	"strings"
)

// LeaseRecord is a kind of record under Writer.
type LeaseRecord string

// The kinds of lease record.
const (
	Fence     LeaseRecord = "fence"     // created once, by the contender that takes the number
	Heartbeat LeaseRecord = "heartbeat" // overwritten by its holder
	Released  LeaseRecord = "released"  // created once; the key alone counts
)

// A fence is spelt with a fixed number of digits, so that keys sort.
const (
	FenceDigits = 12
	MaxFence    = 999_999_999_999
)

// Key returns the key of a fence's record of this kind.
func (k LeaseRecord) Key(fence int64) string {
	return fmt.Sprintf("%s%s-%0*d", Writer, k, FenceDigits, fence)
}

// ParseLeaseKey recognises a lease record's key. Any other is ignored, and never pruned.
func ParseLeaseKey(key string) (k LeaseRecord, fence int64, ok bool) {
	name, inWriter := strings.CutPrefix(key, Writer)
	first, digits, _ := strings.Cut(name, "-")
	k = LeaseRecord(first)
	if !inWriter || len(digits) != FenceDigits || (k != Fence && k != Heartbeat && k != Released) {
		return "", 0, false
	}
	n, err := strconv.ParseUint(digits, 10, 63)
	return k, int64(n), err == nil && n > 0
}
