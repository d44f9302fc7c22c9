// Package replica keeps one state machine on several hosts that share only a bucket.
//
// You write a [Machine], which is three methods. Each host runs a [Node] around its own copy.
// One node leads: it commits commands to a log in the bucket, behind a lease's fence. The others
// follow that log, and one of them takes over when the leader stops or dies.
//
// # What is not promised
//
//   - Speed beyond the bucket's: a command takes one write, and a current read one or two requests.
//   - That a machine which is not deterministic stays the same on every host. Nothing checks that.
//   - That anything outside the machine happens once. Every host applies every command, and does
//     so again after a restart.
//
// # Promises
//
// While nothing but the nodes themselves deletes their records, and whatever the clocks and pauses:
//
//   - Every machine goes through the same states, in the same order.
//   - [Node.Propose], [Node.ProposeOnce] and [Node.Read] are linearizable, on every host.
//   - A proposal that fails has committed nothing, unless its error matches
//     [controlplane.ErrOutcomeUnknown]. That says nothing of an earlier call with the same key.
//
// # How it works
//
// The lease and the log both have the node's name. entry.go, pieces.go, keys.go, batch.go and
// backlog.go decide, and do no I/O. docs/replica.md has the rules and their reasons.
package replica
