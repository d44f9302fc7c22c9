package cachesync_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/private"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// world is a bucket, its users, and what they believe. Each edit writes a text of its own.
// A text is given up only when a user who has it in front of them replaces it, or forces a
// sync over it.
type world struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	bucket *controlplane.Datastore
	raw    driver.Bucket
	users  []*user
	// bucketWentBack says that the bucket lost commits in a way that a cache may be unable to
	// notice. A text then counts as safe in a trash.
	bucketWentBack bool
	wasReplaced    bool
	legacy         bool
	// padding, if any, makes the texts of one path go in parts, and come in ranges.
	padding string
	// Some worlds have ignore rules, a database, or a folder that is only ever deleted by mistake.
	hasRules, hasDatabase, hasBulk bool
	// allRulesHideSecrets says that every ignore file lists the secret, and bucketHasRules that the
	// bucket has had one all along.
	allRulesHideSecrets, bucketHasRules bool

	mu         sync.Mutex
	wanted     map[string]string   // each text that nobody has given up, and its path
	written    map[string][]string // all texts of each path
	requests   map[string]uint64
	history    []func() string
	violations []string
	counts     map[string]int
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), bucket: faultstore.New(faultstore.Config{}),
		wanted: map[string]string{}, written: map[string][]string{}, requests: map[string]uint64{}, counts: map[string]int{},
	}
	if w.random.IntN(3) == 0 {
		w.bucket, w.padding = rig.WithParts(w.bucket, 200), strings.Repeat(".", 400)
	}
	w.raw, _ = private.Of(w.bucket).Driver()
	if w.legacy = w.random.IntN(4) == 0; w.legacy {
		w.store(map[string]storedObject{"infra/.datastore-index.json": {data: `{"version":1,"entries":{}}`}})
	}
	w.hasRules = w.random.IntN(2) == 0
	w.hasDatabase = w.random.IntN(2) == 0
	w.hasBulk = w.random.IntN(6) == 0
	w.allRulesHideSecrets = w.random.IntN(2) == 0
	for range 3 {
		w.users = append(w.users, w.newUser())
	}
	return w
}

func (w *world) newUser() *user {
	u := &user{world: w, name: string(rune('A' + len(w.users))), random: rand.New(rand.NewPCG(w.seed, uint64(len(w.users)+1)))}
	handle := faultstore.Open(w.bucket, controlplane.Options{Attempts: 2})
	handle.Inject(faultstore.Rule{Fault: u.carry})
	u.cache = newMemoryCache(w.t, handle.Datastore)
	u.databases = map[[2]string]bool{}
	u.SetRepairPause(10 * time.Second)
	if u.random.IntN(2) == 0 {
		u.SetStagePause(time.Millisecond)
		u.FlushInBatches()
	}
	if u.random.IntN(2) == 0 {
		u.SetMostRecentBases(u.random.IntN(3))
	}
	u.SetLogger(slog.New(shortcuts{u}))
	return u
}

// shortcuts is a log handler that counts the work which a sync says that it has spared itself.
type shortcuts struct{ user *user }

var eventsInLog = map[string]string{
	"stuck until it changes, or until the next try": "stuck paths",
	"took the bytes from a file that is here":       "files that were not downloaded",
	"sending small edits beside a transfer":         "edits beside a transfer",
}

func (shortcuts) Enabled(context.Context, slog.Level) bool { return true }
func (s shortcuts) WithAttrs([]slog.Attr) slog.Handler     { return s }
func (s shortcuts) WithGroup(string) slog.Handler          { return s }

func (s shortcuts) Handle(_ context.Context, r slog.Record) error {
	if event := eventsInLog[r.Message]; event != "" {
		s.user.world.note(event, "  %s: %s", s.user.name, r.Message)
	}
	return nil
}

// carry takes one of a user's requests to the bucket. Each way takes a time of its own, so
// that syncs overlap request by request.
func (u *user) carry(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
	w, dropped := u.world, &driver.Error{Outcome: driver.MayHaveApplied, Message: "the connection dropped"}
	luck := w.luckOf(u, r)
	time.Sleep(time.Duration(luck.Int64N(int64(time.Millisecond) << luck.IntN(7))))
	w.mu.Lock()
	isSlow := r.Key == u.slowKey && (r.Op == faultstore.Read || rig.Call(r).Mutates())
	w.mu.Unlock()
	if isSlow {
		time.Sleep(1500 * time.Millisecond)
	}

	w.mu.Lock()
	w.counts["requests"]++
	if r.Op == faultstore.WritePart {
		w.counts["parts"]++
	}
	_, diskErr := u.memory.Lstat(u.dir)
	dead, faulty, forcing := u.dead || diskErr != nil, u.faulty, u.forcing
	u.requestsLeft--
	dies := u.requestsLeft == 0
	u.dead = dead || dies
	w.mu.Unlock()
	if dies {
		u.memory.Halt()
	}

	fault := luck.IntN(30)
	if dead || (dies && fault%2 == 0) || (faulty && fault == 0) {
		return dropped
	}
	if r.Key == "infra/"+secretPath && rig.Call(r).Mutates() {
		w.violate("%s uploads a file that was always ignored", u.name)
	}
	if strings.HasPrefix(r.Key, "infra/bulk/") && r.Op == faultstore.Delete {
		w.violate("%s sends a part of a deletion that is over the limit", u.name)
	}
	var overwritten string
	if path, ok := strings.CutPrefix(r.Key, "infra/"); ok && forcing && rig.Call(r).Mutates() {
		overwritten = w.objects()[path]
	}
	err := send(ctx)
	if err == nil {
		w.giveUp(overwritten)
	}
	w.note("", "  %s: %s %s: %v", u.name, r.Op, r.Key, err)
	time.Sleep(time.Duration(luck.Int64N(int64(5 * time.Millisecond))))
	if dies || (faulty && fault == 1) {
		w.note("lost replies", "  %s does not hear the reply for %s", u.name, r.Key)
		return dropped
	}
	return err
}

