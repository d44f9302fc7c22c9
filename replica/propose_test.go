package replica_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/replica"
)

func TestCommandsReachEveryHostAndOutliveTheLeader(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		w := &world{T: t, bucket: site.Open(t), sizes: layout.UsualLogSizes}
		first := w.prepare(replica.Options{Address: "first:1", TTL: time.Minute}).start()
		result, err := first.Propose(w.patient(), []byte("one"))
		require.NoError(t, err)
		require.Equal(t, "one", string(result))
		second := w.follower("second:1")
		first.say("two")
		second.requireSentence("one two")
		require.Equal(t, replica.Status{Ready: true, LeaderAddress: "first:1", Applied: 2}, second.Status())

		_, err = second.Propose(w.patient(), []byte("refused"))
		var refusal *replica.NotLeaderError
		require.ErrorAs(t, err, &refusal)
		require.Equal(t, "first:1", refusal.Address)

		require.ErrorIs(t, first.end(), context.Canceled)
		second.awaitLeading().say("three")
		second.requireSentence("one two three")
	})
}

func slotWrites(h *host) (count int) {
	for _, r := range h.link.Requests() {
		if r.Op == faultstore.Write && strings.Contains(r.Key, slots) {
			count++
		}
	}
	return count
}

func TestACommandIsOneRequestAndConcurrentOnesShareIt(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("a:1")
		synctest.Wait()
		sent := len(h.link.Requests())
		h.say("a b c")
		require.Len(w, h.link.Requests(), sent+3)

		h.link.Inject(faultstore.Rule{Fault: faultstore.Delay(20 * time.Millisecond)})
		sent = slotWrites(h)
		var proposers sync.WaitGroup
		for i := range 256 {
			proposers.Go(func() {
				result, err := h.Propose(w.Context(), fmt.Append(nil, i))
				assert.NoError(w, err)
				assert.True(w, strings.HasSuffix(string(result), fmt.Sprint(" ", i)), "it got another's result")
			})
		}
		proposers.Wait()
		require.LessOrEqual(w, slotWrites(h)-sent, 2)
	})
}

func TestAFailedWriteGetsItsTrueAnswerAndIsAppliedOnce(t *testing.T) {
	for name, fault := range map[string]faultstore.Fault{
		"lost":            faultstore.LoseRequest(),
		"landing at once": faultstore.LandLate(time.Nanosecond),
		"landing soon":    faultstore.LandLate(30 * time.Millisecond),
		"landing late":    faultstore.LandLate(time.Minute),
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w *world) {
				h := w.leader("a:1")
				h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Times: 1, Fault: fault})
				result, err := h.Propose(w.patient(), []byte("once"))
				require.NoError(w, err)
				require.Equal(w, "once", string(result))
				time.Sleep(2 * time.Minute)
				w.follower("b:1").requireSentence("once")
			})
		})
	}
}

func (h *host) loseWritesAfterOneThatLandsLate(by time.Duration) (heal func()) {
	var hasBegun atomic.Bool
	return h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
		if hasBegun.Swap(true) {
			return faultstore.LoseRequest()(ctx, r, send)
		}
		return faultstore.LandLate(by)(ctx, r, send)
	}})
}

func TestAFailedWriteIsNotJudgedWhileTheLogCannotBeOpened(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("a:1")
		heal := h.loseWritesAfterOneThatLandsLate(5 * time.Second)
		time.AfterFunc(20*time.Second, heal) // by when the lease has been given up
		result, err := h.Propose(w.patient(), []byte("late"))
		require.NoError(w, err)
		require.Equal(w, "late", string(result))
		time.Sleep(time.Minute)
		h.requireSentence("late")
	})
}

// loseTouchAfterAWrite lets the next slot land, and then nothing of the log be read.
func (h *host) loseTouchAfterAWrite() (heal func()) {
	h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Times: 1, Fault: faultstore.LoseReply()})
	h.cutOff(faultstore.Stat, slots)
	return h.cutOff(faultstore.Read, slots)
}

