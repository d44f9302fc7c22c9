package cachesync_test

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/cachesync/internal/notify"
	"github.com/bucketplane/bucketplane/cachesync/internal/state"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
)

// What the simulation's users do besides editing plain files, pulling and pushing.

const (
	secretPath   = ".env"
	databasePath = "other/app.db"
	logPath      = databasePath + "-wal"
)

var bulk = numbered("bulk", 3)

// prepare gives the bucket what some worlds have from the start.
func (w *world) prepare() {
	first := w.users[0]
	if w.hasBulk {
		first.write(bulk)
	}
	if w.hasRules {
		first.write(files{ignoreFile: secretPath + "\n"})
		w.bucketHasRules = w.allRulesHideSecrets
	}
	if w.hasBulk || w.hasRules {
		_, err := first.sync(true, false, false)
		require.NoError(w.t, err)
	}
}

// changeRules edits the ignore file, or writes a secret. A secret is written only where it is
// ignored, and its owner removes it before they themselves stop ignoring it.
func (u *user) changeRules() {
	w := u.world
	if u.random.IntN(2) == 0 {
		u.writeSecret()
		return
	}
	versions := []string{secretPath + "\n", secretPath + "\nother/\n", secretPath + "\n*-wal\nlogs/a\n", "top\n", ""}
	if w.allRulesHideSecrets {
		versions = versions[:3]
	}
	rules := versions[u.random.IntN(len(versions))]
	if !strings.Contains(rules, secretPath) {
		u.remove(secretPath)
	}
	w.note("changes of rules", "%s has the rules %q", u.name, rules)
	u.replace(ignoreFile, rules)
}

func (u *user) writeSecret() {
	switch {
	case u.deliver != nil: // its watch may be about to take other rules, which it has checked already
		return
	case strings.Contains(u.files()[ignoreFile], secretPath):
		u.world.note("secrets", "%s writes a secret", u.name)
	case u.world.bucketHasRules:
		u.world.note("secrets under the bucket's rules", "%s writes a secret before it has any rules", u.name)
	default:
		return
	}
	u.write(files{secretPath: "secret"})
}

// loseBucketsRules removes the secrets that only those protected.
func (w *world) loseBucketsRules() {
	w.bucketHasRules = false
	w.allRulesHideSecrets = false // a forced pull may now delete the file
	for _, u := range w.users {
		if u.files()[ignoreFile] == "" {
			u.remove(secretPath)
		}
	}
}

// agreeOnRules ends the ignoring of all but the secret, so that the caches can converge.
func (w *world) agreeOnRules() {
	if !w.hasRules {
		return
	}
	for _, u := range w.users {
		u.write(files{ignoreFile: secretPath + "\n# at last\n"})
	}
	_, _ = w.users[0].sync(false, false, false) // it may have to remove its state first
	if _, err := w.users[0].sync(true, false, true); err != nil {
		w.fail("the rules cannot be pushed: %v", err)
	}
}

// useDatabase writes to the database's log, takes that into the database, or removes the database.
func (u *user) useDatabase() {
	w := u.world
	if u.files()[databasePath] != "" && u.random.IntN(2) == 0 {
		u.replace(logPath, w.newText(u, logPath))
		return
	}
	if u.random.IntN(5) == 0 {
		w.note("removed databases", "%s removes its database, and leaves any log", u.name)
		u.replace(databasePath, "")
		return
	}
	w.note("checkpoints", "%s makes a checkpoint", u.name)
	u.replace(logPath, "")
	u.replace(databasePath, w.newText(u, databasePath))
}

func (u *user) database() [2]string {
	found := u.files()
	return [2]string{found[databasePath], found[logPath]}
}

func (u *user) noteDatabase() {
	now := u.database()
	u.world.mu.Lock()
	defer u.world.mu.Unlock()
	u.databases[now] = true
}

// openDatabase has a program lock the database. Closing it checks that nobody has touched it.
func (u *user) openDatabase() (closeIt func()) {
	u.world.note("open databases", "%s has its database open", u.name)
	u.memory.LockRange(u.path(databasePath), true)
	before := u.database()
	return func() {
		if u.database() != before {
			u.world.violate("%s's open database was changed", u.name)
			return
		}
		u.memory.LockRange(u.path(databasePath), false)
	}
}

// hasSynced reports whether each of the files has a base, and no push is unfinished.
func (u *user) hasSynced(all files) bool {
	root, err := u.disk.Confine(u.dir)
	require.NoError(u.t, err)
	store, err := state.Open(root, state.Unlocked)
	require.NoError(u.t, err)
	stored, err := store.Load(u.world.bucket.Location(), u.namespace)
	require.NoError(u.t, err)
	for path := range all {
		if !stored.Files.Of(path).Exists() {
			return false
		}
	}
	return len(stored.Journal) == 0
}

