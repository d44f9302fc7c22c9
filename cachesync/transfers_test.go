package cachesync_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

// onFaultyBucket runs a test in fake time, with a bucket in memory and a handle on it.
func onFaultyBucket(t *testing.T, partSize int64, test func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle)) {
	synctest.Test(t, func(t *testing.T) {
		bucket := rig.WithParts(faultstore.New(faultstore.Config{}), partSize)
		test(t, bucket, faultstore.Open(bucket, controlplane.Options{}))
	})
}

const usualParts = 8 << 20

func filesOfSize(folder string, n, size int) files {
	f, data := files{}, rig.Noise(size)
	for i := range n {
		f[fmt.Sprintf("%s/%03d", folder, i)] = data
	}
	return f
}

func requestsOfKind(h *faultstore.Handle, op faultstore.Op) (n int) {
	for _, r := range h.Requests() {
		if r.Op == op {
			n++
		}
	}
	return n
}

func TestASyncOnASlowLineSendsLittleTwiceAndKeepsTheLease(t *testing.T) {
	t.Parallel()
	onFaultyBucket(t, usualParts, func(t *testing.T, bucket *controlplane.Datastore, _ *faultstore.Handle) {
		const count, size = 40, 120_000
		d, line := behindSlowLine(t, bucket, 1_000_000/8)
		writer, err := lease.New(d.Provider(), lease.Options{})
		require.NoError(t, err)
		hold, err := writer.Acquire(t.Context())
		require.NoError(t, err)
		defer func() { assert.NoError(t, hold.Release(t.Context())) }()

		spread := files{} // over many shards
		for path, data := range filesOfSize("d", count, size) {
			spread[path[len("d/"):]+"/f"] = data
		}
		for _, run := range []func(context.Context, cachesync.Options) (cachesync.Result, error){
			newMemoryCache(t, d).write(spread).Push, newMemoryCache(t, d).Pull,
		} {
			line.carried.Store(0)
			result, err := run(hold.Context(), plainly)
			require.NoError(t, context.Cause(hold.Context()), "the lease was lost")
			require.NoError(t, err)
			require.Len(t, result.Copied, count)
			require.Less(t, line.carried.Load(), int64(count*size*11/10))
		}
	})
}

func TestAThrottledSyncBacksOffAsAWholeAndFinishes(t *testing.T) {
	t.Parallel()
	onFaultyBucket(t, usualParts, func(t *testing.T, _ *controlplane.Datastore, h *faultstore.Handle) {
		const count, perSecond = 600, 20
		h.Inject(faultstore.Rule{Fault: faultstore.Delay(20 * time.Millisecond)})
		h.Inject(faultstore.Rule{Fault: allowPerSecond(perSecond)})
		start := time.Now()
		require.Len(t, newMemoryCache(t, h.Datastore).write(numbered("d", count)).push().Copied, count)
		require.Less(t, len(h.Requests()), count*2, "it did not back off")
		require.Less(t, time.Since(start), count/perSecond*time.Second*3/2, "it backed off too far")
	})
}

func TestARequestKeepsTryingWhileOthersAreAnswered(t *testing.T) {
	t.Parallel()
	onFaultyBucket(t, usualParts, func(t *testing.T, _ *controlplane.Datastore, h *faultstore.Handle) {
		h.Inject(faultstore.Rule{Op: faultstore.Write, Key: "unlucky", Times: 40, Fault: faultstore.Throttle()})
		f := files{"unlucky": "1"}
		for i := range 8 {
			f[fmt.Sprint("slow", i)] = "2"
			h.Inject(faultstore.Rule{Key: fmt.Sprint("slow", i), Fault: faultstore.Delay(time.Duration(i+2) * time.Second)})
		}
		h.Inject(faultstore.Rule{Key: "slow7", Op: faultstore.Write, Times: 1, Fault: faultstore.LoseRequest()}) // so it is answered after 18 s
		_, err := newMemoryCache(t, h.Datastore).write(f).Push(t.Context(), plainly)
		require.NoError(t, err, "it ran out of attempts")
	})
}

func TestAnOutageStillEndsASyncSoon(t *testing.T) {
	t.Parallel()
	onFaultyBucket(t, usualParts, func(t *testing.T, _ *controlplane.Datastore, h *faultstore.Handle) {
		h.Inject(faultstore.Rule{Key: "infra/d/", Fault: faultstore.Throttle()})
		start := time.Now()
		_, err := newMemoryCache(t, h.Datastore).write(numbered("d", 100)).Push(t.Context(), plainly)
		require.ErrorContains(t, err, "gave up")
		require.Less(t, time.Since(start), time.Minute)
	})
}

