package replica

import "time"

// What a new host is taken to need. Only the proportions matter much.
const (
	bytesPerSecond = 50 << 20
	// timePerAppend is a round trip of 40 ms, shared by the reads that a replay has under way.
	// It allows for a seal and a close beside each append, as a leader that is brief leaves.
	timePerAppend = 2 * time.Millisecond
	// briefReplay is a replay that is not worth a snapshot, however small that would be.
	briefReplay = 3 * time.Second
)

// work is what some entries cost a new host.
type work struct {
	bytes, appends int64
	applying       time.Duration // as this node measured it
}

func (w work) plus(other work) work {
	return work{w.bytes + other.bytes, w.appends + other.appends, w.applying + other.applying}
}

func (w work) minus(other work) work {
	return work{w.bytes - other.bytes, w.appends - other.appends, w.applying - other.applying}
}

func downloadTime(bytes int64) time.Duration {
	return time.Duration(float64(bytes) / bytesPerSecond * float64(time.Second))
}

// backlog decides when a snapshot is due. A node knows only of the snapshots that it has taken or
// restored, so one that has followed for long takes its first early.
type backlog struct {
	since        work // the entries since the last snapshot
	snapshotSize int64
	snapshotTook time.Duration // to store or to restore, either of which stands for loading it
}

// snapshotIsDue reports whether the entries are as large as the snapshot, or would take longer to
// replay than both a few seconds and loading it. That bounds the bucket's size and a new host's
// start, and keeps the cost of snapshots in proportion to that of the commands.
func (b backlog) snapshotIsDue(l limits) bool {
	replay := b.since.applying + time.Duration(b.since.appends)*timePerAppend + downloadTime(b.since.bytes)
	load := max(b.snapshotTook, downloadTime(b.snapshotSize))
	return b.since.bytes >= max(b.snapshotSize, l.leastLog) || replay > max(briefReplay, load)
}
