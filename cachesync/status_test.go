package cachesync_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestAStatusTellsWhatDiffersOnWhichSideAndChangesNothing(t *testing.T) {
	t.Parallel()
	eachIndex(t, func(t *testing.T, site *rig.Site) {
		a, b := memoryPair(t, site, files{"a-edits": "0", "a-deletes": "1", "b-edits": "2", "b-deletes": "3", "contested": "4"})
		a.write(files{"a-edits": "a", "a-adds": "a", "contested": "a"}).remove("a-deletes").push()
		b.write(files{"b-edits": "b", "b-adds": "b", "contested": "b", "bad\nname": "b"}).remove("b-deletes")

		before, bucket := b.everything(), site.Contents(t)
		status := b.status()
		require.Equal(t, cachesync.Changes{Added: []string{"b-adds"}, Edited: []string{"b-edits"}, Deleted: []string{"b-deletes"}}, status.Local)
		require.Equal(t, cachesync.Changes{Added: []string{"a-adds"}, Edited: []string{"a-edits"}, Deleted: []string{"a-deletes"}}, status.Remote)
		require.Equal(t, map[string]cachesync.ConflictKind{"contested": cachesync.ConflictBothEdited}, status.ConflictKinds)
		require.Equal(t, []string{"bad\nname"}, pathsOf(status.Failures))
		require.WithinDuration(t, time.Now(), status.LastSyncAt, time.Hour)
		require.Equal(t, before, b.everything())
		require.Equal(t, bucket, site.Contents(t))
	})
}

func TestAStatusListsWhatIsSkippedAndWhy(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	newCache(t, site).write(files{"build/theirs/deep": "1"}).push()
	c := newCache(t, site).write(files{".bucketplaneignore": "# ours\nbuild/\n", "logs/.lock": "", "_index/x": "", "a.tmp": ""})
	require.NoError(t, os.Symlink("elsewhere", c.path("link")))
	c.config.Ignore = []string{"*.tmp"}
	status := c.over(site.Open(t)).status()

	says := map[string]string{"_index": "reserved", "logs/.lock": "reserved", "a.tmp": `the pattern "*.tmp"`, "build": "line 2 of .bucketplaneignore", "link": "symlink"}
	require.Equal(t, slices.Sorted(maps.Keys(says)), pathsOf(status.Skipped))
	for _, skipped := range status.Skipped {
		require.ErrorContains(t, skipped.Err, says[skipped.Path])
	}
	require.Empty(t, status.Warnings)
	require.Zero(t, status.LastSyncAt)
	require.NoDirExists(t, c.path(".bucketplane"))
}

func TestAStatusWorksBesideARunningSync(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c := newCache(t, site).write(files{"f": "1"})
	var running *cache
	var during []cachesync.Status
	running = c.over(rig.Intercept(site.Open(t), controlplane.Options{}, func(ctx context.Context, call rig.Call, do func(context.Context) error) error {
		if call.Is(rig.Write, "infra/f") {
			_, err := c.Push(ctx, plainly)
			assert.ErrorIs(t, err, cachesync.ErrBusy)
			during = append(during, c.status(), running.status())
		}
		return do(ctx)
	}))
	running.push()
	require.Len(t, during, 2)
	for _, status := range during {
		require.Equal(t, []string{"f"}, status.Local.Added)
	}
}

func TestEachFailureThatCallsForAnotherResponseHasItsOwnSentinel(t *testing.T) {
	t.Parallel()
	faulty := func(c *cache, site *rig.Site, fault faultstore.Fault) {
		handle := faultstore.Open(site.Open(t), controlplane.Options{Attempts: 1})
		handle.Inject(faultstore.Rule{Fault: fault})
		*c = *c.over(handle.Datastore)
	}
	causes := map[error]func(peer, c *cache, site *rig.Site){
		cachesync.ErrBusy: func(_, c *cache, _ *rig.Site) {
			_, err := c.disk.TryLock(c.path(".bucketplane/lock"))
			require.NoError(t, err)
		},
		cachesync.ErrBucketUnavailable: func(_, c *cache, site *rig.Site) { faulty(c, site, faultstore.LoseRequest()) },
		controlplane.ErrAccessDenied:   func(_, c *cache, site *rig.Site) { faulty(c, site, faultstore.Deny()) },
		cachesync.ErrTooManyDeletions:  func(_, c *cache, _ *rig.Site) { c.remove("docs") },
		cachesync.ErrFinishedInPart:    func(_, c *cache, _ *rig.Site) { c.write(files{"bad\nname": "1"}) },
		cachesync.ErrNeedsRepair:       func(_, _ *cache, site *rig.Site) { site.Remove(t, "infra/_index/docs.json") },
		cachesync.ErrStateMismatch:     func(_, c *cache, _ *rig.Site) { c.write(files{statePath: "{"}) },
		cachesync.ErrInvalidIgnore:     func(_, c *cache, _ *rig.Site) { c.write(files{".bucketplaneignore": "a\x00"}) },
		controlplane.ErrUnsupported:    func(_, _ *cache, site *rig.Site) { site.Plant(t, "_control/datastore-format", `{"format":3}`) },
		controlplane.ErrConflict: func(peer, c *cache, _ *rig.Site) {
			peer.write(files{"f": "1"}).push()
			c.write(files{"f": "2"})
		},
	}
	manual, err := os.ReadFile("../docs/sync.md")
	require.NoError(t, err)
	for want, cause := range causes {
		site := rig.New(t, rig.Memory)
		peer, c := memoryPair(t, site, numbered("docs", 20))
		cause(peer, c, site)
		_, err := c.Sync(t.Context(), cachesync.SyncOptions{})
		for sentinel := range causes {
			require.Equal(t, sentinel == want, errors.Is(err, sentinel), "%v\nmatches: %v", err, sentinel) //nolint:errorlint // the sentinels themselves are compared
		}
	}
	require.Len(t, regexp.MustCompile("(?m)^\\| `(controlplane\\.)?Err").FindAll(manual, -1), len(causes), "the manual has a row for each")
}

func TestTheLoggerIsToldOfEachFile(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	c, _ := memoryPair(t, site, files{"old": "1"})
	var logged bytes.Buffer
	c.config.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	c.over(site.Open(t)).remove("old").write(files{"new": "2"}).push()
	require.Contains(t, logged.String(), "msg=copied by=push path=new\n")
	require.Contains(t, logged.String(), "msg=deleted by=push path=old\n")
}

func TestOnlyADryRunThatWouldMakeTheDirectoryDoesWithoutIt(t *testing.T) {
	t.Parallel()
	site := rig.New(t, rig.Memory)
	newMemoryCache(t, site.Open(t)).write(files{"f": "0"}).push()
	c := newMemoryCache(t, site.Open(t)).remove(".")
	_, err := c.Status(t.Context(), cachesync.StatusOptions{})
	require.ErrorContains(t, err, "directory is missing")
	result, err := c.Sync(t.Context(), cachesync.SyncOptions{DryRun: true})
	require.NoError(t, err)
	require.Equal(t, []string{"f"}, result.Pulled.Copied)
}
