//go:build bench

package bench

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cachesync"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
)

// benchWatch times one edit in a large tree, from the write to the commit. The emulators are too
// slow for so many objects, so the bucket is in memory, with the wire's delay.
func benchWatch(t *testing.T) {
	const rounds, burst = 5, 1000
	files, bucket := tree{files: 100_000, perFolder: 100}, faultstore.New(faultstore.Config{})
	dir := files.create(t)
	handle := faultstore.Open(bucket, controlplane.Options{})
	service, err := cachesync.New(handle.Datastore, cachesync.Config{Dir: dir, Namespace: namespace})
	require.NoError(t, err)
	_, err = service.Push(t.Context(), cachesync.Options{})
	require.NoError(t, err)

	committed := make(chan time.Time, burst)
	handle.Inject(faultstore.Rule{Op: faultstore.Write, Key: "_meta.json", Fault: func(ctx context.Context, _ faultstore.Request, send func(context.Context) error) error {
		defer func() { committed <- time.Now() }()
		return send(ctx)
	}})
	handle.Inject(faultstore.Rule{Fault: faultstore.Delay(delay)})
	edits := 0
	timeEdits := func(then func()) time.Duration {
		var took []time.Duration
		for range rounds {
			edits++
			flushDisks()
			start := time.Now()
			files.edit(t, dir, edits*379, 1)
			then()
			took = append(took, (<-committed).Sub(start))
		}
		return median(took)
	}
	pushed := timeEdits(func() {
		_, err := service.Push(t.Context(), cachesync.Options{})
		require.NoError(t, err)
	})

	ctx, stop := context.WithCancel(t.Context())
	copied, ended := make(chan int), make(chan error)
	go func() {
		ended <- service.Watch(ctx, cachesync.WatchOptions{Poll: time.Hour, OnSync: func(r cachesync.SyncResult, err error) {
			assert.NoError(t, err)
			copied <- len(r.Pushed.Copied)
		}})
	}()
	<-copied
	watched := timeEdits(func() { require.Equal(t, 1, <-copied) })
	for i := range burst {
		files.edit(t, dir, i, 2)
	}
	for sent := 0; sent < burst; {
		sent += <-copied
	}
	stop()
	require.ErrorIs(t, <-ended, context.Canceled)

	table := newTable("Edits in a tree of 100,000 files, in memory at 20 ms", "Measure", "Watch", "Push", "Times as fast", "Target", "Met")
	table.add("From one edit to its commit", duration(watched), duration(pushed), times(ratio(pushed, watched)), "≥ 10×, ≤ 2 s", verdict(ratio(pushed, watched) >= 10 && watched <= 2*time.Second))
	table.add("Commits for a burst of 1,000", count(len(committed)), none, none, "≤ 5", verdict(len(committed) <= 5))
	table.print()
}