func TestSixteenCachesAllPushThoughThrottlingHidesTheirConflicts(t *testing.T) {
	t.Parallel()
	onFaultyBucket(t, usualParts, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		newMemoryCache(t, bucket).write(files{"d/first": "0"}).push()
		h.Inject(faultstore.Rule{Fault: faultstore.Delay(20 * time.Millisecond)})
		h.Inject(faultstore.Rule{Op: faultstore.Write, Fault: oneWriteASecond()})
		var pushing sync.WaitGroup
		for i := range 16 {
			c := newMemoryCache(t, h.Datastore).write(files{fmt.Sprint("d/", i): "1"})
			pushing.Go(func() {
				_, err := c.Push(t.Context(), plainly)
				assert.NoError(t, err)
			})
		}
		pushing.Wait()
		require.Len(t, newMemoryCache(t, bucket).pull().Copied, 17)
	})
}

func TestConcurrencyGrowsAtOnceAndOnlyToItsCeiling(t *testing.T) {
	t.Parallel()
	for ceiling, want := range map[int]struct{ files, partSize, most int }{0: {330, usualParts, 256}, 4: {10, 4, 4}} {
		onFaultyBucket(t, int64(want.partSize), func(t *testing.T, _ *controlplane.Datastore, h *faultstore.Handle) {
			var underWay crowd
			h.Inject(faultstore.Rule{Key: "infra/d/", Fault: underWay.count})
			h.Inject(faultstore.Rule{Fault: faultstore.Delay(100 * time.Millisecond)})
			c := newMemoryCache(t, h.Datastore).write(filesOfSize("d", want.files, 40))
			service, err := cachesync.New(h.Datastore, cachesync.Config{Dir: c.dir, Namespace: c.namespace, Concurrency: ceiling})
			require.NoError(t, err)
			service.SetDisk(c.disk)
			_, err = service.Push(t.Context(), plainly)
			require.NoError(t, err)
			require.Equal(t, want.most, underWay.most, "with the ceiling %d", ceiling)
		})
	}
}

func TestSmallFilesDoNotWaitBehindLargeOnes(t *testing.T) {
	t.Parallel()
	onFaultyBucket(t, usualParts, func(t *testing.T, _ *controlplane.Datastore, h *faultstore.Handle) {
		start := time.Now()
		h.Inject(faultstore.Rule{Key: "infra/a/", Fault: faultstore.Delay(9 * time.Second)})
		h.Inject(faultstore.Rule{Key: "infra/z/", Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
			assert.Zero(t, time.Since(start), "a small file waited")
			return send(ctx)
		}})
		newMemoryCache(t, h.Datastore).write(filesOfSize("a", 33, 65<<10)).write(numbered("z", 5)).push()
	})
}

func TestAnUploadThatIsCutNearItsEndSendsOnlyThatPartAgain(t *testing.T) {
	t.Parallel()
	const partSize, parts, cuts = 100 << 10, 10, 6 // these parts do not end where the checked blocks do
	onFaultyBucket(t, partSize, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		var sent atomic.Int64
		h.Inject(faultstore.Rule{Op: faultstore.WritePart, Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
			if n := sent.Add(1); n >= parts && n < parts+cuts {
				return faultstore.LoseRequest()(ctx, r, send)
			}
			return send(ctx)
		}})
		f := files{"large": rig.Noise(parts * partSize), "small": "1"}
		newMemoryCache(t, h.Datastore).write(f).push()
		require.EqualValues(t, parts+cuts, sent.Load())
		other := newMemoryCache(t, bucket)
		other.pull()
		require.True(t, assert.ObjectsAreEqual(f, other.files()))
	})
}

func TestAFileThatChangesBetweenItsPartsIsNotStored(t *testing.T) {
	t.Parallel()
	onFaultyBucket(t, 128<<10, func(t *testing.T, bucket *controlplane.Datastore, h *faultstore.Handle) {
		content := rig.Noise(300 << 10)
		c := newMemoryCache(t, h.Datastore).write(files{"large": content})
		h.Inject(faultstore.Rule{Op: faultstore.BeginUpload, Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
			c.memory.Scribble(c.path("large"), content[:len(content)-4]+strings.Repeat("x", 4))
			return send(ctx)
		}})
		_, err := c.Push(t.Context(), plainly)
		require.ErrorContains(t, err, "it changed while")
		_, err = bucket.Objects().Stat(t.Context(), "infra/large")
		require.ErrorIs(t, err, controlplane.ErrNotFound)
		require.Zero(t, rig.UnfinishedParts(bucket))
	})
}
