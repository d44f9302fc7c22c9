package plan

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync/internal/ignore"
	"github.com/bucketplane/bucketplane/cachesync/internal/paths"
	"github.com/bucketplane/bucketplane/cachesync/internal/remote"
	"github.com/bucketplane/bucketplane/cachesync/internal/sentinel"
	"github.com/bucketplane/bucketplane/cachesync/internal/worktree"
	"github.com/bucketplane/bucketplane/internal/index"
)

// These tables are the specification of the rules. See example for how to read a line.

func unmounted(s *Snapshot) { s.Unmounted = paths.Set{"mnt": true} }
func solo(s *Snapshot)      { s.Index.Foreign = paths.Set{"theirs": true} }
func rebuilt(s *Snapshot)   { s.Index.Rebuilt = map[string]string{"docs": "id"} }
func deleting(s *Snapshot)  { s.DeletionUnderWay = true }
func noBits(s *Snapshot)    { s.KeepsBit = false }

func conflicted(path string) func(*Snapshot) {
	return func(s *Snapshot) { s.Conflicted = paths.Set{path: true} }
}

func hidden(path string, why error) func(*Snapshot) {
	return func(s *Snapshot) { s.Hidden = map[string]error{path: why} }
}

func TestAPull(t *testing.T) {
	check(t, Pull, []example{
		{"deletes first, and downloads", "edited a a b, gone a a -, new - - c", nil, "download edited, delete gone first, download new"},
		{"leaves a change on both sides alone", "f a b c, g a b -, h a - b", nil, "both-edited f, local-edited-remote-deleted g, local-deleted-remote-edited h"},
		{"unless it is forced", "f a b c, g a b -", with(forced), "download f, delete g first"},
		{"agrees with the same change", "f a b b, g a - -", nil, "agree f, agree g"},
		{"does not act on half a push", "f a a -/a, g a b c/-", nil, "warning f, warning g"},
		{"carries a bit alone, also beside an edit here", "f a a A, g A B a, h a A A", nil, "carry the bit of f, carry the bit of g, agree h"},
		{"but not on a disk without bits", "f a a A", with(noBits), "agree f"},
		{"names what it cannot reach", "f - - a unusable, g a a b unreadable, h a a - refused", nil, "failure f, failure g, failure h"},
		{"takes a file that is being written for a conflict", "f a a b changing", nil, "both-edited f"},
		{"passes over what is ignored", "f a a b, g a a -, h a a b", with(ignoring("f\ng")), "download h"},
		{"and over an unmounted folder", "mnt/f a - b, g a a b", with(unmounted), "download g"},
		{"and over what was not selected", "d/f a a b, g a a b, h a a -", with(selecting("d")), "download d/f"},
		{"and over what the push found in conflict", "f a b c", with(conflicted("f")), ""},
		{"stays out of a namespace", "theirs/f - - a", with(solo), "warning theirs/f, skipped theirs/f"},
		{"names a selection that is ignored", "f a a a", with(selecting("f"), ignoring("f")), "failure f"},
		{"or unknown", "d/f - - a", with(selecting("d", "typo"), func(s *Snapshot) { s.Unknown = s.Selected }), "download d/f, failure typo"},
		{"says that a namespace is new", "f - a -", with(func(s *Snapshot) { s.Index.Kind = index.KindNone }), "warning ."},

		{"lets a file become a folder", "f a a -, f/x - - b", nil, "delete f first, download f/x after [f]"},
		{"and a folder a file", "f/x a a -, f - - b", nil, "download f after [f/x], delete f/x first"},
		{"but not over a file that stays, even if forced", "f/x - a -, f - - b", with(forced), "blocked f"},
		{"or that is in conflict", "f a b -, f/x - - c", nil, "local-edited-remote-deleted f, blocked f/x"},
		{"fails a name that the disk takes for another", "README - - a folded, synced a - b folded", nil, "failure synced, failure README"},
		{"unless that may be about to go", "README - - a folded, readme a a -", nil, "download README, delete readme first"},
		{"deletes nothing through such a name", "readme a - - folded", nil, "agree readme"},

		{"takes no deletion or edit from a rebuilt shard", "docs/f a a -, docs/g a a b, docs/h - - c, logs/f a a -", with(rebuilt),
			"download docs/h, delete logs/f first, forget docs/f, forget docs/g, both-edited docs/g"},
		{"not even later, for a path that is ignored now", "docs/f a a -", with(rebuilt, ignoring("docs")), "forget docs/f"},
		{"makes the folders that git needs", "r/HEAD - - a, r/packed-refs - - b, r/logs/HEAD - - c", nil,
			"download r/HEAD, download r/logs/HEAD, download r/packed-refs, make r/objects, make r/refs"},
		{"also once a repository is packed", "HEAD a a a, packed-refs - - b", nil, "download packed-refs, make objects, make refs"},
		{"and for no other folder", "d/config - - a, d/HEAD - b c", nil, "download d/config, both-edited d/HEAD"},
	})
}

