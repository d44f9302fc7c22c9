//go:build unix

package kvstory

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// size is that of a run. In each round of each world, some handovers are followed by one
// fault. Ministack gets few worlds: with more, it answers too slowly for a lease to be kept.
type size struct {
	s3Worlds, gcsWorlds, rounds, handovers int
	isControl                              bool
}

const (
	followerReads = "reads that a follower answered"
	retries       = "writes sent again under their key"
	lostWrites    = "acknowledged writes lost"
	linearizable  = "worlds that Porcupine finds " + string(porcupine.Ok)
)

func TestAFollowerSendsWritesToTheHolderAndTakesOverAtSIGTERM(t *testing.T) {
	rig.Slow(t)
	const outlastsPatience = patience + time.Minute // Only a release can free the lease in time.
	program, url := buildExample(t), rig.New(t, rig.Directory).URL()
	var h history
	holder := start(t, program, url, outlastsPatience)
	await(t, "the first host to lead", func() bool { return len(holder.fences()) > 0 })
	follower := start(t, program, url, outlastsPatience)

	first := operation{method: http.MethodPut, key: "drink", value: "coffee", idempotencyKey: "first"}
	await(t, "a write through the follower", func() bool { return h.send(follower, first).outcome == done })
	require.Equal(t, done, h.put(follower, "drink", "tea").outcome)
	assert.Equal(t, "tea", h.get(follower, "drink").value)

	holder.end(t, syscall.SIGTERM)
	await(t, "the follower to lead", func() bool { return len(follower.fences()) > 0 })
	require.Equal(t, done, h.try(follower, first).outcome)
	read := h.get(follower, "drink")
	require.Equal(t, done, read.outcome)
	assert.Equal(t, "tea", read.value)
}

// play runs worlds side by side. They mostly wait, and t.Parallel would allow only one a core.
func play(t *testing.T, program string, run size) map[string]int {
	var worlds sync.WaitGroup
	total := &figures{counts: map[string]int{}}
	for kind, count := range map[rig.Kind]int{rig.S3: run.s3Worlds, rig.GCS: run.gcsWorlds} {
		for i := range count {
			worlds.Go(func() {
				t.Run(fmt.Sprintf("%s-%d", kind, i), func(t *testing.T) {
					w := newWorld(t, kind, program, total)
					w.honoursKeys = !run.isControl
					w.live(run, i)
					w.conclude()
				})
			})
		}
	}
	worlds.Wait()
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(total.counts)) {
		fmt.Fprintf(&lines, "\n%7d %s", total.counts[name], name)
	}
	t.Log("in all:", lines.String())
	return total.counts
}

func (w *world) live(run size, nth int) {
	defer w.work()()
	for round := range run.rounds {
		for _, f := range append(slices.Repeat([]fault{handOver}, run.handovers), faults[(nth+round)%len(faults)]) {
			f.strike(w, w.awaitHolder(nil))
			w.figures.add("holders "+f.name, 1)
			w.flurry()
		}
	}
	w.figures.add("changes of holder", len(w.holders())-1)
}

func (w *world) conclude() {
	for _, o := range w.operations {
		w.figures.add(o.method+"s "+string(o.outcome), 1)
	}
	for i := range w.seats {
		w.seats[i].process.Load().end(w.t, syscall.SIGTERM)
	}
	w.fill(&w.seats[0])
	w.figures.add(lostWrites, w.readBack())
	w.figures.add("worlds that Porcupine finds "+string(verdict(w.operations)), 1)
	for _, p := range w.started {
		w.figures.add("compactions", len(p.said("compacted a log")))
		w.figures.add("restores", len(p.said("restored a snapshot")))
		w.figures.add("processes that the log fenced", min(1, len(p.said("has opened it since"))))
		assert.Empty(w.t, p.said("corrupt"))
	}
}

// figures are the counts of all of a run's worlds.
type figures struct {
	mu     sync.Mutex
	counts map[string]int
}

func (f *figures) add(name string, n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts[name] += n
}
