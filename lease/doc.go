// Package lease elects a datastore's one writer, and makes two promises. Both
// assume a strongly consistent store, and that nothing but this package's pruning
// removes lease records.
//
//  1. Each fence is granted once, whatever the clocks, pauses, crashes and lost
//     replies. This is the safety, and the protected resource must enforce it.
//  2. A hold's time ends before another bucketplane process is granted the lease,
//     unless someone forces it. This assumes that clocks run at about the same
//     rate, that the bucket's does not jump, and that a store which itself retries
//     writes is a [OncePutter]. Behind a gateway with a clock of its own, use a TTL of
//     10 s or more, since a lead of under 2 s over the bucket's clock cannot be
//     detected. Hosts' wall clocks, host names and pids never decide a takeover.
//
// It is not promised that a holder has stopped working when its time ends: a
// paused process notices nothing, and a write that it sent may land later still.
//
// A datastore has one writer lease, and any number of named ones, which work alike.
// [Lease.Serve] is the loop for a daemon, [Lease.RunOnce] and [Lease.RunOrStandBy] are for a job
// that runs once in each [Period], and [Lease.Watch] is for those who want to reach the holder.
//
// # Fencing
//
// So keep the highest fence in the resource. Claim it once after acquiring, and
// stop unless one row changed:
//
//	UPDATE writer SET fence = ?1 WHERE fence < ?1
//
// Then make every transaction require fence = ?1, and return the stored number
// from [Options.Floor]. This protects only a database that all hosts share. Where they
// share only the bucket, package commitlog checks the fence.
//
// # Takeover
//
// A holder is taken over once its own TTL has passed since its last write. The
// bucket's clock tells that, through an [AgeReader], and is checked each time before it is
// believed. Without ages, or if the check fails, a contender must watch the records stay
// unchanged for that long, so one [Lease.TryAcquire] from a fresh process then never takes
// over a dead holder.
//
// # Old clients
//
// The records are at <prefix>/_control/writer/, and are shared with swamp's lease.
// Some old clients move them into a namespace. The holder then loses the lease at
// its next renewal, and with a [MovedLeaseFinder] the next contender waits it out
// and continues above its fence. A move that lands in the middle of an acquire, or
// that stops halfway, can still repeat a fence, which the claim above refuses.
package lease
