// Package cachesync keeps a directory in step with one namespace of a datastore.
//
// What changed on one side is carried over, deletions too. What changed on both is left
// alone and reported. Any call may be stopped at any point, by a power cut too: the next
// one finishes the job, and other directories go on meanwhile.
//
// [Service.Sync] goes both ways once, and [Service.Watch] keeps doing so. Files are streamed,
// at most 1 TiB each. Their bytes and their executable bits are synced, and not their other
// modes, their times, links or empty folders. Nothing outside Dir is read or written.
//
// The bucket's layout is that of swamp, an automation tool, so the two can share a namespace.
// To that end, each push calls [migrate.RootToNamespace] until that has succeeded once. Apart
// from that move, a sync touches none of the user's records, and it never touches the writer
// lease.
//
// # The model
//
// Besides the local file, four things are known of a path.
//
// Its base is the file as it was when both sides last agreed on it. The bases are kept in
// Dir/.bucketplane/, as the directory's state. A side has changed if it differs from the
// base. With no base, a missing file is no deletion, and two that differ are a conflict.
// Having no base is therefore safe, and the bases are dropped whenever the state may not
// describe this directory, for instance because it was copied from another.
//
// Its object is the file's bytes in the bucket. The object is the truth: a push writes it
// on condition that it is still the base, so of two pushes of a path only one succeeds.
//
// Its entry is a line about the object in the namespace's index, which lets a pull find
// the news without asking about every object. A push writes objects first and entries
// last, so an entry may be behind. Where that could matter, the object is looked at.
//
// The journal, in the state, lists the paths that a push is about to write, and a mark that
// it puts on its uploads. If the push is stopped, the next one knows its predecessor's
// work from a peer's, and brings the entries up to date.
package cachesync
