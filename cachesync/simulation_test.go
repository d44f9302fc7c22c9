package cachesync_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
)

// TestSimulation has three or four users edit, sync, watch, restore and repair at once, in fake time,
// through kills, lost replies and accidents. It checks that no edit is lost unless a user chose that,
// that no file which was always ignored reaches the bucket, that no part of a refused deletion does,
// that a database is left whole, that a dry run lists what the real run then does, and that the caches
// converge. BUCKETPLANE_SEED repeats one seed.
//
// A quarter of the seeds have a legacy index, a third move one file in parts and ranges, and half
// of the users commit in stages. Between rounds a cache is copied with files missing, or the
// bucket is wiped, or restored from a backup. After a restore, or a wipe of a legacy index, a
// text may be left only in a trash. A file that a cache keeps behind an entry with no object is
// counted, and is no failure. There are few paths, no other kind of writer, and no backup from
// the middle of a push.
func TestSimulation(t *testing.T) {
	mustHappen := []string{
		"conflicts", "kills", "lost replies", "bytes that came back", "copies", "wipes", "restores", "refusals", "syncs", "parts",
		"watches", "slow deletions", "secrets", "secrets under the bucket's rules", "changes of rules", "vanished rules", "checkpoints",
		"open databases", "removed databases", "files from the trash", "damage", "repaired paths", "rehearsed paths",
		"tables of bases", "stuck paths", "files that were not downloaded", "edits beside a transfer",
	}
	storm.EachSeed(t, 300, 50_000, mustHappen, func(t *testing.T, seed uint64) map[string]int {
		w := newWorld(t, seed)
		w.run()
		return w.counts
	})
}

var (
	plainPaths     = []string{"top", "logs/a", "logs/b", "other/c"}
	simulatedPaths = slices.Concat(plainPaths, []string{databasePath, logPath, ignoreFile})
)

// run has rounds in which all users work at once, and accidents between them.
func (w *world) run() {
	var backup map[string]storedObject
	w.prepare()
	for round := range 3 {
		var working sync.WaitGroup
		for _, u := range w.users {
			working.Go(func() {
				for range 2 {
					time.Sleep(time.Duration(u.random.Int64N(int64(100 * time.Millisecond))))
					u.act()
				}
			})
		}
		working.Wait()
		w.users[w.random.IntN(len(w.users))].rehearse()
		w.requireNothingLost()

		switch accident := w.random.IntN(12); {
		case round == 2:
		case accident < 2 && len(w.users) < 4:
			w.copyCache()
		case accident == 2:
			w.replaceBucket("wipes", nil)
		case accident < 8 && backup != nil:
			w.replaceBucket("restores", backup)
		case accident >= 10 && !w.hasUnfinishedPush():
			w.damageAndRepair()
		}
		// A backup from the middle of a push has objects without entries, and no sync mends those.
		if !w.hasUnfinishedPush() {
			backup = w.backUp()
		}
	}
	w.requireConvergence()
}

func (w *world) hasUnfinishedPush() bool {
	return slices.ContainsFunc(w.users, func(u *user) bool { return strings.Contains(u.state(), `"journal"`) })
}

// user is one person, with a cache.
type user struct {
	*cache
	world  *world
	name   string
	random *rand.Rand
	// leftBehind are the files that a copy of a cache lacks, until its first sync. A file that
	// is put in the place of one passes for an edit of it.
	leftBehind files
	// deliver is set during a watch.
	deliver func(notify.Event)

	// databases has each database and log that have been in the directory together. It is guarded by the world's lock.
	databases map[[2]string]bool
	// These are set for the length of one sync, and guarded by the world's lock.
	faulty, forcing bool
	requestsLeft    int // until it is killed; 0 if it is not to be
	dead            bool
	// slowKey is one whose transfers take seconds. It too is guarded by the world's lock.
	slowKey string
}

