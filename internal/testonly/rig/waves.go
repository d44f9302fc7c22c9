package rig

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// RequireRoundTrips runs work and pins its requests: sizes[i] of them side by side
// in round trip i, and no more. It counts and does not time: no request of a wave
// is answered until all of that wave have arrived, so a client that sends them one
// after another never finishes the wave.
func (p *Proxy) RequireRoundTrips(t testing.TB, sizes []int, work func()) {
	t.Helper()
	type wave struct {
		missing int
		full    chan struct{}
	}
	var (
		mu      sync.Mutex
		places  []*wave // one for each expected request
		starved bool
	)
	for _, size := range sizes {
		w := &wave{size, make(chan struct{})}
		for range size {
			places = append(places, w)
		}
	}
	expected := len(places)

	p.Calls()
	p.Script(func(*Exchange) {
		mu.Lock()
		if len(places) == 0 {
			mu.Unlock()
			return
		}
		w := places[0]
		places = places[1:]
		if w.missing--; w.missing == 0 {
			close(w.full)
		}
		mu.Unlock()
		select {
		case <-w.full:
		case <-time.After(5 * time.Second):
			mu.Lock()
			starved = true
			mu.Unlock()
		}
	})
	work()
	p.Script(nil)

	calls := p.Calls()
	mu.Lock()
	defer mu.Unlock()
	require.False(t, starved, "the requests did not go out in waves of %v: %v", sizes, calls)
	require.Len(t, calls, expected)
}
