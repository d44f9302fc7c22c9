// Package storm is what the simulations of the protocols share: seeds, a history, and
// processes on a faultstore whose requests meet every fault until the storm is over.
// It runs inside testing/synctest.
package storm

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// RepeatJitter makes the product's random pauses depend on the fake time alone, so that a
// seed repeats. Call it from TestMain.
func RepeatJitter() {
	pace.Jitter = func(below time.Duration) time.Duration {
		return time.Duration(Mix(uint64(time.Now().UnixNano())) % uint64(below))
	}
}

// Plan says how to run a simulation.
type Plan struct {
	// Lasts is how long the faults go on in each seed.
	Lasts time.Duration
	// PageSize is that of the bucket's listings.
	PageSize int
	// Seeds and TortureSeeds are how many are played; 300 and 100,000 by default.
	Seeds, TortureSeeds uint64
	// MustHappen names the events, beyond the faults, without which a run proves too little.
	MustHappen []string
	// Simulate plays one seed, and returns when its goroutines have.
	Simulate func(*Storm)
}

// Run plays the usual seeds, or more with BUCKETPLANE_TORTURE, or the one in BUCKETPLANE_SEED.
// It stops at the first violation, and prints that seed's history.
func Run(t *testing.T, plan Plan) {
	mustHappen := slices.Concat(faultNames(), []string{"crash", "pause"}, plan.MustHappen)
	EachSeed(t, cmp.Or(plan.Seeds, 300), cmp.Or(plan.TortureSeeds, 100_000), mustHappen, func(t *testing.T, seed uint64) map[string]int { return play(t, plan, seed) })
}

// EachSeed is [Run] for a simulation that has a world of its own, and its own numbers of
// seeds. simulate runs in fake time, and returns how often each event happened.
func EachSeed(t *testing.T, usual, torture uint64, mustHappen []string, simulate func(t *testing.T, seed uint64) map[string]int) {
	first, count := uint64(1), usual
	if testing.Short() {
		count /= 5
	}
	if os.Getenv("BUCKETPLANE_TORTURE") != "" {
		count = torture
	}
	if only, err := strconv.ParseUint(os.Getenv("BUCKETPLANE_SEED"), 10, 64); err == nil {
		first, count = only, 1
	}

	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // a seed's heap is tiny, and would be collected all the time
	var mu sync.Mutex
	totals := map[string]int{}
	workers := uint64(runtime.GOMAXPROCS(0))
	t.Run("seeds", func(all *testing.T) {
		for worker := range workers {
			all.Run(fmt.Sprint("worker ", worker), func(t *testing.T) {
				t.Parallel()
				for seed := first + worker; seed < first+count && !all.Failed(); seed += workers {
					synctest.Test(t, func(t *testing.T) {
						counts := simulate(t, seed)
						mu.Lock()
						defer mu.Unlock()
						for name, n := range counts {
							totals[name] += n
						}
					})
				}
			})
		}
	})

	t.Log("seeds:", count)
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		t.Logf("%s: %d", name, totals[name])
	}
	if count >= usual && !t.Failed() {
		for _, name := range mustHappen {
			require.Positive(t, totals[name], "the simulation never had a %s", name)
		}
	}
}

// Storm is one seed's world.
type Storm struct {
	*testing.T
	Seed uint64
	// Bucket is the datastore as it really is, with no faults.
	Bucket *controlplane.Datastore

	start time.Time
	lasts time.Duration

	mu         sync.Mutex
	history    []event
	counts     map[string]int
	violations []string
}

type event struct {
	at                time.Duration
	who, what, detail string
}

func play(t *testing.T, plan Plan, seed uint64) map[string]int {
	s := &Storm{T: t, Seed: seed, Bucket: faultstore.New(faultstore.Config{PageSize: plan.PageSize}),
		start: time.Now(), lasts: plan.Lasts, counts: map[string]int{}}
	plan.Simulate(s)
	time.Sleep(2 * longestDelay) // so that every late write lands, and every pause ends

	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.violations) > 0 {
		var history strings.Builder
		for _, e := range s.history {
			fmt.Fprintf(&history, "%10.4fs  %-6s %s %s\n", e.at.Seconds(), e.who, e.what, e.detail)
		}
		t.Fatalf("seed %d: %s\n%s", seed, strings.Join(s.violations, "; "), &history)
	}
	return maps.Clone(s.counts)
}

// Elapsed returns the fake time since the seed began.
func (s *Storm) Elapsed() time.Duration { return time.Since(s.start) }

// Calm reports whether the faults have stopped.
func (s *Storm) Calm() bool { return s.Elapsed() >= s.lasts }

// Note adds an event to the history, and counts it by what.
func (s *Storm) Note(who, what, detail string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
	s.history = append(s.history, event{s.Elapsed(), who, what, detail})
}

// Violate fails the seed.
func (s *Storm) Violate(who, problem string) {
	s.Note(who, "VIOLATION", problem)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.violations = append(s.violations, problem)
}

// Between draws a duration from low up to high.
func Between(random *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(random.Int64N(int64(high-low)))
}

// Mix scrambles a number (SplitMix64's step).
func Mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