// slowDown has the transfers of one path take seconds, or with none of no path.
func (u *user) slowDown(path string) {
	u.world.mu.Lock()
	defer u.world.mu.Unlock()
	u.slowKey = "infra/" + path
}

// watch keeps a watch for a few edits, or for a mistake that is undone afterwards.
func (u *user) watch() {
	w := u.world
	deletesBulk := false
	if w.hasBulk {
		_, _ = u.sync(false, false, false) // the state tells whether it worked
		deletesBulk = u.hasSynced(bulk)
	}
	rules := u.files()[ignoreFile]

	w.note("watches", "%s begins to watch %v", u.name, u.files())
	opened := make(chan func(notify.Event))
	u.SetNotifications(func(_ string, deliver func(notify.Event)) (notify.Source, error) {
		opened <- deliver
		return &source{roomy}, nil
	})
	u.beginCall(false, false)
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	synced := make(chan struct{})
	hasSynced := sync.OnceFunc(func() { close(synced) })
	watching.Go(func() {
		defer hasSynced()
		options := cachesync.WatchOptions{Poll: 700 * time.Millisecond, OnSync: func(r cachesync.SyncResult, err error) {
			w.note("", "%s's watch is done: %+v, %v", u.name, r, err)
			u.noteDatabase()
			hasSynced()
		}}
		options.MaxDelete = cachesync.DeleteAtMost(len(bulk) - 1)
		_ = u.Watch(ctx, options) // it may refuse the index
	})
	u.deliver = <-opened
	<-synced
	pause := func(most time.Duration) { time.Sleep(storm.Between(u.random, 1, most)) }

	undo := files{}
	switch {
	case deletesBulk:
		w.note("slow deletions", "%s deletes a folder slowly", u.name)
		for _, path := range slices.Sorted(maps.Keys(bulk)) {
			pause(450 * time.Millisecond)
			u.replace(path, "")
		}
		undo = bulk
	case rules != "" && u.files()[ignoreFile] == rules && u.random.IntN(2) == 0:
		w.note("vanished rules", "%s checks out a branch that has no ignore file", u.name)
		u.replace(ignoreFile, "")
		undo = files{ignoreFile: rules}
		pause(8 * time.Second)
	case u.random.IntN(2) == 0:
		slowPath := plainPaths[u.random.IntN(len(plainPaths))]
		u.slowDown(slowPath)
		defer u.slowDown("")
		if u.random.IntN(2) == 0 { // or a peer may edit it
			u.replace(slowPath, w.newText(u, slowPath))
		}
		for range 3 {
			pause(800 * time.Millisecond)
			u.edit()
		}
	default:
		for range 2 {
			pause(300 * time.Millisecond)
			u.edit()
		}
	}
	u.beginCall(true, false)
	pause(time.Second)
	cancel()
	watching.Wait()
	u.deliver = nil
	u.endCall()
	u.write(undo)
	w.note("", "%s stops watching", u.name)
}

func (u *user) restoreOptions() cachesync.RestoreOptions {
	o := cachesync.RestoreOptions{FromTrash: true}
	if u.random.IntN(2) == 0 {
		o.Paths = []string{slices.Concat(plainPaths, []string{databasePath, logPath, "other"})[u.random.IntN(len(plainPaths)+3)]}
	}
	return o
}

func (u *user) restoreFromTrash() { _, _ = u.restoreWith(u.restoreOptions()) }

// restoreWith gives up what a restore replaces, and checks that the trash pairs no database with another's log.
func (u *user) restoreWith(o cachesync.RestoreOptions) (cachesync.Result, error) {
	w := u.world
	before := u.files()
	u.beginCall(false, false)
	result, err := u.Restore(context.Background(), o)
	w.note("", "%s restores %+v: %+v, %v", u.name, o, result, err)
	if o.DryRun {
		return result, err
	}
	for _, path := range result.Copied {
		w.giveUp(before[path])
		w.giveUp(u.leftBehind[path])
		if o.FromTrash {
			w.note("files from the trash", "%s has %s back", u.name, path)
		}
	}
	now := u.database()
	w.mu.Lock()
	isWhole := u.databases[now] || now[0] == "" || now[1] == ""
	w.mu.Unlock()
	if !isWhole && o.FromTrash {
		w.violate("%s has a database with another's log: %q", u.name, now)
	}
	u.endCall()
	return result, err
}

