// Package kvstory tests the commit log through real processes of examples/kvstore. Three of
// them share a datastore on each emulator. The holder is killed, stopped past its TTL, cut off
// and told to hand over, while clients write and read, and others push into upgraded
// namespaces. Afterwards:
//
//   - Porcupine finds the clients' operations linearizable.
//   - No acknowledged write is missing.
//   - No process has ended by itself.
//
// It needs Unix signals. The tests run a short form. BUCKETPLANE_TORTURE=1 runs the long one,
// which also shows that the same workload loses writes with a plain Put in place of the log.
package kvstory
