//go:build bench

package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func newLog(t *testing.T, d *controlplane.Datastore) *commitlog.Log {
	log, err := commitlog.New(d.Provider(), "bench", commitlog.Options{})
	require.NoError(t, err)
	return log
}

func openWriter(t *testing.T, d *controlplane.Datastore) *commitlog.Writer {
	w, err := newLog(t, d).Open(t.Context(), 1)
	require.NoError(t, err)
	return w
}

// fill appends entries of some size, each in a slot of its own.
func fill(t *testing.T, d *controlplane.Datastore, slots, size int) {
	w, entry := openWriter(t, d), make([]byte, size)
	for range slots {
		_, err := w.Append(t.Context(), entry)
		require.NoError(t, err)
	}
}

func benchLog(t *testing.T) {
	table := newTable("The commit log", "Work", "On", "Measured", "Target", "Met")
	for _, c := range clouds {
		t.Run("appends on "+c.name, func(t *testing.T) { benchAppends(t, table, c) })
		t.Run("replay on "+c.name, func(t *testing.T) { benchReplay(t, table, c) })
	}
	t.Run("replay in memory", func(t *testing.T) { benchReplayInMemory(t, table) })
	t.Run("long log", func(t *testing.T) { benchLongLog(t, table) })
	t.Run("memory", func(t *testing.T) { benchReplayMemory(t, table) })
	t.Run("stalls", func(t *testing.T) { benchStalls(t, table) })
	t.Run("large snapshot", func(t *testing.T) { benchLargeSnapshot(t, table) })
	table.print()
}

func benchAppends(t *testing.T, table *table, c cloud) {
	const rounds, appenders, each = 41, 256, 20
	w, entry := newWire(t, c.kind), make([]byte, 100)
	writer := openWriter(t, w.Open(t))
	sdk, err := openers[c.kind][tunedSDK](t.Context(), w.Site)
	require.NoError(t, err)
	appendOne := func() error {
		_, err := writer.Append(t.Context(), entry)
		return err
	}
	created := 0
	createBare := func() error {
		created++
		return sdk.create(t.Context(), fmt.Sprint("bare-", created), entry)
	}
	samples := w.inTurns(t, rounds, appendOne, createBare)
	one, bare := samples[0], samples[1]
	table.add("One appender", c.name, fmt.Sprintf("%s, %s a bare create-only PUT", one.timed(), times(ratio(one.elapsed, bare.elapsed))),
		"1 request, ≤ 1.05×", verdict(one.requests == 1 && ratio(one.elapsed, bare.elapsed) <= 1.05))

	confirmed := w.measure(t, func() error { return writer.Confirm(t.Context()) })
	table.add("Confirm", c.name, confirmed.timed(), "1 request", verdict(confirmed.requests == 1))

	rate := together(t, appenders, each, appendOne)
	faster := rate * bare.elapsed.Seconds()
	table.add("256 appenders of 100 bytes", c.name, fmt.Sprintf("%s a second, %.0f× the bare PUT's rate", count(int(rate)), faster), "≥ 100×", verdict(faster >= 100))

	require.NoError(t, writer.Close(t.Context()))
	for _, after := range []string{"a close", "a crash"} {
		log := newLog(t, w.Open(t))
		s := w.measure(t, func() error {
			_, err := log.Open(t.Context(), 2)
			return err
		})
		table.add("Open after "+after, c.name, fmt.Sprintf("%d round trips, %s", s.roundTrips, s.timed()), "≤ 5", verdict(s.roundTrips <= 5))
	}
}

func replay(t *testing.T, d *controlplane.Datastore, want int, each func()) {
	for _, err := range newLog(t, d).Entries(t.Context(), 0) {
		require.NoError(t, err)
		each()
		want--
	}
	require.Zero(t, want)
}

