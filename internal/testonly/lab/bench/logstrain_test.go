//go:build bench

package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
)

// benchStalls appends 50 times a second for an hour of fake time. A request takes 40 to 60 ms,
// and 0.16% of the writes stall for 12 s.
func benchStalls(t *testing.T, table *table) {
	synctest.Test(t, func(t *testing.T) {
		handle := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{})
		handle.Inject(faultstore.Rule{Fault: faultstore.Delay(40 * time.Millisecond)})
		handle.Inject(faultstore.Rule{Rate: 0.5, Seed: 2, Fault: faultstore.Delay(20 * time.Millisecond)})
		writer := openWriter(t, handle.Datastore)
		handle.Inject(faultstore.Rule{Op: faultstore.Write, Rate: 0.0016, Seed: 1, Fault: faultstore.Delay(12 * time.Second)})
		before := len(handle.Requests())

		took := make([]time.Duration, 50*3600)
		var appenders sync.WaitGroup
		for i := range took {
			time.Sleep(time.Second / 50)
			appenders.Go(func() {
				start := time.Now()
				_, err := writer.Append(t.Context(), nil)
				assert.NoError(t, err)
				took[i] = time.Since(start)
			})
		}
		appenders.Wait()

		requests, slots := handle.Requests()[before:], map[string]bool{}
		for _, r := range requests {
			slots[r.Key] = true
		}
		slices.Sort(took)
		p99, extra := took[len(took)*99/100], 100*(float64(len(requests))/float64(len(slots))-1)
		table.add("50 appends a second at 50 ms, while 0.16% of writes stall for 12 s", "memory",
			fmt.Sprintf("p99 %s, for %.2f%% more requests", duration(p99), extra), "< 0.5 s, ≤ 5%", verdict(p99 < time.Second/2 && extra <= 5))
	})
}

// heapGrowth returns the most that the heap grew while work ran, garbage included.
func heapGrowth(work func()) int64 {
	var before runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools too
	runtime.ReadMemStats(&before)
	done, peak := make(chan struct{}), make(chan uint64)
	go func() {
		var most uint64
		for {
			var now runtime.MemStats
			runtime.ReadMemStats(&now)
			most = max(most, now.HeapInuse)
			select {
			case <-done:
				peak <- most
				return
			case <-time.After(2 * time.Millisecond):
			}
		}
	}()
	work()
	close(done)
	return int64(<-peak) - int64(before.HeapInuse)
}

// randomBytes returns a stream that does not compress.
func randomBytes(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

// benchLargeSnapshot talks to MinIO directly, so that the heap holds no server and no proxy.
func benchLargeSnapshot(t *testing.T, table *table) {
	const size = 1 << 30
	d := newMinIO(t).Open(t)
	writer := openWriter(t, d)
	last, err := writer.Append(t.Context(), nil)
	require.NoError(t, err)
	measure := func(work string, do func()) {
		start := time.Now()
		grown := heapGrowth(do)
		table.add(work, "MinIO, with no delay", fmt.Sprintf("%s; the heap grows by %s", duration(time.Since(start)), mebibytes(grown)), "< 100 MiB", verdict(grown < 100<<20))
	}
	measure("Store a snapshot of 1 GiB", func() { require.NoError(t, writer.CompactFrom(t.Context(), last, randomBytes(size))) })
	measure("Load it", func() {
		_, state, err := newLog(t, d).OpenSnapshot(t.Context())
		require.NoError(t, err)
		defer state.Close()
		loaded, err := io.Copy(io.Discard, state)
		require.NoError(t, err)
		require.EqualValues(t, size, loaded)
	})
}