func TestALeaderThatWasReplacedLearnsWhatBecameOfItsCommands(t *testing.T) {
	simulated(t, func(w *world) {
		old := w.leader("old:1")
		heal := old.loseTouchAfterAWrite()
		landed := old.beginSaying("landed")
		waiting := old.beginSaying("waiting")
		next := w.usurp(old)
		next.say("next")
		heal()

		require.Equal(w, outcome{text: "landed"}, <-landed)
		refused := <-waiting
		require.ErrorIs(w, refused.err, replica.ErrNotLeader)
		require.NotErrorIs(w, refused.err, controlplane.ErrOutcomeUnknown)
		old.requireSentence("landed next")
	})
}

func TestALeaderThatIsFencedAfterAFailedWriteReadsTheLogBeforeItAnswers(t *testing.T) {
	simulated(t, func(w *world) {
		old := w.leader("old:1")
		letWrite := old.loseWritesAfterOneThatLandsLate(6 * time.Second)
		landed := old.beginSaying("landed")
		time.Sleep(5 * time.Second) // by when the append has failed
		letReadItsSlot := old.cutOff(faultstore.Read, "/002")
		time.Sleep(15 * time.Second)
		next := w.leader("next:1")
		next.say("next")
		next.requireSentence("landed next")
		letWrite()
		time.Sleep(10 * time.Second)
		letReadItsSlot()
		require.Equal(w, outcome{text: "landed"}, <-landed, "it had landed")
	})
}

func TestACommandThatASnapshotHasReplacedHasAnUnknownOutcome(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		old := w.leader("old:1")
		heal := old.loseTouchAfterAWrite()
		landed := old.beginSaying("landed")
		w.usurp(old).sayAndCompact("b c d e f")
		heal()
		require.ErrorIs(w, (<-landed).err, controlplane.ErrOutcomeUnknown)
		old.requireSentence("landed b c d e f")
	})
}

func TestACallerWhoGivesUpIsToldWhatIsKnownAndASentCommandIsStillApplied(t *testing.T) {
	simulated(t, func(w *world) {
		w.sizes.Part = 2
		h := w.leader("a:1")
		h.link.Inject(faultstore.Rule{Key: slots, Fault: faultstore.Delay(2 * time.Second)})
		command, soon := []byte("sent"), w.within(time.Second)
		sent := begin(func() ([]byte, error) { return h.Propose(soon, command) })
		_, err := h.Propose(soon, []byte("queued"))
		require.ErrorIs(w, err, context.DeadlineExceeded)
		require.NotErrorIs(w, err, controlplane.ErrOutcomeUnknown)
		require.ErrorIs(w, (<-sent).err, controlplane.ErrOutcomeUnknown)
		copy(command, "XXXX")
		h.say("last")
		h.requireSentence("sent last")
	})
}

func TestACommandThatKeepsFailingIsGivenUpForCertain(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("a:1")
		// The slots are seals and batches in turn, but for the one that each failed batch was for.
		writes := 0
		h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Fault: func(ctx context.Context, r faultstore.Request, send func(context.Context) error) error {
			if writes++; writes%2 == 1 {
				return faultstore.LoseRequest()(ctx, r, send)
			}
			return send(ctx)
		}})
		_, err := h.Propose(w.patient(), []byte("cursed"))
		require.ErrorContains(w, err, "was not committed")
		require.ErrorContains(w, err, "the connection dropped")
		require.NotErrorIs(w, err, controlplane.ErrOutcomeUnknown)
		h.requireSentence("")
		require.Equal(w, 6, writes, "it is sent three times, with a seal after each")
	})
}

func TestANewLeaderReadsTheLogOnlyAfterItHasOpenedIt(t *testing.T) {
	simulated(t, func(w *world) {
		old := w.leader("old:1")
		old.link.Inject(faultstore.Rule{Key: "/leases/", Fault: faultstore.Delay(2 * time.Second)})
		require.NoError(w, w.lease().ForceRelease(w.Context(), 1))
		next := w.prepare(replica.Options{Address: "next:1"})
		g, open := w.gate()
		next.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Times: 1, Fault: g.holdRequest})
		next.start()
		synctest.Wait()
		old.say("last")
		open()
		result, err := next.Propose(w.patient(), []byte("first"))
		require.NoError(w, err)
		require.Equal(w, "last first", string(result))
	})
}

