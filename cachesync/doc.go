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
//
// docs/sync.md has what every user needs, and the main limits. The sections below have the rarer
// cases.
//
// # Modes and folders
//
// A change of the executable bit alone is carried over, and never conflicts. A pull changes a
// file's bit only if the bucket's has changed since the last sync, so an entry that has none
// leaves it alone. On a disk that has no such bit, as on Windows, it is neither pushed nor
// pulled. A file that a pull replaces keeps its mode and, as far as the user may set them, its
// owner and group. A new file takes the group of a setgid folder.
//
// The index records no folders, so a pull cannot tell whether the pusher kept one that it has
// emptied, and removes it. Only refs and objects in a git repository, which git needs, are kept,
// and made if they are missing.
//
// # Moved files
//
// A push uploads first and deletes last, except where a file becomes a folder or the reverse. A
// moved file is deleted only once its new name is in the index. While that name cannot be sent,
// the old one stays, with a warning. For this, a file counts as moved if an upload has its bytes,
// or if a new file has its name in another folder.
//
// For a [DeleteLimit], a file counts as moved if its bytes appear under another name, even if a
// pull brought that name up to an hour before, unless the file is empty.
//
// # Ignore rules
//
//   - The ignore file is UTF-8, or UTF-16 with a byte order mark, and its lines end in LF or
//     CRLF. Patterns are case-sensitive. An edit of it counts at once, and rules that a sync
//     pulls already hold for its push.
//   - If the bucket has a version that this directory has not taken yet, a push also holds back
//     the never-synced files that this version ignores, with a warning. If that version cannot be
//     read, every never-synced file fails. The bucket's version does not count if the file here
//     lists itself.
//   - An ignore file in a subfolder only holds back the never-synced files in that folder, or
//     fails them if it cannot be read. It un-ignores nothing.
//   - No pull or restore takes a version of an ignore file that would let a push send something
//     that is ignored here and was never synced. That is [ConflictBlocked]. [Service.Resolve], or
//     a restore that names the file, takes it all the same.
//   - If an ignore file vanishes, a watch keeps its rules, warns, and does not push that deletion
//     while its folder is there. An empty file ends that. A watch that starts without the top
//     file fails every never-synced file, and sends none that was ignored. One that starts after
//     a subfolder's has vanished does not know its rules.
//   - A watch goes on ignoring a path for 5 s after its pattern has gone, since a file that is
//     being saved is empty for a moment.
//   - When a synced file is no longer ignored, an edit that either side made meanwhile is carried
//     over, or is a conflict. If it was removed here meanwhile, it is fetched again.
//
// # SQLite databases
//
// If a database or one of its sidecars is in conflict or fails, so do the others. A push gives
// [ConflictBlocked] while another of the files has changed in the bucket. So does a pull or a
// restore while another process has locked the database, or another of its files has changed
// here, or the database was deleted here and a sidecar has changed in the bucket. Force settles
// neither an open database nor a clash of a file and a folder.
//
// From the trash, a sidecar comes back only with the database that went there in the same run,
// and otherwise stays, with a warning. A database does not come back beside any other log. One
// that is missing here is known by its name alone, so only if that has an extension.
//
// # When a watch syncs
//
//   - An edit is sent once the directory has been quiet for 10 ms to 250 ms, depending on how
//     much has changed, and after a second at the latest. Only the changed paths are scanned,
//     unless one was deleted or is a synced folder. A file that is still being written waits
//     until that ends, or until the next poll.
//   - Deletions wait until no file has gone missing for half a second, so that the limit sees all
//     of an rm -rf. One that pauses for longer is judged in parts. Other changes go on meanwhile,
//     and after a minute there is a warning.
//   - In case a notification is lost, polls also scan everything, using at most 2% of the time on
//     that. If the system cannot watch the tree, the watch warns once and scans at every poll. On
//     macOS and the BSDs a watch keeps each file open, so it does the same before it would take
//     half of the process's descriptors, or leave fewer than 1,024.
//   - A poll reads the marker and the index's meta. It lists the index only if the meta has changed,
//     before a pull changes anything, and every 30 s. So the work of a peer's push that died
//     before its last write can take that long to arrive. A legacy index is read whole each time.
//   - A path that has failed, or is in conflict, is still reported, but is not read, sent or fetched
//     again until its file, its entry, its lock or another file of its database changes, or until a
//     pause has passed. The pauses double from a few seconds to 15 minutes.
//   - During a long upload or download, edits and new files of up to 1 MiB are pushed beside it, if
//     the system notifies them, and are in that sync's result. Deletions, ignore files and databases
//     with sidecars wait for its end, and so do the peers' changes. New files wait too once a synced
//     file has gone, since they may have been moved. Everything does once the ignore rules have
//     changed.
//   - A path that seems to need repair is reported only after a minute, since a peer may be in
//     mid-push.
//   - While the directory is unmounted or missing, each sync fails, and writes nothing.
//
// # How a copied directory is known
//
// A copy is known by the inodes and the time of creation of its folders, so a rename, or another
// device number, changes nothing. Where the system tells no time of creation, a recursive chmod
// or chown passes for a copy. Where inodes change at each mount, as on some FUSE and network file
// systems, deletions made before a remount are forgotten. A snapshot of a whole disk is not taken
// for a copy, which is safe, since its files and its state still agree. The state's folder holds
// a .gitignore for itself.
//
// A state that the first release wrote is judged by its files' inodes. After only pulls it has
// none, and counts as a copy if .bucketplane/tmp/ is missing, as in a git clone, or if the state
// is older than its folder, as after cp -a. A plain cp -r of such a directory is not noticed.
//
// # Special cases
//
//   - A pull, a sync or a status warns if the namespace is new, since its name may be mistyped.
//   - A symlink, a socket or a pipe is not followed, and what it replaced is not taken as
//     deleted.
//   - A file that changes while it is being synced fails in a push, and is a conflict in a pull.
//     One that only grows is sent as it was when hashed, and one that vanishes is skipped.
//   - Of two names that the disk takes for one (by case, Unicode form, or a final dot or space),
//     the second fails in a pull. A push warns, and leaves the bucket alone. A rename that
//     changes only case is carried over. Finder's "Icon\r", which cannot be a key, is only a
//     warning.
//   - On a full disk a pull still deletes. A file of 16 KiB or more is fetched only if there is
//     room for it, and otherwise fails.
//   - An entry fails if it leads outside the directory or under a symlink, or is too long for a
//     key. So does an object that matches neither its entry nor its own hash.
//   - An index that is damaged, or over 128 MiB, is an error, and is never overwritten. Files in
//     the bucket with no index are an error too, since an empty index would hide them;
//     [Service.Repair] indexes them.
//   - Credentials that expire in mid-sync are an error at once.
//   - If the endpoint ignores create-only writes, each push warns that conflicts cannot be seen.
//   - A restore from the trash warns if a later version of a missing file was synced.
//   - A pull hashes each file that it replaces, whatever its size and times say.
//
// # Transfers
//
//   - A sync starts with 64 requests at once, grows to 256 while they are answered, and backs off
//     as a whole when it is throttled or the line is slow, which leaves room for a lease's
//     renewals. A request keeps trying while others are answered. Small files never wait behind
//     large ones.
//   - A file of over 16 MiB is uploaded in parts. It is downloaded in ranges of 1 to 8 MiB, up to
//     32 at once, each written to its place in a temporary file. If its object is replaced
//     meanwhile, a pull starts that file again.
//   - A long push commits to the index every 2 s, or less often if that would take over a tenth
//     of its time. Others then see its files early, and if it is killed, the next push pays only
//     for the rest.
//   - A pull copies a file from the disk if a synced one has the same bytes, as after a move. It
//     still asks for the object's hash, and checks the copy against that. It downloads the file
//     with [Config.Checksum], and if the old one goes from a disk that has no links or no room.
//   - An emptied shard stays in the index's folder. A pull lists at most 100 of those, and 50 more
//     for each shard in use. With more than that, it asks for each shard in use by name.
//   - A pull writes nothing until all that it needs of the index has proved sound.
//   - On Linux 5.8 or later, with ext4, XFS or Btrfs, many files are flushed to the disk in one
//     call. If other programs' writes make that slow, the sync goes back to flushing file by
//     file.
//   - A directory's first push makes a few more requests, one of them to test the endpoint's
//     conditions. A push that moves files commits twice. With no namespace, a push makes three
//     more for each top folder that is new or that it deletes from, to see whether that is a
//     namespace's.
package cachesync