func TestAPush(t *testing.T) {
	twins := func(missing string, twins ...string) func(*Snapshot) {
		return func(s *Snapshot) {
			s.Change(missing).StillLeadsToAFile = true
			s.Change(missing).Twins = twins
		}
	}
	check(t, Push, []example{
		{"uploads, and deletes last", "edited a b a, gone c - c, new - d -", nil, "upload edited, delete gone last, upload new"},
		{"leaves a change on both sides alone", "f a b c, g a b -, h d - b", nil, "both-edited f, local-edited-remote-deleted g, local-deleted-remote-edited h"},
		{"unless it is forced", "f a b c, h d - e", with(forced), "upload f, delete h last"},
		{"agrees with the same change", "f a b b, g c - -", nil, "agree f, agree g"},
		{"replaces its own unfinished upload", "f a c a/b ours", nil, "upload f"},
		{"and a garbled one", "f a b a/b ours garbled", nil, "upload f"},
		{"carries a bit alone", "f a A a, g a A A", nil, "carry the bit of f, agree g"},
		{"but not from a disk without bits", "f a A a", with(noBits), ""},
		{"names what it cannot send", "f - a - unusable, g a b a unreadable, h a b c refused", nil, "failure f, failure g, failure h"},
		{"only warns of Finder's icon", "f - a -", with(func(s *Snapshot) { s.Changes[0].Path, s.Changes[0].Unusable = "d/"+finderIcon, errTrouble }),
			"warning d/Icon\r, skipped d/Icon\r"},
		{"passes over a file that has vanished since the scan", "f a b a vanished", nil, ""},
		{"takes nothing that it cannot see for deleted", "d/f a - a, g b - b", with(hidden("d", errTrouble)), "delete g last, failure d"},
		{"nor what a symlink has replaced", "f a - a", with(hidden("f", worktree.ErrNotRegular)), "warning f, skipped f"},
		{"nor what went during the scan", "f a - a", with(hidden("f", fs.ErrNotExist)), ""},
		{"nor what is unmounted, ignored or reserved", "mnt/f a - a, g a - a, d/.bucketplane/h a - a", with(unmounted, ignoring("g")), ""},
		{"still mends the entry of an unfinished path that it must not send", "f a c a/b ours", with(ignoring("f")), "mend the entry of f"},
		{"sends only what was selected", "f a b a, g a b a", with(selecting("g")), "upload g"},
		{"stays out of a namespace", "theirs/f a b a/b ours", with(solo), "warning theirs/f, skipped theirs/f"},
		{"warns of a copy that swamp would put back", "f a b a root-copy", nil, "upload f, warning f"},

		{"lets a file become a folder", "f a - a, f/x - b -", nil, "delete f first, upload f/x after [f]"},
		{"and a folder a file", "f/x a - a, f/y c - c/- deleting, f - b -", nil, "upload f after [f/x f/y], delete f/x first, agree f/y first"},
		{"but indexes no file beside a peer's folder, even if forced", "f/x - - a, f - b -", with(forced), "blocked f"},
		{"nor in a peer's file", "f a - c, f/x - b -", nil, "local-deleted-remote-edited f, blocked f/x"},

		{"keeps the disk's own spelling out of the bucket", "name. a - a, name - a -", with(twins("name.", "name")), "warning name."},
		{"carries a change of case", "readme a - a, README - a -", with(twins("readme", "README")), "upload README, delete readme once committed, move [readme] to [README]"},
		{"unless the disk had that folder in the other case", "d/f a - a, D/f - a -, D/g b b b", with(twins("d/f", "D/f")), "warning d/f"},
		{"passes over a file that was made again since the scan", "f a - a", with(twins("f")), ""},
	})
}