// luckOf is the same for a user's nth request of one kind, in whatever order goroutines run.
func (w *world) luckOf(u *user, r faultstore.Request) *rand.Rand {
	key, _, _ := strings.Cut(r.Key, "/id-")
	key, _, _ = strings.Cut(key, "_control/lineage/")
	kind := u.name + string(r.Op) + key
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests[kind]++
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, kind)
	return rand.New(rand.NewPCG(w.seed, hash.Sum64()+w.requests[kind]))
}

// newText returns what a user writes next: mostly a new text, and sometimes one that the
// path has had before. Nothing is promised for that, since a peer may be giving it up.
func (w *world) newText(u *user, path string) string {
	w.mu.Lock()
	old := slices.DeleteFunc(slices.Clone(w.written[path]), func(text string) bool { return w.wanted[text] != "" })
	text, event := fmt.Sprintf("%s-%d", path, len(w.written[path])), "edits"
	if path == simulatedPaths[1] {
		text += w.padding
	}
	if path == databasePath {
		text = database(text)
	}
	if len(old) > 0 && u.random.IntN(3) == 0 {
		text, event = old[u.random.IntN(len(old))], "bytes that came back"
	} else {
		w.written[path], w.wanted[text] = append(w.written[path], text), path
	}
	w.mu.Unlock()
	w.note(event, "%s writes %q", u.name, text)
	return text
}

func (w *world) giveUp(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.wanted, text)
}

func (w *world) isSafeInTrash(path, text string) bool {
	return w.bucketWentBack && slices.ContainsFunc(w.users, func(u *user) bool { return slices.Contains(u.trash()[path], text) })
}

// copyCache gives a new user a copy of another's directory, less some of its files.
func (w *world) copyCache() {
	from, to := w.users[w.random.IntN(len(w.users))], w.newUser()
	to.write(from.everything())
	to.leftBehind = files{}
	maps.Copy(to.databases, from.databases)
	for _, path := range plainPaths {
		if w.random.IntN(2) == 0 {
			to.leftBehind[path] = to.files()[path]
			to.remove(path)
		}
	}
	w.note("copies", "%s copies %v from %s", to.name, to.files(), from.name)
	w.users = append(w.users, to)
}

type storedObject struct {
	data     string
	metadata map[string]string
}

func (w *world) backUp() map[string]storedObject {
	page, err := w.raw.List(context.Background(), driver.ListOptions{})
	require.NoError(w.t, err)
	backup := map[string]storedObject{}
	for _, object := range page.Objects {
		backup[object.Key], _ = w.read(object.Key)
	}
	return backup
}

func (w *world) read(key string) (storedObject, bool) {
	body, attrs, err := w.raw.Read(context.Background(), key)
	if err != nil {
		return storedObject{}, false
	}
	data, _ := io.ReadAll(body) // it is in memory
	return storedObject{string(data), attrs.Metadata}, true
}

func (w *world) store(objects map[string]storedObject) {
	for key, object := range objects {
		_, err := w.raw.Write(context.Background(), key, rig.Body(object.data), driver.WriteOptions{Metadata: object.metadata})
		require.NoError(w.t, err)
	}
}

// replaceBucket wipes the bucket, and puts a backup in it. What only it held is lost, but not by the sync.
func (w *world) replaceBucket(event string, backup map[string]storedObject) {
	for key := range w.backUp() {
		require.NoError(w.t, w.raw.Delete(context.Background(), key, driver.DeleteOptions{}))
	}
	w.store(backup)
	w.wasReplaced = true
	w.giveUpWhatOnlyTheBucketHad("")
	w.loseBucketsRules()
	// A legacy index gets its id last, so a cache may have synced it and know none.
	w.bucketWentBack = w.bucketWentBack || backup != nil || w.legacy
	w.note(event, "someone %s the bucket", event)
}

// giveUpWhatOnlyTheBucketHad is for one path, or with none for all.
func (w *world) giveUpWhatOnlyTheBucketHad(only string) {
	maps.DeleteFunc(w.wanted, func(text, path string) bool {
		return (only == "" || path == only) && !slices.ContainsFunc(w.users, func(u *user) bool { return u.files()[path] == text })
	})
}

func isRefusalOfTheIndex(err error) bool {
	return err != nil && strings.Contains(err.Error(), "not taken as deleting")
}

// objects returns the files that the bucket holds, whatever its index says.
func (w *world) objects() files {
	found := files{}
	for _, path := range simulatedPaths {
		if object, ok := w.read("infra/" + path); ok {
			found[path] = object.data
		}
	}
	return found
}

// note counts an event, and adds a line to the history that a failure prints.
func (w *world) note(event, format string, args ...any) { // any: as for fmt
	w.mu.Lock()
	defer w.mu.Unlock()
	if event != "" {
		w.counts[event]++
	}
	w.history = append(w.history, func() string { return fmt.Sprintf(format, args...) })
}

// violate fails the seed at the end of the round. Any goroutine may call it.
func (w *world) violate(format string, args ...any) { // any: as for fmt
	w.note("", "VIOLATION: "+format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) { // any: as for fmt
	var history strings.Builder
	for _, line := range w.history {
		history.WriteString(strings.ReplaceAll(line(), strings.Repeat(".", 400), "…") + "\n")
	}
	w.t.Fatalf("seed %d: %s\n%s", w.seed, fmt.Sprintf(format, args...), &history)
}
