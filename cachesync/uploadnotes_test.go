package cachesync_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/disk"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// threeParts is a large file where parts hold 8 bytes.
var threeParts = files{"large": "these are three parts"}

// killAt cuts a cache's power at the nth request that a rule matches, after that has landed.
func killAt(c *cache, h *faultstore.Handle, op faultstore.Op, n int) (killed func() bool) {
	var mu sync.Mutex
	seen := 0
	h.Inject(faultstore.Rule{Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		mu.Lock()
		defer mu.Unlock()
		if seen < n {
			err := send(ctx)
			if op == "" || r.Op == op {
				seen++
			}
			if seen < n {
				return err
			}
			c.memory.Halt()
		}
		return faultstore.Deny()(ctx, r, send)
	}})
	return func() bool {
		defer c.memory.CutPower(forgetEverything)
		return c.memory.Resume()
	}
}

func hasUploadNotes(c *cache) bool {
	for name := range c.everything() {
		if strings.HasPrefix(name, ".bucketplane/uploads/") {
			return true
		}
	}
	return false
}

func TestAnUploadInPartsThatIsKilledAtAnyRequestLeavesNoPartAfterTheNextPush(t *testing.T) {
	t.Parallel()
	leftParts := false
	for n, ended := 1, false; !ended && !t.Failed(); n++ {
		require.Less(t, n, 100)
		onFaultyBucket(t, 8, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
			c := newMemoryCache(t, h.Datastore).write(threeParts)
			c.memory.FlushAll()
			killed := killAt(c, h, "", n)
			_, _ = c.Push(t.Context(), plainly)
			ended = !killed()
			leftParts = leftParts || rig.UnfinishedParts(bucket) > 0

			peer := newMemoryCache(t, bucket)
			peer.pull()
			require.Contains(t, []string{"", threeParts["large"]}, peer.files()["large"])
			c.over(bucket).push()
			require.Zero(t, rig.UnfinishedParts(bucket), "parts were left by a kill at request %d", n)
			require.False(t, hasUploadNotes(c))
			peer.pull()
			require.Equal(t, threeParts, peer.files())
		})
	}
	require.True(t, leftParts, "no kill left a part, so this proves nothing")
}

// withKilledUpload runs a test on a cache whose push was killed after its first part.
func withKilledUpload(t *testing.T, test func(t *testing.T, bucket *controlplane.Datastore, c *cache, h *faultstore.Handle)) {
	onFaultyBucket(t, 8, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		c := newMemoryCache(t, h.Datastore).write(threeParts)
		c.memory.FlushAll()
		killed := killAt(c, h, faultstore.WritePart, 1)
		_, _ = c.Push(t.Context(), plainly)
		require.True(t, killed())
		next := faultstore.Open(bucket, controlplane.Options{})
		test(t, bucket, c.over(next.Datastore), next)
	})
}

func TestACopyOfADirectoryDoesNotAbortTheOriginalsUpload(t *testing.T) {
	t.Parallel()
	withKilledUpload(t, func(t *testing.T, bucket *controlplane.Datastore, c *cache, h *faultstore.Handle) {
		twin := *c
		twin.dir = "/copy"
		require.NoError(t, disk.MakeFolders(c.disk, twin.dir, 0o777))
		twin.over(h.Datastore).write(c.everything()).push()
		require.Equal(t, 1, rig.UnfinishedParts(bucket), "another directory's upload was aborted")
		require.False(t, hasUploadNotes(&twin))
	})
}

func TestAnAbortThatFailsStopsNoPush(t *testing.T) {
	t.Parallel()
	withKilledUpload(t, func(t *testing.T, bucket *controlplane.Datastore, c *cache, h *faultstore.Handle) {
		_, err := c.Push(t.Context(), dryRun)
		require.NoError(t, err)
		require.Zero(t, requestsOfKind(h, faultstore.AbortUpload))

		mend := h.Inject(faultstore.Rule{Op: faultstore.AbortUpload, Fault: faultstore.LoseRequest()})
		requireWarned(t, c.push(), ".bucketplane/uploads", "stay in the bucket")
		mend()
		require.Empty(t, c.push().Warnings)
		require.Zero(t, rig.UnfinishedParts(bucket), "a push with nothing to send aborts too")
	})
	withKilledUpload(t, func(t *testing.T, _ *controlplane.Datastore, c *cache, h *faultstore.Handle) {
		h.Inject(faultstore.Rule{Op: faultstore.AbortUpload, Fault: faultstore.Deny()})
		requireWarned(t, c.push(), ".bucketplane/uploads", "access denied")
		before := len(h.Requests())
		require.Empty(t, c.push().Warnings)
		require.Len(t, h.Requests(), before, "a denial is not asked for again")
	})
}

// watchedDisk says when the first file with a name is opened.
type watchedDisk struct {
	disk.FS
	name   string
	opened func()
}

func (d watchedDisk) Confine(folder string) (disk.FS, error) {
	inner, err := d.FS.Confine(folder)
	return watchedDisk{inner, d.name, d.opened}, err
}

func (d watchedDisk) OpenFile(name string, flag int, perm os.FileMode) (disk.File, error) {
	if name == d.name {
		d.opened()
	}
	return d.FS.OpenFile(name, flag, perm)
}

// The benchmark moves such a file. Here the push is stopped as soon as it starts to read it.
func TestAFileOverFiveGibibytesIsNotRefused(t *testing.T) {
	t.Parallel()
	c := newCache(t, rig.New(t, rig.Memory)).write(files{"huge": ""})
	require.NoError(t, os.Truncate(c.path("huge"), 6<<30)) // sparse
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var opened atomic.Bool
	c.SetDisk(watchedDisk{c.disk, "huge", func() { opened.Store(true); cancel() }})
	_, err := c.Push(ctx, plainly)
	assert.ErrorIs(t, err, context.Canceled)
	assert.True(t, opened.Load())
}

func TestNotesOfUploadsThatCannotBeReadStopNoPush(t *testing.T) {
	t.Parallel()
	c := newMemoryCache(t, rig.New(t, rig.Memory).Open(t)).write(files{".bucketplane/uploads": "a file", "f": "1"})
	requireWarned(t, c.push(), ".bucketplane/uploads", "could not be looked for")
}