func benchReplay(t *testing.T, table *table, c cloud) {
	const singly = 50
	slots := 10_000
	if c.kind == rig.GCS { // fake-gcs-server searches all of its objects at each request
		slots = 2000
	}
	w := newWire(t, c.kind)
	// The emulators are slow to take slots one by one, so the log is made in memory and copied.
	memory := rig.New(t, rig.Memory)
	fill(t, memory.Open(t), slots, 100)
	var copying errgroup.Group
	copying.SetLimit(8)
	for key, data := range memory.Contents(t) {
		copying.Go(func() error { w.direct.Plant(t, key, data); return nil })
	}
	require.NoError(t, copying.Wait())
	d := w.Open(t)
	serial := w.measure(t, func() (err error) {
		for n := 1; n <= singly && err == nil; n++ {
			_, err = d.Root().Get(t.Context(), fmt.Sprintf("lineage/bucketplane/logs/bench/slots/000000000/%03d", n))
		}
		return err
	})
	whole := w.measure(t, func() error { replay(t, d, slots, func() {}); return nil })
	faster := ratio(serial.elapsed*time.Duration(slots)/singly, whole.elapsed)
	table.add("Replay "+count(slots)+" slots", c.name, fmt.Sprintf("%s, %.0f× as fast as one read at a time", duration(whole.elapsed), faster), "≥ 20×", verdict(faster >= 20))
}

// distant returns a handle on a bucket in memory, with the wire's delay.
func distant(bucket *controlplane.Datastore) *controlplane.Datastore {
	handle := faultstore.Open(bucket, controlplane.Options{})
	handle.Inject(faultstore.Rule{Fault: faultstore.Delay(delay)})
	return handle.Datastore
}

// benchReplayInMemory shows the rate that no emulator holds back.
func benchReplayInMemory(t *testing.T, table *table) {
	const slots = 10_000
	bucket := faultstore.New(faultstore.Config{})
	fill(t, bucket, slots, 100)
	start := time.Now()
	replay(t, distant(bucket), slots, func() {})
	took := time.Since(start)
	faster := ratio(slots*delay, took)
	table.add("Replay 10,000 slots", "memory", fmt.Sprintf("%s, %.0f× as fast as one read at a time", duration(took), faster), "≥ 20×", verdict(faster >= 20))
}

// benchLongLog runs in fake time, where the time is a count of round trips.
func benchLongLog(t *testing.T, table *table) {
	synctest.Test(t, func(t *testing.T) {
		bucket := faultstore.New(faultstore.Config{})
		fill(t, bucket, 100_500, 0)
		start := time.Now()
		w := openWriter(t, distant(bucket))
		trips := int(time.Since(start) / delay)
		table.add("Open with 100,000 slots uncompacted", "memory", fmt.Sprintf("%d round trips", trips), "≤ 7", verdict(trips <= 7))

		var appended atomic.Pointer[time.Time]
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		later := func(pause time.Duration) {
			time.AfterFunc(pause, func() {
				now := time.Now()
				appended.Store(&now)
				_, _ = w.Append(ctx, nil) // the follower would wait for ever without it
			})
		}
		var worst time.Duration
		seen := 0
		later(time.Minute)
		for _, err := range newLog(t, distant(bucket)).Follow(ctx, w.Last()) {
			require.NoError(t, err)
			worst = max(worst, time.Since(*appended.Load()))
			if seen++; seen == 50 {
				break
			}
			later(time.Minute + time.Duration(seen)*31*time.Millisecond)
		}
		table.add("An idle follower sees an entry, at worst", "memory", duration(worst), "≤ 2 s", verdict(worst <= 2*time.Second))
	})
}

// benchReplayMemory reads from a directory, so that the heap holds no server.
func benchReplayMemory(t *testing.T, table *table) {
	const slots = 500
	d := rig.New(t, rig.Directory).Open(t)
	fill(t, d, slots, 1<<20)
	grown := heapGrowth(func() {
		replay(t, d, slots, func() { time.Sleep(2 * time.Millisecond) }) // a slow caller, so that all the reads ahead are waiting
	})
	table.add("Replay 500 slots of 1 MiB: the heap's growth", "a directory", mebibytes(grown), "< 100 MiB", verdict(grown < 100<<20))
}