func TestTheEndsOfAMove(t *testing.T) {
	check(t, Push, []example{
		{"are tied by their bytes", "old a - a, new - a -", nil, "upload new, delete old once committed, move [old] to [new]"},
		{"or by their name", "x/f a - a, y/f - b -", nil, "delete x/f once committed, upload y/f, move [x/f] to [y/f]"},
		{"also if there are several", "f a - a, g a - a, h b a b", nil, "delete f once committed, delete g once committed, upload h, move [f g] to [h]"},
		{"but not by being empty, or by the name of a synced file", "x/f a - a, y/f b a b empty", nil, "delete x/f last, upload y/f"},
		{"the old one stays if the new one is in conflict", "old a - a, new - a b", nil, "both-edited new, warning old"},
		{"or cannot be a key", "old a - a, new - a - unusable", nil, "failure new, warning old"},
		{"or cannot be read, and has its name", "x/f a - a, y/f - a - unreadable", nil, "failure y/f, warning x/f"},
		{"or is in a namespace", "old a - a, theirs/new - a -", with(solo), "warning theirs/new, skipped theirs/new, warning old"},
		{"another file that can never be sent holds nothing up", "x/f a - a, y/f - b - unusable", nil, "delete x/f last, failure y/f"},
	})
	check(t, Pull, []example{
		{"a pull notes the new one if it comes alone", "old a a a, new - - a, other - - b", nil, "download new as a copy, download other"},
		{"unless it is empty", "old a a a, new - - a empty", nil, "download new"},
		{"and only then", "old a a -, new - - a", nil, "download new, delete old first"},
	})
}

func TestTheLimitOnDeletions(t *testing.T) {
	check(t, Pull, []example{
		{"refuses a pull", "f a a -, g b b -", with(atMost(1)), "refuse"},
		{"does not count what is gone here too, or was moved", "f a - -, g b b -, h - - b", with(atMost(0)), "agree f, delete g first, download h"},
		{"even in an earlier pull", "old a a -, new a a a copy", with(atMost(0)), "delete old first"},
		{"but a copy makes up for only one file", "f a a -, g a a -, new a a a copy", with(atMost(0)), "refuse"},
		{"and only for an hour", "old a a -, new a a a old-copy", with(atMost(0)), "refuse"},
		{"and not if it is ignored", "old a a -, new a - a copy was-ignored", with(atMost(0)), "refuse"},
		{"and not if it goes too", "old a a -, new a a - copy", with(atMost(1)), "refuse"},
		{"and a file that was always the same for none", "f a a -, same a a a", with(atMost(0)), "refuse"},
		{"is only a warning in a status", "f a a -", with(atMost(0), inStatus), "delete f first, warning ."},
	})
	check(t, Push, []example{
		{"refuses a push", "f a - a, g b - b", with(atMost(1)), "refuse"},
		{"does not count a move", "old a - a, new - a -", with(atMost(0)), "upload new, delete old once committed, move [old] to [new]"},
		{"or what an unfinished push set out to delete", "f a - a deleting", with(atMost(0)), "delete f last"},
		{"or what a peer has deleted too", "f a - -", with(atMost(0), func(s *Snapshot) { s.PlannedToPull = paths.Set{"f": true} }), "agree f"},
		{"waits for all of a deletion, while the rest goes on", "f a - a, g b - b, h c d c, new - a -", with(atMost(0), deleting), "upload h, upload new as a copy"},
		{"and then takes the old end for moved", "f a - a, new a a a copy", with(atMost(0), watched), "delete f last"},
		{"which only a watch needs", "f a - a, new a a a copy", with(atMost(0)), "refuse"},
		{"a file that becomes a folder waits too, and is no conflict", "f a - a, f/x - b -, g a - a, new - a - empty", with(deleting), "upload new"},
		{"a checkpoint does not wait", "x.db a b a, x.db-wal c - c, y.db a a a, y.db-wal c - c", with(deleting), "upload x.db then delete x.db-wal"},
	})
	for _, test := range []struct {
		limit        Limit
		lost, synced int
		isExceeded   bool
	}{
		{Limit{MassDeletion, 0}, 19, 19, false}, {Limit{MassDeletion, 0}, 10, 20, false}, {Limit{MassDeletion, 0}, 11, 20, true},
		{Limit{Percent, 30}, 3, 10, false}, {Limit{Percent, 29}, 3, 10, true}, {Limit{Percent, 100}, 10, 10, false}, {Limit{Percent, -1}, 0, 10, false},
		{Limit{Files, -1}, 0, 10, false}, {Limit{Files, 0}, 1, 10, true}, {Limit{}, 10, 10, false},
	} {
		require.Equal(t, test.isExceeded, test.limit.IsExceeded(test.lost, test.synced), "%+v", test)
	}
	for files, want := range map[string]string{
		"a/b/1 a/b/2 a/b/3 a/b/4 a/5": "a/b", "a/b/1 a/b/2 a/b/3 a/4": "a", "a/.git/objects/1": "a/.git", "a/1 b/2": "", "1": "",
	} {
		require.Equal(t, want, folderOfMost(strings.Fields(files)), files)
	}
}

