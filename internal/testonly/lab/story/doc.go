// Package story tests the whole design with real processes. Several ledger
// programs share a datastore on each emulator and one commits.db. They are killed,
// stopped and resumed past their TTL, and cut off, while other processes push into
// upgraded namespaces. Afterwards:
//
//   - No fence was granted twice, whether or not it was claimed.
//   - No commit was made under a stale fence, by the database's own record.
//   - No acknowledged commit is missing.
//   - No lease record is in a namespace.
//
// A run also fails unless holders were really taken over, a stale commit was really
// refused, and migrations really ran beside the lease. It needs Unix signals.
//
// The tests run a short form. BUCKETPLANE_TORTURE=1 runs the long one.
// BUCKETPLANE_SEED repeats a run's choice of faults, though not their timing.
package story
