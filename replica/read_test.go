package replica_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/replica"
)

func TestAReadIsOneRoundTripOnTheLeaderAndTwoOnAFollowerAndReadersShareThem(t *testing.T) {
	simulated(t, func(w *world) {
		const trip = 20 * time.Millisecond
		leader := w.leader("a:1")
		leader.say("a")
		for h, trips := range map[*host]int{leader: 1, w.follower("b:1"): 2} {
			h.link.Inject(faultstore.Rule{Fault: faultstore.Delay(trip)})
			start := time.Now()
			h.requireSentence("a")
			require.Equal(w, time.Duration(trips)*trip, time.Since(start))

			sent := len(h.link.Requests())
			var readers sync.WaitGroup
			for range 256 {
				readers.Go(func() { assert.NoError(w, h.Read(w.Context(), func() error { return nil })) })
			}
			readers.Wait()
			require.LessOrEqual(w, len(h.link.Requests())-sent, 2*trips+1, "two rounds, and perhaps a follower's poll")

			sent = len(h.link.Requests())
			refusal := errors.New("the read's own")
			require.Same(w, refusal, h.ReadStale(w.Context(), func() error { return refusal }))
			require.Len(w, h.link.Requests(), sent)
		}
	})
}

func TestALeaderThatWasReplacedDoesNotReadItsOldState(t *testing.T) {
	simulated(t, func(w *world) {
		old := w.leader("old:1")
		old.say("a")
		w.usurp(old).say("b")
		require.True(w, old.Status().Leader)
		old.requireSentence("a b")
	})
}

func TestAReadOnTheLeaderWaitsForWhatIsCommittedToBeApplied(t *testing.T) {
	simulated(t, func(w *world) {
		leader := w.prepare(replica.Options{Address: "a:1"})
		leader.machine.hook = func(string) error { time.Sleep(time.Second); return nil }
		leader.start().awaitLeading()
		follower := w.follower("b:1")
		g, open := w.gate()
		leader.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Times: 1, Fault: g.holdRequest})
		leader.beginSaying("a")
		leader.beginSaying("b")
		leader.beginSaying("c")
		open()
		time.Sleep(1100 * time.Millisecond) // the leader is applying b
		follower.requireSentence("a b c")
		leader.requireSentence("a b c")
	})
}

func TestAReadSharesNoRequestThatWasSentBeforeIt(t *testing.T) {
	simulated(t, func(w *world) {
		leader, follower := w.leader("a:1"), w.follower("b:1")
		synctest.Wait()
		g, open := w.gate()
		follower.link.Inject(faultstore.Rule{Op: faultstore.List, Key: "/marks/", Times: 1, Fault: g.holdReply})
		early := follower.beginReading(follower.Read)
		leader.say("a")
		late := follower.beginReading(follower.Read)
		open()
		require.NoError(w, (<-early).err)
		require.Equal(w, outcome{text: "a"}, <-late)
	})
}

func TestAReadWaitsOutAnOutageAndSaysWhyItGaveUp(t *testing.T) {
	simulated(t, func(w *world) {
		leader, follower := w.leader("a:1"), w.follower("b:1")
		heal := follower.cutOff("", "/logs/")
		leader.say("a")
		_, err := follower.look(w.within(time.Minute), follower.Read)
		require.ErrorIs(w, err, context.DeadlineExceeded)
		require.ErrorContains(w, err, "the connection dropped")
		require.Equal(w, outcome{}, <-follower.beginReading(follower.ReadStale))
		require.Contains(w, follower.said.String(), "could not follow the log")
		require.Less(w, len(follower.link.Requests()), 500, "it does not back off")

		time.AfterFunc(time.Minute, heal)
		follower.requireSentence("a")
	})
}