func TestADatabase(t *testing.T) {
	check(t, Pull, []example{
		{"is pulled as one unit", "x.db a a b, x.db-wal c c d", nil, "download x.db then download x.db-wal"},
		{"in which a log that is to go goes first", "x.db a a b, x.db-wal c c -", nil, "delete x.db-wal then download x.db"},
		{"also if all of it goes", "x.db a a -, x.db-wal c c -", nil, "delete x.db-wal then delete x.db first"},
		{"is not pulled while it is open", "x.db a a b locked", with(forced), "blocked x.db"},
		{"or has a change in another file", "x.db a a b, x.db-wal - c -", with(forced), "blocked x.db"},
		{"or one that cannot be read", "x.db a a b, x.db-wal c c c unreadable", nil, "blocked x.db"},
		{"unless the bucket has that change too", "x.db a a b, x.db-wal c d d", nil, "download x.db, agree x.db-wal"},
		{"or force gives it up", "x.db a a b, x.db-wal c d e", with(forced), "download x.db then download x.db-wal"},
		{"does not come beside a stale log", "x.db - - a, x.db-wal - b -", nil, "blocked x.db"},
		{"which shared memory is not", "x.db - - a, x.db-shm - b -", nil, "download x.db"},
		{"gets no log once it has been deleted here", "x.db a - a, x.db-wal - - b", nil, "blocked x.db-wal"},
		{"but may lose one", "x.db a - a, x.db-wal b b -", nil, "delete x.db-wal first"},
		{"shares a conflict", "x.db a a b, x.db-wal c - d", nil, "local-deleted-remote-edited x.db-wal, blocked x.db"},
		{"even one with a folder", "x.db - - a, x.db-wal - - b, x.db-wal/f - c -", nil, "blocked x.db-wal, blocked x.db"},
		{"and a failure", "x.db a a b, x.db-wal c c - refused", nil, "failure x.db-wal, failure x.db"},
		{"and waits for a push that is half done with a log that is here", "x.db a a b, x.db-wal c c -/c", nil, "warning x.db-wal, warning x.db"},
		{"but not with one that is gone", "x.db a a b, x.db-wal c - d/-", nil, "download x.db, warning x.db-wal"},
	})
	check(t, Push, []example{
		{"is pushed as one unit", "x.db a b a, x.db-wal c - c, x.db-shm - d -", nil, "upload x.db then delete x.db-wal then upload x.db-shm"},
		{"is not pushed over another version of it", "x.db a a b, x.db-wal - c -", nil, "blocked x.db-wal"},
		{"not even in part", "x.db a c b, x.db-wal - d -", nil, "blocked x.db, blocked x.db-wal"},
		{"unless it is forced", "x.db a c b, x.db-wal - d -", with(forced), "upload x.db then upload x.db-wal"},
		{"or that is the same", "x.db a b b, x.db-wal - d -", nil, "agree x.db, upload x.db-wal"},
		{"or is its own", "x.db a b b/b ours, x.db-wal - d -", nil, "agree x.db, upload x.db-wal"},
		{"is not deleted beside a peer's new log", "x.db a - a, x.db-wal - - b", nil, "blocked x.db"},
		{"is moved as any files are", "x.db a - a, x.db-wal b - b, y.db - a -", nil, "delete x.db once committed, delete x.db-wal last, upload y.db, move [x.db] to [y.db]"},
		{"is a plain conflict if it is one file", "x.db a c b", nil, "both-edited x.db"},
		{"shares a conflict that the pull has found", "x.db a b a, x.db-wal c d c", with(conflicted("x.db")), "blocked x.db-wal"},
		{"and one with a folder", "x.db a b a, x.db-wal - c -, x.db-wal/f - - d", nil, "blocked x.db-wal, blocked x.db"},
		{"is not pushed while a file of it changes", "x.db a b a, x.db-wal c d c changing", nil, "failure x.db-wal, failure x.db"},
		{"or cannot be seen", "x.db a b a", with(hidden("x.db-wal", errTrouble)), "failure x.db-wal, failure x.db"},
	})
	check(t, Restore, []example{
		{"is restored with its log", "x.db a b a, x.db-wal c d c", with(selecting("x.db")), "download x.db then download x.db-wal"},
		{"gets no log that is for the bucket's newer version", "x.db a a b, x.db-wal - - c", nil, "blocked x.db-wal"},
	})
	check(t, RestoreFromTrash, []example{
		{"gets no old log from the trash", "x.db a a a run-1, x.db-wal - - - run-1", nil, "warning x.db-wal"},
		{"not even by name", "x.db a a a, x.db-wal - - - run-1", with(selecting("x.db-wal")), "blocked x.db-wal"},
		{"comes back with the log of its own run", "x.db - - - run-1, x.db-wal - - - run-1 run-2", nil, "bring back x.db from run 1 then bring back x.db-wal from run 1"},
		{"and without any other", "x.db - - - run-2, x.db-wal - - - run-1", nil, "bring back x.db from run 2, warning x.db-wal"},
		{"does not come back beside a later log", "x.db a a a run-1, x.db-wal b b b", with(selecting("x.db")), "blocked x.db"},
		{"unless that is empty, or only shared memory", "x.db a a a run-1, x.db-wal b b b empty, x.db-shm c c c", with(selecting("x.db")), "bring back x.db from run 1"},
		{"nor while it is open", "x.db a a a run-1 locked", with(selecting("x.db")), "blocked x.db"},
	})
}