func TestAKeyIsAppliedOnceAcrossLeadersSnapshotsAndRestarts(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		first := w.leader("a:1")
		require.Equal(w, outcome{text: "tea"}, <-first.beginSayingOnce("order", "tea"))
		first.sayAndCompact("b c d e")
		require.ErrorIs(w, first.end(), context.Canceled)

		second := w.leader("b:1")
		require.Equal(w, 1, second.machine.restores)
		sent := slotWrites(second)
		require.Equal(w, outcome{text: "tea"}, <-second.beginSayingOnce("order", "tea"))
		require.ErrorIs(w, (<-second.beginSayingOnce("order", "coffee")).err, replica.ErrKeyReused)
		require.ErrorContains(w, (<-second.beginSayingOnce("", "tea")).err, "the key is empty")
		require.Equal(w, sent, slotWrites(second))
		second.requireSentence("tea b c d e")
	})
}

func TestDuplicatesOfAKeyInFlightWaitForItsResult(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("a:1")
		h.link.Inject(faultstore.Rule{Key: slots, Fault: faultstore.Delay(time.Second)})
		calls := []<-chan outcome{h.beginSayingOnce("sent", "a"), h.beginSayingOnce("sent", "a"), h.beginSayingOnce("queued", "b"), h.beginSayingOnce("queued", "b")}
		for i, want := range []string{"a", "a", "a b", "a b"} {
			require.Equal(w, outcome{text: want}, <-calls[i])
		}
	})
}

func TestAKeyIsDecidedAgainUnderEachWriter(t *testing.T) {
	simulated(t, func(w *world) {
		old := w.leader("old:1")
		g, open := w.gate()
		old.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Times: 1, Fault: faultstore.LoseRequest()})
		old.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Fault: g.holdRequest})
		first := old.beginSayingOnce("order", "tea")

		// Another host applies the key and leaves, so the first leads again before it knows more.
		next := w.usurp(old)
		require.Equal(w, outcome{text: "tea"}, <-next.beginSayingOnce("order", "tea"))
		require.ErrorIs(w, next.end(), context.Canceled)
		open()
		require.Equal(w, outcome{text: "tea"}, <-first)
		old.requireSentence("tea")
	})
}

func TestALargeCommandIsAppliedWholeWhileOthersWait(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("a:1")
		h.link.Inject(faultstore.Rule{Key: slots, Fault: faultstore.Delay(time.Second)})
		large := strings.Repeat("0123456789", 1<<20)
		calls := []<-chan outcome{h.beginSaying("a"), h.beginSaying("b"), h.beginSayingOnce("key", large), h.beginSaying("c")}
		for _, call := range calls {
			require.NoError(w, (<-call).err)
		}
		got, err := h.look(w.patient(), h.Read)
		require.NoError(w, err)
		require.True(w, string(got) == "a b "+large+" c")

		_, err = h.Propose(w.Context(), make([]byte, 256<<20+1))
		require.ErrorIs(w, err, controlplane.ErrTooLarge)
		h.say("d")
	})
}

func TestANewLeaderEndsAnUnfinishedCommand(t *testing.T) {
	simulated(t, func(w *world) {
		w.sizes.Part = 10
		old := w.leader("old:1")
		watcher := w.prepare(replica.Options{ReadOnly: true}).start()
		old.cutOff(faultstore.Write, slots+"000000000/004")
		unfinished := old.beginSaying(strings.Repeat("x", 25))
		next := w.usurp(old)
		require.EqualValues(w, 3, next.Status().Applied, "two pieces, and an empty entry")
		require.ErrorIs(w, (<-unfinished).err, replica.ErrNotLeader)
		next.say(strings.Repeat("y", 25))
		watcher.requireSentence(strings.Repeat("y", 25))
	})
}

func TestNoSnapshotIsTakenInsideACommand(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		h := w.leader("a:1")
		large := strings.Repeat("x", 25)
		h.sayAndCompact(large)
		late := w.follower("b:1")
		require.Equal(w, 1, late.machine.restores)
		late.requireSentence(large)
	})
}
