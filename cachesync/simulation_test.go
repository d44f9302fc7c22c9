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
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
)

// TestSimulation has three or four users edit and sync at once, in fake time, through kills,
// lost replies and accidents. It checks that no edit is lost unless a user chose that, and
// that the caches converge. BUCKETPLANE_SEED repeats one seed.
func TestSimulation(t *testing.T) {
	mustHappen := []string{"conflicts", "kills", "lost replies", "bytes that came back", "copies", "wipes", "restores", "refusals", "syncs", "parts"}
	storm.EachSeed(t, 300, 50_000, mustHappen, func(t *testing.T, seed uint64) map[string]int {
		w := newWorld(t, seed)
		w.run()
		return w.counts
	})
}

var simulatedPaths = []string{"top", "logs/a", "logs/b", "other/c"}

// run has rounds in which all users work at once, and accidents between them.
func (w *world) run() {
	var backup map[string]storedObject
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
		w.requireNothingLost()

		switch accident := w.random.IntN(12); {
		case round == 2:
		case accident < 2 && len(w.users) < 4:
			w.copyCache()
		case accident == 2:
			w.replaceBucket("wipes", nil)
		case accident < 8 && backup != nil:
			w.replaceBucket("restores", backup)
		}
		// A backup from the middle of a push has objects without entries, and no sync mends those.
		if !slices.ContainsFunc(w.users, func(u *user) bool { return strings.Contains(u.state(), `"journal"`) }) {
			backup = w.backUp()
		}
	}
	w.requireConvergence()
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

	// These are set for the length of one sync, and guarded by the world's lock.
	faulty, forcing bool
	requestsLeft    int // until it is killed; 0 if it is not to be
	dead            bool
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
	w, path := u.world, simulatedPaths[u.random.IntN(len(simulatedPaths))]
	switch action := u.random.IntN(10); {
	case action < 3:
		w.giveUp(u.files()[path])
		w.giveUp(u.leftBehind[path])
		u.write(files{path: w.newText(u, path)})
	case action == 3:
		w.giveUp(u.files()[path])
		w.note("deletions", "%s deletes %s", u.name, path)
		u.remove(path)
	case action == 4:
		if to := simulatedPaths[u.random.IntN(len(simulatedPaths))]; u.files()[path] != "" && u.files()[to] == "" {
			w.note("renames", "%s renames %s to %s", u.name, path, to)
			w.giveUp(u.files()[path]) // a peer may still replace it under its old name
			w.giveUp(u.leftBehind[to])
			u.write(files{to: u.files()[path]}).remove(path)
		}
	default:
		_, _ = u.sync(action >= 7, true, u.random.IntN(3) == 0) // a faulty sync may fail in any way
		return
	}
	if u.random.IntN(2) == 0 {
		_, _ = u.sync(true, true, false)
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

func (u *user) attempt(push, faulty, force bool) (cachesync.Result, error) {
	w := u.world
	w.mu.Lock()
	u.faulty, u.forcing, u.dead, u.requestsLeft = faulty, force && push, false, 0
	if faulty && u.random.IntN(4) == 0 {
		if n := 3 + u.random.IntN(16); u.random.IntN(3) > 0 {
			u.requestsLeft = n
		} else {
			u.memory.HaltAt(n)
		}
	}
	w.mu.Unlock()

	work, verb := (*cachesync.Service).Pull, "pulls"
	if push {
		work, verb = (*cachesync.Service).Push, "pushes"
	}
	if faulty && !force && u.random.IntN(4) == 0 {
		work, verb = syncingBothWays, "syncs"
	}
	before := u.files()
	w.note(verb, "%s %s %v, force %t", u.name, verb, before, force)
	result, err := work(u.Service, context.Background(), cachesync.Options{Force: force})
	if u.memory.Resume() {
		w.note("kills", "%s was killed", u.name)
	}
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
	for _, u := range w.users {
		if w.counts["wipes"]+w.counts["restores"] > 0 { // an idle push would not notice another index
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
		result, err := u.sync(false, false, false)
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
