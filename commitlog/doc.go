// Package commitlog is a log in the bucket that checks a lease's fence. Once a newer fence
// has opened it, nothing that an older writer sends is ever committed, however long that
// writer was paused.
//
// The holder of a lease calls [Log.Open] with its fence, and appends. Anyone may read.
// It needs only the five methods of a control-plane store, and no clock.
//
// # Promises
//
// While nothing but compaction removes its records:
//
//   - An acknowledged entry is never lost, changed or reordered.
//   - All readers see one sequence, and the fences in it never go down.
//   - An append that fails is certainly not committed, unless its error matches
//     [controlplane.ErrOutcomeUnknown].
//
// It is not promised that the loss of the newest slots is noticed: a log whose end has been
// deleted looks like a shorter log. A log belongs to one lease, since each lease counts its
// own fences.
//
// # How it works
//
// The log is a series of numbered slots, each created once, in order, and each holding the
// hash of the one before. A writer's first slot is a seal, which takes the name that the
// writer before it would need next. Then come batches of entries, and perhaps a close.
//
// A mark is a record that holds a snapshot, or lists its parts, and names the slot with its
// last entry. Compaction deletes slots below a mark, which frees their names for a writer that
// was paused. Most of the protocol is there to make that harmless; rules.go has the
// decisions, and docs/log.md the reasons.
package commitlog
