// Package kvstory tests package replica through real processes of examples/kvstore. Three of
// them share a datastore on each emulator. The holder is killed, stopped past its TTL, cut off
// and told to hand over, while clients write to any host, retry under a key and read from
// followers, and others push into upgraded namespaces. Afterwards:
//
//   - Porcupine finds the clients' operations linearizable.
//   - No acknowledged write is missing.
//   - No process has ended by itself.
//
// It needs Unix signals, and a machine that is not busy, so it has the build tag "kvstory". It
// also shows that the same workload loses writes with a plain Put in place of the log. Without
// the tag, only a handover on a directory is tested.
package kvstory