func TestAHostThatIsStartingAnswersNoReadFromItsEmptyMachine(t *testing.T) {
	simulated(t, func(w *world) {
		w.leader("a:1").say("a")
		starting := w.prepare(replica.Options{})
		starting.link.Inject(faultstore.Rule{Fault: faultstore.Delay(time.Second)})
		starting.start()
		require.Equal(w, outcome{text: "a"}, <-starting.beginReading(starting.ReadStale))
	})
}

func TestAFollowerThatWasLeftBehindRestoresAndReadsWaitWhileItsDownloadFails(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		leader, follower := w.leader("a:1"), w.follower("b:1")
		synctest.Wait()
		heal := follower.cutOff(faultstore.Read, "/000002")
		leader.sayAndCompact("alpha bravo charlie delta echo")
		time.Sleep(10 * time.Second)

		_, err := follower.look(w.within(10*time.Second), follower.ReadStale)
		require.ErrorIs(w, err, context.DeadlineExceeded, "it read a machine that is half restored")
		heal()
		require.Equal(w, outcome{text: "alpha bravo charlie delta echo"}, <-follower.beginReading(follower.Read))
		require.Greater(w, follower.machine.restores, 1)
	})
}

func TestANodeWhoseSnapshotVanishesDuringARestoreEnds(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		leader, follower := w.leader("a:1"), w.follower("b:1")
		synctest.Wait()
		follower.cutOff(faultstore.Read, "/000002")
		leader.sayAndCompact("alpha bravo charlie delta echo")
		time.Sleep(10 * time.Second)
		marks, err := w.bucket.Root().List(w.Context(), layout.LogNamed("words").Marks())
		require.NoError(w, err)
		for _, key := range marks {
			require.NoError(w, w.bucket.Root().Delete(w.Context(), key))
		}
		require.ErrorIs(w, follower.failure(), commitlog.ErrCorrupt)
	})
}

func TestASnapshotThatIsNotAheadIsNotRestored(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		leader, follower := w.leader("a:1"), w.follower("b:1")
		synctest.Wait()
		g, open := w.gate()
		follower.link.Inject(faultstore.Rule{Op: faultstore.Read, Key: "/marks/", Times: 1, Fault: g.holdReply})
		leader.sayAndCompact("a b c d e")
		time.Sleep(5 * time.Second) // by when it is opening that snapshot
		follower.requireSentence("a b c d e")
		leader.say("f")
		follower.requireSentence("a b c d e f")

		follower.cutOff("", slots)
		open()
		synctest.Wait()
		require.Equal(w, outcome{text: "a b c d e f"}, <-follower.beginReading(follower.ReadStale))
		require.Equal(w, 1, follower.machine.restores)
	})
}

func TestAReadOnlyNodeWritesNothingAndKnowsTheLeader(t *testing.T) {
	simulated(t, func(w *world) {
		reader := w.prepare(replica.Options{ReadOnly: true}).start()
		reader.requireSentence("")
		require.ErrorIs(w, (<-reader.beginSaying("a")).err, replica.ErrNotLeader)
		time.Sleep(time.Minute)

		leader := w.leader("a:1")
		leader.say("a")
		require.ErrorContains(w, reader.AwaitLeader(w.patient()), "a:1")
		reader.requireSentence("a")
		require.ErrorIs(w, leader.end(), context.Canceled)
		time.Sleep(time.Minute)
		require.Equal(w, replica.Status{Ready: true, Applied: 1}, reader.Status())
		require.False(w, slices.ContainsFunc(reader.link.Requests(), func(r faultstore.Request) bool {
			return r.Op == faultstore.Write || r.Op == faultstore.Delete
		}))
	})
}

func TestTheLogStaysShortWithNoSetting(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("a:1")
		snapshots := 0
		h.machine.hook = func(what string) error {
			if what == "Snapshot" {
				snapshots++
			}
			return nil
		}
		h.say(strings.Repeat("x ", 5000))
		synctest.Wait()
		require.Equal(w, 3, snapshots)
		keys, err := w.bucket.Root().List(w.Context(), "")
		require.NoError(w, err)
		require.Less(w, len(keys), 3100)
	})
}
