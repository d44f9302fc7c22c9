package histories

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// A history is short and has a key of its own. Every lost request stays open to
// the history's end, and the search grows exponentially with their number.
const (
	rivals    = 4
	callsEach = 8
)

// team is rivals that make one history after another.
type team struct {
	kind    rig.Kind
	clients []client
	random  *rand.Rand
}

func pick[T any](random *rand.Rand, from ...T) T { // any: it picks verbs, faults and bytes
	return from[random.IntN(len(from))]
}

// plan returns each rival's calls for the nth history.
func (t *team) plan(n int) (plans [rivals][]request) {
	for i := range plans {
		if n%4 == 0 {
			plans[i] = t.createRace()
		} else {
			plans[i] = t.mixture(i)
		}
	}
	if t.kind == rig.Directory && n%16 == 1 {
		doomed := &plans[t.random.IntN(rivals)][callsEach/2]
		*doomed = request{Verb: pick(t.random, put, create), Data: "last words", Faults: []fault{kill}}
	}
	return plans
}

// createRace has all rivals create the same bytes, most of them losing a reply,
// and read them back. No delete could excuse a second winner or a missing record.
func (t *team) createRace() []request {
	return []request{
		{Verb: create, Data: "same", Faults: []fault{pick(t.random, none, dropBefore, dropAfter, errorAfter, late)}},
		{Verb: get, Faults: []fault{pick(t.random, none, deny)}},
		{Verb: get},
	}
}

func (t *team) mixture(rival int) (plan []request) {
	verbs := []verb{get, get, get, get, put, put, create, create, swap, swap, swap, remove}
	if t.kind != rig.GCS { // fake-gcs-server ignores the condition on a delete
		verbs = append(verbs, removeIf, removeIf)
	}
	for i := range callsEach {
		q := request{Verb: pick(t.random, verbs...)}
		if q.Verb == put || q.Verb == create || q.Verb == swap {
			own := fmt.Sprintf("%d.%d", rival, i)
			q.Data = pick(t.random, own, own, own, own, "same", "same", "")
		}
		// Faults come in bursts, so that they also hit retries and read-backs.
		for chance := 0.15; len(q.Faults) < 2*options.Attempts && t.random.Float64() < chance; chance = 0.4 {
			q.Faults = append(q.Faults, pick(t.random, requestFaults...))
		}
		if q.Verb == removeIf && len(q.Faults) > 0 {
			q.Faults = slices.Insert(q.Faults, 0, none) // let the first comparison pass
		}
		plan = append(plan, q)
	}
	return plan
}

// play makes the nth history on a fresh key, and ends it with a read.
func (t *team) play(key string, n int) ([]operation, error) {
	var clock atomic.Int64
	perform := func(rival int, q request) (o operation, err error) {
		q.Key = key
		o = operation{request: q, client: rival, start: clock.Add(1)}
		o.result, err = t.clients[rival].perform(q)
		o.end = clock.Add(1)
		return o, err
	}

	var done [rivals][]operation
	var group errgroup.Group
	for rival, plan := range t.plan(n) {
		group.Go(func() error {
			var seen record
			for _, q := range plan {
				if q.Verb == swap || q.Verb == removeIf {
					if q.Expect = seen; seen.Version == "" {
						q = request{Verb: get, Faults: q.Faults}
					}
				}
				o, err := perform(rival, q)
				if err != nil {
					return err
				}
				if o.Record.Version != "" {
					seen = o.Record
				}
				done[rival] = append(done[rival], o)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	last, err := perform(0, request{Verb: get})
	history := append(slices.Concat(done[:]...), last)
	slices.SortFunc(history, func(a, b operation) int { return int(a.start - b.start) })
	return history, err
}
