//go:build unix

package story

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// size is that of a run on one emulator. The worlds share the faults out, so that
// each fault strikes at least once, and each world goes on until it has seen enough
// changes of holder.
type size struct{ worlds, changes, cleanChanges int }

var (
	short = size{worlds: 2, changes: 10, cleanChanges: 2}
	long  = size{worlds: 5, changes: 150, cleanChanges: 4}
)

func TestOneWriterAtATimeThroughKillsPausesPartitionsAndPushes(t *testing.T) {
	run, seed := short, rig.Seed(t)
	if rig.IsTorture() {
		run = long
	}

	// Not t.Parallel, which allows one test a core: these mostly wait.
	var worlds sync.WaitGroup
	var mu sync.Mutex
	total := figures{}
	for k, kind := range []rig.Kind{rig.S3, rig.GCS} {
		for i := range run.worlds {
			worlds.Go(func() {
				t.Run(fmt.Sprintf("%s-%d", kind, i), func(t *testing.T) {
					w := newWorld(t, rig.New(t, kind))
					w.populate(rand.New(rand.NewPCG(seed, uint64(k*run.worlds+i))))
					defer func() { // a run that got stuck is judged too
						own := w.conclude()
						mu.Lock()
						defer mu.Unlock()
						for name, n := range own {
							total[name] += n
						}
					}()
					w.live(run, i)
				})
			})
		}
	}
	worlds.Wait()
	t.Log("in all:", total)
}

// live is bounded: each fault is followed by changes of holder, or by a failure.
func (w *world) live(run size, nth int) {
	w.awaitCommitAbove(0)
	for i := nth; i < len(faults); i += run.worlds {
		w.suffer(faults[i], run.cleanChanges)
	}
	for w.changes() < run.changes {
		w.suffer(faults[w.random.IntN(len(faults))], run.cleanChanges)
	}
	w.await("a push to migrate records past the lease", func() bool { return len(w.all(migrated)) > 0 })
}

func (w *world) conclude() figures {
	if w.guest.process != nil && !w.guest.HasEnded() {
		w.guest.kill(w.t)
	}
	w.depopulate()
	violations := w.violations()
	assert.Empty(w.t, violations)

	own := figures{
		"grants":                             len(w.all(granted)),
		"changes of holder":                  w.changes(),
		"commits":                            len(w.all(committed)),
		"refused stale commits":              len(w.all(refused)),
		"holders that stopped by themselves": len(w.all(ended)),
		"pushes":                             len(w.all(pushed)),
		"migrations beside the lease":        len(w.all(migrated)),
		"violations":                         len(violations),
	}
	for _, s := range []*seat{&w.guest, &w.regulars[0], &w.regulars[1]} {
		own["fault: lost reply"] += int(s.lostReplies.Load())
		own["ledgers' requests"] += len(s.proxy.Calls())
	}
	for name, n := range w.faults {
		own["fault: "+name] = n
	}
	return own
}

type figures map[string]int

func (f figures) String() string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintf(&lines, "\n%7d %s", f[name], name)
	}
	return lines.String()
}