func TestIgnoreRules(t *testing.T) {
	bucketHas := func(f Fetched) func(*Snapshot) {
		return func(s *Snapshot) { s.Rules.Incoming = map[string]*Fetched{ignore.File: &f, "api/" + ignore.File: &f} }
	}
	object := remote.Object{SHA256: "r"}
	secrets := bucketHas(Fetched{Object: object, Rules: parse(".env\n.git")})
	vanished := func(s *Snapshot) { s.Rules.Vanished = true }
	inFolder := func(rules FolderRules) func(*Snapshot) {
		return func(s *Snapshot) { s.Rules.InFolders = map[string]FolderRules{"api": rules} }
	}
	const file = ignore.File + " "
	check(t, Push, []example{
		{"of the bucket hold back new files until they are taken", file + "- - r, .env - a -, .git/f - b -, .git/g - c -, .git/synced d e d, new - f -", with(secrets),
			"upload .git/synced, upload new, warning .env, skipped .env, warning .git, skipped .git"},
		{"also if this directory has others", file + "- q r, .env - a -", with(secrets), "warning .env, skipped .env, both-edited " + ignore.File},
		{"or older ones", file + "q q r, .env - a -", with(secrets), "warning .env, skipped .env"},
		{"and all new files if they cannot be fetched", file + "- - r, new - a -, synced b c b", with(bucketHas(Fetched{Err: errTrouble})), "upload synced, failure new"},
		{"or are gone", file + "- - r, new - a -", with(bucketHas(Fetched{})), "failure new"},
		{"or are invalid, in which case a move waits too", file + "- - r, new - a -, old a - a", with(bucketHas(Fetched{Object: object, Invalid: errTrouble})), "failure new, warning old"},
		{"they do not count beside an edit of them", file + "r q r, .env - a -", with(secrets), "upload " + ignore.File + ", upload .env"},
		{"or beside the same bytes", file + "- r r, .env - a -", with(secrets), "agree " + ignore.File + ", upload .env"},
		{"or beside a file that lists itself", file + "- - r, .env - a -", with(secrets, ignoring(ignore.File)), "upload .env"},
		{"that have vanished are deleted by a push", file + "r - r, .env - a -", with(secrets, vanished), "delete " + file + "last, upload .env"},
		{"but not by a watch, which goes by the bucket's", file + "r - r, .env - a -", with(secrets, vanished, watched), "warning .env, skipped .env"},
		{"and sends nothing doubtful if it never knew them", "new - a -, secret b c b was-ignored, synced d e d", with(vanished, watched, func(s *Snapshot) { s.Rules.AreLost = true }),
			"upload synced, failure new"},
		{"nor does it delete a subfolder's, unless that has gone too", "api/" + file + "r - r in-folder, old/" + file + "r - r", with(watched),
			"delete old/" + file + "last, warning api/" + ignore.File},
		{"fail what they hold back if that was named", file + "- - r, .git/f - a -, .env - a -", with(secrets, selecting(".git/f", ".")), "warning .env, skipped .env, failure .git"},
		{"of a folder hold back what is new in it", "api/.env - a -, api/x/.env b c b, api2/.env - d -, .env - e -", with(inFolder(FolderRules{Rules: parse(".env")})),
			"upload .env, upload api/x/.env, upload api2/.env, warning api/.env, skipped api/.env"},
		{"and all of that if they cannot be read", "api/new - a -, other - b -", with(inFolder(FolderRules{Err: errTrouble})), "upload other, failure api/new"},
	})
	check(t, Pull, []example{
		{"are installed as they were judged", file + "q q r", with(secrets), "download " + file + "as judged"},
		{"are not taken if they would expose a file", file + "q q r", with(bucketHas(Fetched{Object: object, Exposes: ".env"})), "blocked " + ignore.File},
		{"nor deleted", file + "q q -", with(bucketHas(Fetched{Exposes: ".env"})), "blocked " + ignore.File},
		{"unless the pull is forced", file + "q q r", with(forced), "download " + ignore.File},
		{"are not taken if they are invalid", file + "- - r", with(bucketHas(Fetched{Object: object, Invalid: errTrouble})), "blocked " + ignore.File},
		{"or could not be read", file + "q q r", with(bucketHas(Fetched{Err: errTrouble})), "failure " + ignore.File},
		{"or have no object", file + "q q r", with(bucketHas(Fetched{})), "warning " + ignore.File},
		{"of a subfolder are guarded too", "api/" + file + "q q -", with(bucketHas(Fetched{Exposes: "api/.env"})), "blocked api/" + ignore.File},
		{"but may be invalid", "api/" + file + "q q r", with(bucketHas(Fetched{Object: object, Invalid: errTrouble})), "download api/" + file + "as judged"},
		{"stay synced under a watch that has lost them", file + "q - -", with(watched), ""},
		{"which still takes them if it never had them", file + "- - r", with(watched, secrets), "download " + file + "as judged"},
	})
	exposing := bucketHas(Fetched{Object: object, Exposes: ".env"})
	check(t, Restore, []example{
		{"are not restored with all else if they would expose a file", file + "r q r", with(selecting("."), exposing), "blocked " + ignore.File},
		{"but by name", file + "r q r", with(selecting(ignore.File), exposing), "download " + file + "as judged, warning " + ignore.File},
	})
}

