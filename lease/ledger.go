package lease

import (
	"fmt"
	"slices"

	"github.com/bucketplane/bucketplane/internal/failure"
	"github.com/bucketplane/bucketplane/internal/fences"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// This file and expiry.go hold the protocol's decisions. They are pure: no I/O, and
// no clock.

// ledger is what one listing of the lease's folder shows.
type ledger struct {
	folder   layout.LeaseFolder
	keys     []string // the lease records among the listed keys
	fences   []int64  // the numbers that have a fence record, ascending
	wanted   []int64  // the numbers that someone is waiting for, which decide nothing
	released int64    // the highest number with a release mark
	top      int64    // the highest number with any other record
}

func newLedger(folder layout.LeaseFolder, keys []string) ledger {
	l := ledger{folder: folder}
	for _, key := range keys {
		k, n, ok := folder.Parse(key)
		if !ok {
			continue
		}
		l.keys = append(l.keys, key)
		switch k {
		case layout.Wanted:
			l.wanted = append(l.wanted, n)
			continue
		case layout.Fence:
			l.fences = append(l.fences, n)
		case layout.Released:
			l.released = max(l.released, n)
		}
		l.top = max(l.top, n)
	}
	slices.Sort(l.fences)
	return l
}

// awaitsWaiter reports whether a fence is the last, and has been released while it was wanted.
func (l ledger) awaitsWaiter(fence int64) bool {
	return l.top == fence && l.released == fence && slices.Contains(l.wanted, fence)
}

func (l ledger) has(fence int64) bool { return slices.Contains(l.fences, fence) }

// highest returns the highest fence, or 0 if there is none.
func (l ledger) highest() int64 {
	if len(l.fences) == 0 {
		return 0
	}
	return l.fences[len(l.fences)-1]
}

// open returns the fences that someone may hold: every one above the highest
// release mark. It is not enough to look at the highest, whose creator may have died
// while it waited for a lower holder. A mark vouches for all below it, because only
// a fence that has waited those out is ever marked.
func (l ledger) open() []int64 {
	return slices.DeleteFunc(slices.Clone(l.fences), func(n int64) bool { return n <= l.released })
}

// openBelow returns the open fences below ours, other than those seen expired.
func (l ledger) openBelow(ours int64, expired []int64) []int64 {
	return slices.DeleteFunc(l.open(), func(n int64) bool { return n >= ours || slices.Contains(expired, n) })
}

// nextFence returns the fence above all the given numbers.
func nextFence(above ...int64) (int64, error) {
	highest := slices.Max(above)
	if highest >= layout.MaxFence {
		return 0, failure.Permanent(fmt.Errorf("no fence of %d digits is left above %d. %s", layout.FenceDigits, highest, fences.Remedy))
	}
	return highest + 1, nil
}

// checkFloor refuses a floor that would use up the lease's fences. A lease that is near their
// end already may go on counting.
func (l ledger) checkFloor(floor int64) error {
	if floor > l.top && fences.NearTheEnd(floor+1) {
		return floorTooHigh(floor)
	}
	return nil
}

func floorTooHigh(floor int64) error {
	return failure.Permanent(fmt.Errorf("the lease's floor is %d, which would leave it no more than a million fences of %d digits. %s",
		floor, layout.FenceDigits, fences.Remedy))
}

// overrules returns why ours cannot be the holder's fence, or "" if it can. This is
// what keeps a pruned number from being granted again: the highest fence is never
// pruned, so whoever creates an old one finds it here.
func (l ledger) overrules(ours int64) string {
	switch {
	case l.top > ours:
		return fmt.Sprintf("fence %d has been taken", l.top)
	case l.released == ours:
		return "it was released by force"
	}
	return ""
}

// prunable returns the records that the holder of ours may delete. The highest release stays
// for as long as a fence that it vouches for is listed: if the pruner died between the two
// deletions, that fence would be open again, and be waited out for its whole TTL.
func (l ledger) prunable(ours int64) []string {
	return slices.DeleteFunc(slices.Clone(l.keys), func(key string) bool {
		k, n, _ := l.folder.Parse(key)
		if k == layout.Wanted {
			return n >= ours
		}
		if k == layout.Released && n == l.released && len(l.fences) > 0 && l.fences[0] <= n {
			return true
		}
		return n >= ours-1
	})
}

// mayHaveMoved reports that the newest fence record is not here: the lease is new,
// or an old client has carried its records off.
func (l ledger) mayHaveMoved() bool { return !l.has(l.top) }

// threats returns the fences of a moved lease that stand in the way of ours, which
// is 0 before the create: those that may be held, and those that ours would repeat.
func (l ledger) threats(ours int64) []int64 {
	return slices.DeleteFunc(slices.Clone(l.fences), func(n int64) bool {
		return n <= l.released && (ours == 0 || n < ours)
	})
}
