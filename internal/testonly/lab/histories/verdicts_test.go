package histories

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/controlplane"
)

func call(v verb, data string, o outcome) operation {
	return operation{request: request{Verb: v, Data: data}, result: result{Outcome: o, Answered: o == ok && v != get}}
}

func reads(data string, v controlplane.Version) operation {
	o := call(get, "", ok)
	o.Record = record{data, v}
	return o
}

func (o operation) losing(replies int) operation { o.Lost = replies; return o }
func (o operation) denied() operation            { o.Injected = []fault{deny}; return o }
func (o operation) settled() operation           { o.Lost, o.Answered = 1, false; return o }

func (o operation) expecting(data string, v controlplane.Version) operation {
	o.Expect = record{data, v}
	return o
}

// inTurn gives each operation an interval of its own.
func inTurn(history ...operation) []operation {
	for i := range history {
		history[i].start, history[i].end = int64(2*i), int64(2*i+1)
	}
	return history
}

// atOnce leaves all the intervals the same.
func atOnce(history ...operation) []operation { return history }

var (
	putA, putB   = call(put, "a", ok), call(put, "b", ok)
	readA, readB = reads("a", "1"), reads("b", "2")
	readNothing  = call(get, "", absent)
	deletion     = call(remove, "", ok)
)

func TestTheModelAllowsWhatTheDocsAllow(t *testing.T) {
	for name, history := range map[string][]operation{
		"overlapping calls in either order":        atOnce(readB, putA, readA, putB, readNothing),
		"one winner of a race":                     atOnce(call(create, "a", conflict).losing(1), call(create, "a", ok).settled()),
		"an unknown write that never applies":      inTurn(call(put, "a", unknown).losing(1), readNothing),
		"an unknown write that applies late":       inTurn(call(put, "a", unknown).losing(1), readNothing, readA),
		"a retried write that applies twice":       inTurn(putA.losing(1), putB, readA),
		"a retried delete that applies twice":      inTurn(deletion.losing(1), putA, readNothing),
		"a refused create that applies late":       inTurn(putB, call(create, "a", conflict).losing(1), deletion, readA),
		"a swap at the version read":               inTurn(putA, readA, call(swap, "b", ok).expecting("a", "1"), readB),
		"a refused swap of a deleted record":       inTurn(putA, readA, deletion, call(swap, "b", conflict).expecting("a", "1")),
		"a conditional delete of a missing one":    inTurn(putA, readA, deletion, call(removeIf, "", ok).expecting("a", "1")),
		"a failed read, whatever the key may hold": inTurn(putA, call(get, "", failed).denied()),
	} {
		t.Run(name, func(t *testing.T) { assert.NoError(t, model{}.check(history, checkLimit)) })
	}
}

func TestTheModelRejectsBadHistories(t *testing.T) {
	for name, history := range map[string][]operation{
		"a stale read":                                  inTurn(putA, putB, readA),
		"a record read as absent":                       inTurn(putA, readNothing),
		"a write that reports absent":                   inTurn(call(put, "a", absent)),
		"a read from the future":                        inTurn(readA, call(put, "a", unknown).losing(1)),
		"two winners with equal bytes":                  atOnce(call(create, "a", ok), call(create, "a", ok).settled()),
		"a create refused by its own write":             inTurn(call(create, "a", conflict).losing(1), readA),
		"a create refused by nothing":                   inTurn(call(create, "a", conflict)),
		"a success that applies late":                   inTurn(putA.losing(1), readNothing, readA),
		"a second effect without a lost reply":          inTurn(putA, deletion, readA),
		"a second effect of a settled write":            inTurn(call(create, "a", ok).settled(), deletion, readA),
		"more effects than requests":                    inTurn(putA.losing(1), deletion, readA, deletion, reads("a", "3")),
		"a failure that applies":                        inTurn(call(put, "a", failed).denied(), readA),
		"a failure with no cause":                       inTurn(call(get, "", failed)),
		"a plain failure after a lost reply":            inTurn(call(put, "a", failed).denied().losing(1)),
		"a swap refused after a lost reply":             inTurn(putA, readA, putB, call(swap, "c", conflict).expecting("a", "1").losing(1)),
		"an unknown outcome without a lost reply":       inTurn(call(put, "a", unknown)),
		"a late create that overwrites":                 inTurn(putB, call(create, "a", unknown).losing(1), readA),
		"a refused swap that applies":                   inTurn(putA, readA, call(swap, "b", conflict).expecting("a", "1"), readB),
		"a swap at a stale version":                     inTurn(putA, readA, putB, call(swap, "c", ok).expecting("a", "1")),
		"a swap refused at the right version":           inTurn(putA, readA, call(swap, "b", conflict).expecting("a", "1")),
		"a swap that creates":                           inTurn(putA, readA, deletion, call(swap, "b", ok).expecting("a", "1")),
		"a conditional delete at a stale version":       inTurn(putA, readA, putB, call(removeIf, "", ok).expecting("a", "1")),
		"a conditional delete refused by a missing one": inTurn(putA, readA, deletion, call(removeIf, "", conflict).expecting("a", "1")),
		"a version that changes without a write":        inTurn(putA, readA, reads("a", "3")),
		"one version for different bytes":               inTurn(putA, readA, putB, reads("b", "1")),
	} {
		t.Run(name, func(t *testing.T) {
			assert.ErrorIs(t, model{}.check(history, checkLimit), errIllegal)
			assert.ErrorIs(t, model{versionsFollowBytes: true}.check(history, checkLimit), errIllegal)
		})
	}
}

func TestEqualBytesReviveAVersionOnlyWhereVersionsFollowBytes(t *testing.T) {
	history := inTurn(putA, readA, putB, putA, call(swap, "c", ok).expecting("a", "1"))
	assert.NoError(t, model{versionsFollowBytes: true}.check(history, checkLimit))
	assert.ErrorIs(t, model{}.check(history, checkLimit), errIllegal)
}

func TestACheckThatRunsOutOfTimeFails(t *testing.T) {
	history := atOnce(readA) // which none of the 60! orders below explains
	for i := range 60 {
		history = append(history, call(put, strconv.Itoa(i), ok))
	}
	assert.ErrorIs(t, model{}.check(history, 10*time.Millisecond), errUndecided)
}