func TestARestore(t *testing.T) {
	check(t, Restore, []example{
		{"brings back only what is missing, and not ignored", "f a - a, g a b a, h a - a", with(ignoring("h")), "download f"},
		{"replaces what is named, even if it is ignored", "d/f a b a, d/g a a a, h a - a", with(selecting("d"), ignoring("d")), "download d/f, agree d/g"},
		{"gives up a changed bit too", "f a A a", with(selecting("f")), "carry the bit of f"},
		{"names what it cannot find", "f a - a", with(selecting("typo")), "failure typo"},
		{"spares a file that appears meanwhile", "f a b a", with(func(s *Snapshot) { s.Changes[0].Found = "" }), ""},
		{"deletes nothing that is in its way", "f a - a, f/x - b -", nil, "blocked f"},
	})
	check(t, RestoreFromTrash, []example{
		{"takes the trash's latest version", "f - - - run-1 run-2, g a a a run-1", nil, "bring back f from run 2"},
		{"warns if a later one was synced", "f a - a run-1", nil, "bring back f from run 1, warning f"},
		{"writes neither a reserved name nor on a bare mount point", "_index/f - - - run-1, mnt/f - - - run-1", with(selecting("."), unmounted), ""},
		{"names a file that cannot be read", "f a a a run-1 changing", with(selecting("f")), "failure f"},
	})
}

