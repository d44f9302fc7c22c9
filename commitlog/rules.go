package commitlog

import (
	"cmp"
	"slices"

	"github.com/bucketplane/bucketplane/internal/fences"
	"github.com/bucketplane/bucketplane/internal/layout"
)

// This file holds the protocol's decisions. They are pure: no I/O, and no clock.
//
// The danger is a stray slot: one that a paused process creates under a name that compaction
// has freed. The rules see to it that a stray is never a batch of other entries, is never
// taken for a successful Open, and never leads a reader astray. Every stray is below the
// highest mark.

// grantable reports whether a lease could grant a fence, and still go above it.
func grantable(fence int64) bool { return fence >= 1 && fence < layout.MaxFence }

// mayOpen reports whether a fence may seal the log after its last slot.
func mayOpen(last header, fence int64) bool { return fence >= last.Fence }

// leapsToTheEnd reports whether a fence would use up nearly all that are left. A log whose
// fence is near the end already goes on working with those that a lease grants next.
func leapsToTheEnd(last header, fence int64) bool {
	return fences.NearTheEnd(fence) && fence-last.Fence > 1000
}

// successor returns the header of the slot after s.
//
// A seal that does not follow a close has the name that the writer before it would use next.
// That writer may be alive, and only the name's being taken stops it, so the seal stays for
// ever. Each slot names the last such seal before it, so that compaction can find them all.
func (s slot) successor(kind slotKind, fence int64, nonce string, entries int) header {
	return header{
		Kind: kind, Number: s.Number + 1, Fence: fence, Nonce: nonce, Count: int64(entries), Next: s.Next + int64(entries),
		Previous: s.checksum, KeptSeal: s.newestKeptSeal(), Stays: kind == kindSeal && s.Kind != kindClose,
	}
}

// newestKeptSeal returns the last seal that stays, up to and including this slot.
func (h header) newestKeptSeal() int64 {
	if h.Stays {
		return h.Number
	}
	return h.KeptSeal
}

// follows reports whether s was written as the successor of previous.
func (s slot) follows(previous slot) bool {
	sameWriter := s.Nonce == previous.Nonce && s.Fence == previous.Fence && previous.Kind != kindClose
	return s.header == previous.successor(s.Kind, s.Fence, s.Nonce, len(s.entries)) &&
		(sameWriter || (s.Kind == kindSeal && mayOpen(previous.header, s.Fence)))
}

// marks is what one listing of them shows, lowest first.
type marks []mark

func sortedMarks(listed []mark) marks {
	slices.SortFunc(listed, func(a, b mark) int { return cmp.Or(cmp.Compare(a.Slot, b.Slot), cmp.Compare(a.Through, b.Through)) })
	return listed
}

// fromTop returns the nth highest mark, counted from 0, or the zero mark.
func (m marks) fromTop(n int) mark {
	if n >= len(m) {
		return mark{}
	}
	return m[len(m)-1-n]
}

func (m marks) highest() mark { return m.fromTop(0) }

// mayHaveFreed reports whether compaction can have deleted a slot before these marks were
// listed. If not, whatever was found under its name, or was not found, is the truth.
func (m marks) mayHaveFreed(number int64) bool { return number < m.highest().Slot }

// sealCounts reports whether a seal that we created is part of the log, by the marks that
// were listed afterwards.
func (m marks) sealCounts(seal int64) bool { return m.highest().Slot < seal }

// explainsBreak reports whether a slot that does not follow its predecessor may be the work
// of a stray, which is either of the two.
func (m marks) explainsBreak(number int64) bool { return m.mayHaveFreed(number - 1) }

// keepFrom returns the oldest mark that compaction keeps, with the slots from its own on. That
// is the one before the highest, so that a follower who is a little behind can go on.
func (m marks) keepFrom() mark { return m.fromTop(1) }

// haveReplaced reports whether compaction may delete a snapshot's mark and its parts. A snapshot
// with no mark, at or above the oldest that is kept, may still be on its way.
func (m marks) haveReplaced(through int64) bool { return through < m.keepFrom().Through }

// startFor returns the highest marked slot that is not past an entry, or the first slot.
func (m marks) startFor(index int64) int64 {
	for _, candidate := range slices.Backward(m) {
		if candidate.Through <= index {
			return candidate.Slot
		}
	}
	return 1
}

// fate is what became of a slot that the store did not say it had created.
type fate int

const (
	fateUnknown       fate = iota // it cannot be read back, and may land yet
	fateOurs                      // it is there
	fateAnothers                  // another writer's is there, and ours never was
	fateAnothersOrOld             // another's is there, but may be a stray in place of ours
)

// judgeLoss decides the fate of our slot when another's has been read under its name. listed
// says whether the marks could be listed after that.
func judgeLoss(number int64, after marks, listed bool) fate {
	if !listed || after.mayHaveFreed(number) {
		return fateAnothersOrOld
	}
	return fateAnothers
}

// requests counts what a writer has sent, and what has come of it. A batch goes by the number of
// its slot, and the reads that Confirm makes are numbered from 1.
type requests struct {
	sentBatch, committedBatch         int64
	sentRead, provingRead, failedRead int64
}

// provesSince reports whether the writer was still the log's at an earlier moment. Only a request
// that was first sent after that moment can show it.
func (r requests) provesSince(then requests) bool {
	return r.committedBatch > then.sentBatch || r.provingRead > then.sentRead
}

// readCounts reports whether the answer to a read of the writer's next slot can be believed. Once
// our own batch has been sent there, it may have landed, and a successor may have compacted it away.
func (r requests) readCounts(number int64) bool { return r.sentBatch < number }