// files is quicker than the cache's own, which also reads the trash.
func (u *user) files() files {
	found := files{}
	for _, path := range simulatedPaths {
		if data, err := disk.ReadFile(u.disk, u.dir+"/"+path); err == nil {
			found[path] = string(data)
		}
	}
	return found
}

func (u *user) act() {
	switch action := u.random.IntN(20); {
	case action < 9:
		u.edit()
		if u.random.IntN(2) == 0 {
			_, _ = u.sync(true, true, false)
		}
	case action < 16:
		_, _ = u.sync(action >= 12, true, u.random.IntN(3) == 0) // a faulty sync may fail in any way
	case action < 18:
		u.watch()
	case action == 18:
		u.restoreFromTrash()
	default:
		u.repairBesideOthers()
	}
}

// edit changes the directory.
func (u *user) edit() {
	w, path := u.world, plainPaths[u.random.IntN(len(plainPaths))]
	switch action := u.random.IntN(8); {
	case action >= 6 && w.hasDatabase:
		u.useDatabase()
	case action >= 4 && w.hasRules && u.random.IntN(2) == 0:
		u.changeRules()
	case action == 0 || action == 4:
		u.replace(path, "")
		w.note("deletions", "%s deletes %s", u.name, path)
	case action == 1:
		if to := plainPaths[u.random.IntN(len(plainPaths))]; u.files()[path] != "" && u.files()[to] == "" {
			w.note("renames", "%s renames %s to %s", u.name, path, to)
			u.replace(to, u.files()[path])
			u.replace(path, "") // a peer may still replace it under its old name
		}
	default:
		u.replace(path, w.newText(u, path))
	}
}

// replace gives up what is at a path, and writes a text there or, with none, deletes the file.
func (u *user) replace(path, text string) {
	u.world.giveUp(u.files()[path])
	if text == "" {
		u.remove(path)
	} else {
		u.world.giveUp(u.leftBehind[path])
		u.write(files{path: text})
	}
	u.noteDatabase()
	if u.deliver != nil && u.random.IntN(5) > 0 {
		u.deliver(notify.Event{Path: path, Removed: text == "", Written: text != ""})
	}
}

// sync pulls or pushes, and follows the advice if the index is refused. With force, it goes
// on to force any conflict. It returns the last attempt's result.
func (u *user) sync(push, faulty, force bool) (cachesync.Result, error) {
	result, err := u.attempt(push, faulty, false)
	if isRefusalOfTheIndex(err) {
		u.world.note("refusals", "%s removes its state", u.name)
		u.remove(statePath)
		result, err = u.attempt(push, faulty, false)
	}
	if len(result.Conflicts) > 0 {
		u.world.note("conflicts", "%s has conflicts", u.name)
		if force {
			return u.attempt(push, faulty, true)
		}
	}
	return result, err
}

// beginCall decides what will go wrong in the user's next call.
func (u *user) beginCall(faulty, forcing bool) {
	u.world.mu.Lock()
	defer u.world.mu.Unlock()
	u.faulty, u.forcing, u.dead, u.requestsLeft = faulty, forcing, false, 0
	if faulty && u.random.IntN(4) == 0 {
		if n := 3 + u.random.IntN(16); u.random.IntN(3) > 0 {
			u.requestsLeft = n
		} else {
			u.memory.HaltAt(n)
		}
	}
}

func (u *user) endCall() {
	if u.memory.Resume() {
		u.world.note("kills", "%s was killed", u.name)
	}
	if strings.Contains(u.state(), `"table"`) {
		u.world.note("tables of bases", "%s's state has a table", u.name)
	}
	u.noteDatabase()
}