func TestARepair(t *testing.T) {
	earlier := func(rows string) func(*Snapshot) {
		return func(s *Snapshot) {
			s.Survey.Earlier = &Snapshot{}
			for row := range strings.SplitSeq(rows, ",") {
				s.Survey.Earlier.Changes = append(s.Survey.Earlier.Changes, readRow(row))
			}
		}
	}
	indexDamage := func(s *Snapshot) {
		s.Survey.IndexDamage = map[string]error{"garbled": sentinel.ErrNeedsRepair, "missing": errTrouble}
	}
	check(t, Repair, []example{
		{"leaves what is sound alone", "f a b c, g a a -", nil, ""},
		{"puts back the very bytes that were lost", "f a a a/-, g a a a/b foreign, h a a a garbled", nil, "put back f, put back g, put back h"},
		{"and no others", "f a b a/-, g a a b/c foreign, h a - a garbled", nil, "failure f, failure g, failure h"},
		{"indexes what a push has left", "f - - -/a, g a a a/b", nil, "index the object f, index the object g, warning g"},
		{"and swamp's edits", "data/f a a a/b foreign", nil, "index the object data/f, warning data/f"},
		{"but nothing that is garbled", "f - - -/a garbled", nil, "failure f"},
		{"forgets what went with its shard, unless it can put that back", "f a a - lost-shard, g a b - lost-shard, h a - - lost-shard, new - a - lost-shard", nil,
			"put back f, forget f, forget g, forget h, warning g"},
		{"leaves a fresh change alone", "f a a a/b, g - - -/a, h a a a/-, i b b b/c", with(earlier("f a a a/a, h a a a/-, i a a a/c")), "put back h, warning f, warning g, warning i"},
		{"and puts nothing back while objects go missing", "f a a a/-, g a a a/-, h - - -/a", with(earlier("f a a a/-, h - - -/a")), "index the object h, warning g, failure f"},
		{"rebuilds what is missing of the index, and names what is garbled", "f a a a", with(indexDamage), "rebuild missing, failure garbled"},
		{"names an object that it cannot look at", "f a a a/- refused", nil, "failure f"},
	})
	check(t, Verify, []example{
		{"is only listed by a verification", "f a a a/-, g a a a", with(indexDamage), "damaged garbled, damaged missing, damaged f"},
	})
}

func TestAPlanAsksOnlyForWhatItNeeds(t *testing.T) {
	unmigrated := func(s *Snapshot) { s.Unmigrated = true }
	for goal, examples := range map[Goal][]example{
		Push: {
			{"a push that has only touched files asks nothing of the bucket", "f a A a", with(noBits), "files f"},
			{"unless it must migrate", "f a a a", with(unmigrated), "entries"},
			{"which a status does not", "f a a a", with(unmigrated, inStatus), ""},
			{"it trusts the conditions of its writes", "f a b a, g c - c, h - d -", nil, "files f g h, entries f g h"},
			{"and looks where the index has news", "f a b c, g a b a", nil, "files f g, entries f g, objects f"},
			{"it refuses before any request", "f a - a", with(atMost(0)), "files f"},
			{"it reads a file that it cannot send only if that may have been moved", "f - a - unusable, g a b a", nil, "files g, entries g"},
			{"it fetches the bucket's rules only for a new file", ignore.File + " - - r, f a b a", nil, "files f, entries f"},
		},
		Pull: {
			{"a pull looks before it deletes", "f a a b, g a a -", nil, "files f g, objects g"},
			{"it refuses before it reads a file", "f a a -", with(atMost(0)), ""},
		},
		Repair: {
			{"a repair waits only for what a push could explain", "f a a a/b foreign", nil, "objects f, files f"},
			{"such as a missing object", "f a a a/-", nil, "objects f, a while later f, files f"},
		},
	} {
		for _, e := range examples {
			w := newWorld(goal, e)
			w.plan(t)
			require.Equal(t, e.want, strings.Join(w.asked, ", "), e.says)
		}
	}
}