func (u *user) repairBesideOthers() {
	if u.world.wasReplaced {
		return // the advice for that is to merge, or else to repair before anyone else goes on
	}
	u.beginCall(true, false)
	result, err := u.Repair(context.Background(), cachesync.RepairOptions{})
	u.endCall()
	event := "repairs"
	if err != nil {
		event = "repairs that were stopped"
	}
	u.world.note(event, "%s repairs: %+v, %v", u.name, result, err)
}

// damageAndRepair takes an object or a shard from the bucket. Everyone then repairs what they can.
func (w *world) damageAndRepair() {
	if w.wasReplaced {
		return // a user who has yet to notice that could not repair
	}
	key := []string{"logs/a", "top", "_index/logs.json", "_index/other.json"}[w.random.IntN(4)]
	if slices.ContainsFunc(w.users, func(u *user) bool { return strings.Contains(u.files()[ignoreFile], key) }) {
		return // a repair sends nothing that is ignored
	}
	if w.raw.Delete(context.Background(), "infra/"+key, driver.DeleteOptions{}) != nil {
		return // it is not there
	}
	w.giveUpWhatOnlyTheBucketHad(key)
	w.note("damage", "someone deletes %s", key)
	for _, u := range w.users {
		u.beginCall(false, false)
		result, err := u.Repair(context.Background(), cachesync.RepairOptions{})
		w.note("", "%s repairs: %+v, %v", u.name, result, err)
		for _, path := range slices.Concat(result.Uploaded, result.Indexed) {
			w.note("repaired paths", "%s has repaired %s", u.name, path)
		}
	}
}

// rehearse makes a dry run and then the real one, while nobody else is at work.
func (u *user) rehearse() {
	ctx := context.Background()
	restore := u.restoreOptions()
	restore.FromTrash = u.random.IntN(2) == 0
	calls := []func(dryRun bool) (cachesync.SyncResult, error){
		func(dryRun bool) (r cachesync.SyncResult, err error) {
			return u.Sync(ctx, cachesync.SyncOptions{DryRun: dryRun})
		},
		func(dryRun bool) (r cachesync.SyncResult, err error) {
			r.Pulled, err = u.Pull(ctx, cachesync.Options{DryRun: dryRun})
			return r, err
		},
		func(dryRun bool) (r cachesync.SyncResult, err error) {
			r.Pushed, err = u.Push(ctx, cachesync.Options{DryRun: dryRun})
			return r, err
		},
		func(dryRun bool) (r cachesync.SyncResult, err error) {
			restore.DryRun = dryRun
			r.Pulled, err = u.restoreWith(restore)
			return r, err
		},
	}
	which := max(u.random.IntN(len(calls)+1)-1, 0)
	u.beginCall(false, false)
	entries := u.world.backUp()
	planned, plannedErr := calls[which](true)
	done, err := calls[which](false)
	u.endCall()
	u.world.note("", "%s rehearses call %d: %+v, %v; and makes it: %+v, %v", u.name, which, planned, plannedErr, done, err)

	listed := func(r cachesync.SyncResult) (lists [][]string) {
		for _, r := range []cachesync.Result{r.Pulled, r.Pushed} {
			lists = append(lists, r.Copied, r.Deleted, r.Conflicts, pathsOf(r.Failures))
		}
		return lists
	}
	for _, path := range slices.Concat(listed(done)...) {
		u.world.note("rehearsed paths", "  %s", path)
	}
	if !slices.EqualFunc(listed(planned), listed(done), slices.Equal) && !hasEntryUnlikeItsObject(entries) {
		u.world.violate("%s's dry run lists %q, and the real one %q", u.name, listed(planned), listed(done))
	}
}

// hasEntryUnlikeItsObject reports what a dry run cannot know of, since it downloads nothing, and
// tries no write.
func hasEntryUnlikeItsObject(bucket map[string]storedObject) bool {
	indexKeys := []string{".datastore-index.json"}
	if bucket["infra/"+indexKeys[0]].data == "" {
		indexKeys = []string{"_index/_root.json", "_index/logs.json", "_index/other.json", "_index/bulk.json"}
	}
	var stored struct {
		Entries map[string]struct{ SHA256 string }
	}
	for _, key := range indexKeys {
		_ = json.Unmarshal([]byte(bucket["infra/"+key].data), &stored) // a shard may be missing
	}
	return slices.ContainsFunc(slices.AppendSeq(slices.Clone(simulatedPaths), maps.Keys(bulk)), func(path string) bool {
		return stored.Entries[path].SHA256 != bucket["infra/"+path].metadata["sha256"]
	})
}
