package histories

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// checkLimit bounds the search in one history, which takes milliseconds as a rule.
const checkLimit = 2 * time.Minute

// size is that of a run on one back end. Each team has a datastore of its own.
type size struct{ teams, histories int }

var (
	short = size{teams: 5, histories: 12}
	long  = size{teams: 8, histories: 160} // 28 operations a history: over 100,000 in all
)

func TestHistoriesUnderFaultsAreLinearizable(t *testing.T) {
	run, seed := short, rig.Seed(t)
	if rig.IsTorture() {
		run = long
	}

	// Not t.Parallel, which allows one test a core: these mostly wait.
	var total tally
	var backEnds sync.WaitGroup
	for i, kind := range []rig.Kind{rig.S3, rig.GCS, rig.Directory} {
		backEnds.Go(func() {
			t.Run(string(kind), func(t *testing.T) { exercise(t, kind, run, seed+uint64(i), &total) })
		})
	}
	backEnds.Wait()
	t.Log("in all:", &total)
}

func exercise(t *testing.T, kind rig.Kind, run size, seed uint64, total *tally) {
	var teams []*team
	for i := range run.teams {
		teams = append(teams, newTeam(t, rig.New(t, kind), rand.New(rand.NewPCG(seed, uint64(i)))))
	}
	var own tally
	var playing sync.WaitGroup
	for _, team := range teams {
		playing.Go(func() {
			for n := 0; n < run.histories && !t.Failed(); n++ {
				history, err := team.play("key-"+strconv.Itoa(n), n)
				if !assert.NoError(t, err) {
					return
				}
				err = model{versionsFollowBytes: kind == rig.S3}.check(history, checkLimit)
				assert.NoError(t, err, transcript(history))
				own.add(history, err)
				total.add(history, err)
			}
		})
	}
	playing.Wait()
	t.Log(&own)
	if !t.Failed() {
		own.assertVariety(t, kind)
	}
}

func newTeam(t *testing.T, site *rig.Site, random *rand.Rand) *team {
	clients := make([]client, rivals)
	for i := range clients {
		if site.Kind == rig.Directory {
			p := &process{dir: site.URL()}
			t.Cleanup(func() { assert.NoError(t, p.stop()) })
			clients[i] = p
		} else {
			proxy := site.Proxy(t)
			clients[i] = newHandle(proxy.Open(t), throughProxy(proxy))
		}
	}
	return &team{kind: site.Kind, clients: clients, random: random}
}

func transcript(history []operation) string {
	var lines strings.Builder
	for _, o := range history {
		fmt.Fprintln(&lines, o)
	}
	return lines.String()
}

type tally struct {
	mu                                                        sync.Mutex
	histories, operations, lost, settled, unknown, violations int
	faults                                                    map[fault]int
	answers                                                   map[string]int
}

func answer(v verb, o outcome) string { return string(v) + " " + string(o) }

func (s *tally) add(history []operation, verdict error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.histories++; s.faults == nil {
		s.faults, s.answers = map[fault]int{}, map[string]int{}
	}
	if verdict != nil {
		s.violations++
	}
	for _, o := range history {
		s.operations++
		s.lost += o.Lost
		s.answers[answer(o.Verb, o.Outcome)]++
		for _, f := range o.Injected {
			s.faults[f]++
		}
		if o.Outcome == unknown {
			s.unknown++
		}
		if o.Outcome == ok && !o.Answered && (o.Verb == create || o.Verb == swap) {
			s.settled++
		}
	}
}

// assertVariety keeps a store that fails every call, or a proxy that fails none,
// from passing.
func (s *tally) assertVariety(t *testing.T, kind rig.Kind) {
	faults := slices.Clone(requestFaults)
	answers := []string{answer(get, ok), answer(get, absent), answer(get, failed), answer(put, ok), answer(remove, ok),
		answer(create, ok), answer(create, conflict), answer(swap, ok), answer(swap, conflict)}
	if kind == rig.Directory {
		faults = append(faults, kill)
	}
	if kind != rig.GCS {
		answers = append(answers, answer(removeIf, ok), answer(removeIf, conflict))
	}
	assert.Subset(t, slices.Collect(maps.Keys(s.faults)), faults)
	assert.Subset(t, slices.Collect(maps.Keys(s.answers)), answers)
	assert.Positive(t, s.unknown, "unknown outcomes")
	assert.Positive(t, s.settled, "writes settled by reading back")
}

func (s *tally) String() string {
	return fmt.Sprintf("%d operations in %d histories, %d lost replies, %d writes settled by reading back, %d unknown outcomes, %d violations\nfaults: %s\nanswers: %s",
		s.operations, s.histories, s.lost, s.settled, s.unknown, s.violations, counts(s.faults), counts(s.answers))
}

func counts[K ~string](of map[K]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(of)) {
		parts = append(parts, fmt.Sprintf("%s %d", name, of[name]))
	}
	return strings.Join(parts, ", ")
}