func (u *user) attempt(push, faulty, force bool) (cachesync.Result, error) {
	w := u.world
	if force && !push && !w.allRulesHideSecrets {
		u.remove(secretPath) // to force a pull is to accept the bucket's rules
	}
	before := u.files()
	if faulty && before[databasePath] != "" && u.random.IntN(4) == 0 {
		defer u.openDatabase()()
	}
	u.beginCall(faulty, force && push)

	work, verb := (*cachesync.Service).Pull, "pulls"
	if push {
		work, verb = (*cachesync.Service).Push, "pushes"
	}
	if faulty && !force && u.random.IntN(4) == 0 {
		work, verb = syncingBothWays, "syncs"
	}
	w.note(verb, "%s %s %v, force %t", u.name, verb, before, force)
	result, err := work(u.Service, context.Background(), cachesync.Options{Force: force})
	u.endCall()
	w.note("", "%s is done: %+v, %v", u.name, result, err)

	if err == nil {
		u.leftBehind = nil
	}
	if force && !push {
		after := u.files()
		for path, text := range before {
			if after[path] != text {
				w.giveUp(text)
			}
		}
	}
	return result, err
}

func syncingBothWays(s *cachesync.Service, ctx context.Context, _ cachesync.Options) (cachesync.Result, error) { //nolint:revive // it is a syncFunc
	result, err := s.Sync(ctx, cachesync.SyncOptions{})
	return result.Pulled, err
}

// requireNothingLost checks that every text that nobody gave up is still somewhere.
func (w *world) requireNothingLost() {
	if len(w.violations) > 0 {
		w.fail("%s", strings.Join(w.violations, "; "))
	}
	found := w.objects()
	places := []files{found}
	for _, u := range w.users {
		places = append(places, u.files())
	}
	for text, path := range w.wanted {
		if !slices.ContainsFunc(places, func(f files) bool { return f[path] == text }) && !w.isSafeInTrash(path, text) {
			w.fail("an edit was lost: %q of %s is nowhere", text, path)
		}
	}
}

// requireConvergence stops the faults. Everyone then pushes, forcing any conflict, and pulls.
func (w *world) requireConvergence() {
	w.agreeOnRules()
	if w.wasReplaced && w.legacy { // a pull asks for a legacy index's id only if it has news
		newMemoryCache(w.t, w.bucket).write(files{"news": "1"}).push()
	}
	for _, u := range w.users {
		if w.wasReplaced || w.counts["damage"] > 0 { // an idle push would not notice another index, or a rebuilt shard
			if _, err := u.sync(false, false, false); err != nil && !errors.Is(err, controlplane.ErrConflict) {
				w.fail("%s cannot pull: %v", u.name, err)
			}
		}
	}
	for _, u := range w.users {
		if _, err := u.sync(true, false, true); err != nil {
			w.fail("%s cannot push: %v", u.name, err)
		}
	}
	if w.counts["repairs that were stopped"] > 0 { // a repair keeps no journal, so only another finishes it
		_, _ = w.users[0].Repair(context.Background(), cachesync.RepairOptions{}) // it may lack what an entry describes
	}
	want := w.objects()
	for text, path := range w.wanted {
		if want[path] != text && !w.isSafeInTrash(path, text) && !w.bucketWentBack {
			w.fail("an edit was lost: %s holds %q, and not %q", path, want[path], text)
		}
	}
	// One known limit: an upload that is deleted just as a peer indexes it leaves an entry with
	// no object. Every pull warns of that, and the peer keeps its file.
	objectless := map[string]bool{}
	for _, u := range append([]*user{w.newUser()}, w.users...) {
		// A cache that first reads a rebuilt shard now takes a peer's edit in it for a conflict.
		result, err := u.sync(false, false, w.counts["damage"] > 0)
		for _, warning := range result.Warnings {
			objectless[warning.Path] = want[warning.Path] == "" && strings.Contains(warning.Err.Error(), "no object")
		}
		got := u.files()
		for path := range got {
			if objectless[path] {
				w.note("files kept behind an entry with no object", "%s keeps %s", u.name, path)
				delete(got, path)
			}
		}
		if err != nil || !maps.Equal(want, got) {
			w.fail("the caches do not converge: %s has %v, and the bucket %v: %v", u.name, u.files(), want, err)
		}
	}
	w.requireNothingLost()
}
