// Package histories checks that a store is linearizable under faults. Rival
// clients get, put, create, swap and delete one key, through the real SDKs and a
// proxy that fails them, or as processes that share a directory. Porcupine then
// looks for an order of the calls that explains every answer.
//
// The model is a register, and allows only what package controlplane documents:
//
//   - A call that succeeded applied inside its interval. If it lost no reply, it
//     applied exactly once.
//   - Each write or delete whose reply was lost may apply once, at any time after
//     its call began. Its condition is tested then.
//   - A call that failed with anything but ErrOutcomeUnknown never applies. The
//     exception is a refused create that lost a reply, and that needs someone
//     else's record in the key.
//   - ErrOutcomeUnknown needs a lost reply.
//   - Different bytes never share a version.
//
// The tests run a short form. BUCKETPLANE_TORTURE=1 runs the long one.
// BUCKETPLANE_SEED repeats a run's calls and faults, though not their timing.
package histories
