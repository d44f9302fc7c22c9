package replica_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
	"github.com/bucketplane/bucketplane/replica"
)

func TestBadOptionsAreRefusedBeforeAnyRequest(t *testing.T) {
	link := faultstore.Open(faultstore.New(faultstore.Config{}), controlplane.Options{})
	for says, o := range map[string]replica.Options{
		"at least 3s":                  {TTL: time.Second},
		`":8080", which names no host`: {Address: ":8080"},
		`"[::]:80", which names no`:    {Address: "[::]:80"},
		"is 10ns":                      {TTL: 10},
		`"8001", and must be`:          {Address: "8001"},
		`"h:99999", and must be`:       {Address: "h:99999"},
		"must be host:port":            {Address: "ftp://a"},
		"no user, password or query":   {Address: "https://me:secret@a"},
	} {
		_, err := replica.New(link.Provider(), "words", &sentence{}, o)
		require.ErrorContains(t, err, says)
		require.NotContains(t, err.Error(), "secret")
	}
	for _, name := range []string{"", "Words", "a/b"} {
		_, err := replica.New(link.Provider(), name, &sentence{}, replica.Options{})
		require.ErrorIs(t, err, controlplane.ErrInvalidKey)
	}
	_, err := replica.New(link.Provider(), "words", nil, replica.Options{})
	require.ErrorContains(t, err, "the machine is nil")
	_, err = replica.New(nil, "words", &sentence{}, replica.Options{})
	require.ErrorContains(t, err, "the provider is nil")
	require.Empty(t, link.Requests())
}

// eachCall returns the error of each call that needs a running node.
func (h *host) eachCall() []error {
	ctx, nothing := h.w.patient(), func() error { return nil }
	_, proposed := h.Propose(ctx, []byte("x"))
	_, proposedOnce := h.ProposeOnce(ctx, "key", []byte("x"))
	return []error{proposed, proposedOnce, h.Read(ctx, nothing), h.ReadStale(ctx, nothing), h.AwaitLeader(ctx)}
}

func TestACallBeforeRunOrAfterItsEndSaysSo(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.prepare(replica.Options{})
		start := time.Now()
		for _, err := range h.eachCall() {
			require.ErrorContains(w, err, "call Run")
		}
		require.Less(w, time.Since(start), time.Minute)
		require.ErrorContains(w, h.AwaitLeader(w.within(time.Second)), "call Run")

		early := h.beginSaying("early")
		h.start()
		require.Equal(w, outcome{text: "early"}, <-early)
		require.ErrorContains(w, h.Run(w.Context()), "run before")
		h.say("later")

		require.ErrorIs(w, h.end(), context.Canceled)
		for _, err := range h.eachCall() {
			require.ErrorIs(w, err, replica.ErrStopped)
			require.NotErrorIs(w, err, controlplane.ErrOutcomeUnknown)
		}
		require.Equal(w, replica.Status{Applied: 2}, h.Status())
	})
}

func TestALeaderThatStopsFinishesItsCommandsAndHandsOverAtOnce(t *testing.T) {
	simulated(t, func(w *world) {
		leader, follower := w.leader("a:1"), w.follower("b:1")
		leader.link.Inject(faultstore.Rule{Key: slots, Fault: faultstore.Delay(100 * time.Millisecond)})
		sent, queued := leader.beginSaying("sent"), leader.beginSaying("queued")
		require.ErrorIs(w, leader.end(), context.Canceled)
		require.Equal(w, outcome{text: "sent"}, <-sent)
		require.Equal(w, outcome{text: "sent queued"}, <-queued)

		start := time.Now()
		follower.awaitLeading().requireSentence("sent queued")
		require.Less(w, time.Since(start), 2*time.Second)
	})
}

func TestALeaderStopsWithinOneTTLThoughTheBucketHangs(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.prepare(replica.Options{TTL: 3 * time.Second}).start().awaitLeading()
		h.link.Inject(faultstore.Rule{Fault: faultstore.Delay(time.Hour)})
		sent := h.beginSaying("sent")
		start := time.Now()
		require.ErrorIs(w, h.end(), context.Canceled)
		require.LessOrEqual(w, time.Since(start), 3*time.Second)
		require.ErrorIs(w, (<-sent).err, controlplane.ErrOutcomeUnknown)
	})
}

// streaming is a machine whose snapshot is a stream of the test's.
type streaming struct {
	sentence
	stream io.Reader
	closed atomic.Bool
}

func (s *streaming) Snapshot() (io.Reader, error) { return s, nil }
func (s *streaming) Read(p []byte) (int, error)   { return s.stream.Read(p) }

func (s *streaming) Close() error {
	s.closed.Store(true)
	if closer, ok := s.stream.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func (w *world) leaderStreaming(stream io.Reader) (*host, *streaming) {
	h, machine := w.prepare(replica.Options{}), &streaming{stream: stream}
	var err error
	h.Node, err = replica.New(storm.WithLogSizes(h.link.Provider(), w.sizes), "words", machine, replica.Options{Logger: slog.New(slog.NewTextHandler(h.said, nil))})
	require.NoError(w, err)
	return h.start().awaitLeading(), machine
}

func TestCommandsGoOnBesideASnapshotWhichAStopAbandons(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		h, machine := w.leaderStreaming(strings.NewReader(strings.Repeat("x", 10_000)))
		h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/parts/", Fault: faultstore.Delay(time.Second)})
		h.say("a")
		time.Sleep(3 * time.Second)
		h.say("b")
		require.True(w, h.Status().Compacting)

		start := time.Now()
		require.ErrorIs(w, h.end(), context.Canceled)
		require.Less(w, time.Since(start), time.Second)
		require.True(w, machine.closed.Load())
		parts, err := w.bucket.Root().List(w.Context(), layout.LogNamed("words").Parts())
		require.NoError(w, err)
		require.Empty(w, parts)
		w.leader("b:1").requireSentence("a b")
	})
}

func TestASnapshotThatCannotBeStoredIsReportedAndTriedAgainLater(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		h := w.leader("a:1")
		heal := h.cutOff(faultstore.Write, "/marks/")
		h.sayAndCompact("a b c d")
		require.Equal(w, 1, strings.Count(h.said.String(), "could not store a snapshot"))
		heal()
		time.Sleep(time.Second)
		h.sayAndCompact("e")
		require.Contains(w, h.said.String(), "compacted a log")
	})
}

func TestAMachineThatFailsOrPanicsEndsItsOwnNodeAndLosesNothing(t *testing.T) {
	full := errors.New("the disk is full")
	for name, trouble := range map[string]func() error{
		"fails":  func() error { return full },
		"panics": func() error { panic(full) },
	} {
		for _, method := range []string{"poison", "Snapshot", "Restore"} {
			t.Run(name+" at "+method, func(t *testing.T) {
				simulated(t, func(w *world) {
					w.shrink()
					if method == "Restore" {
						before := w.leader("before:1")
						before.sayAndCompact("poison")
						require.ErrorIs(w, before.end(), context.Canceled)
					}
					h := w.prepare(replica.Options{})
					h.machine.hook = func(what string) error {
						if what == method {
							return trouble()
						}
						return nil
					}
					proposed := <-h.start().beginSaying("poison")
					require.ErrorContains(w, h.failure(), "the disk is full")
					require.Equal(w, method == "poison", errors.Is(proposed.err, controlplane.ErrOutcomeUnknown))
					for _, err := range h.eachCall() {
						require.ErrorIs(w, err, replica.ErrStopped)
						require.ErrorContains(w, err, "the disk is full")
					}

					status, err := w.lease().Inspect(w.Context())
					require.NoError(w, err)
					require.Equal(w, lease.Released, status.State)
					w.leader("next:1").requireSentence("poison")
				})
			})
		}
	}
}

func TestASnapshotWhoseStreamFailsEndsTheNodeAndIsNotStored(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		h, machine := w.leaderStreaming(io.MultiReader(strings.NewReader("half a state"), iotest.ErrReader(io.ErrUnexpectedEOF)))
		h.say("a")
		require.ErrorIs(w, h.failure(), io.ErrUnexpectedEOF)
		require.True(w, machine.closed.Load())
		w.leader("b:1").requireSentence("a")
	})
}

func TestASnapshotWhoseStreamStallsIsReportedAndKeepsNobodyFromLeading(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		neverWritten, _ := io.Pipe()
		h, machine := w.leaderStreaming(neverWritten)
		h.say("a")
		time.Sleep(time.Minute)
		require.Contains(w, h.said.String(), "has stalled")

		h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Times: 1, Fault: faultstore.LoseRequest()})
		h.beginSaying("b")
		time.Sleep(5 * time.Second)
		require.True(w, machine.closed.Load())
		require.ErrorIs(w, h.failure(), io.ErrClosedPipe, "its next snapshot is the same pipe")
		w.leader("b:1").say("c")
	})
}

func TestAMachineThatHangsIsReportedAndAStopStillFreesTheLease(t *testing.T) {
	simulated(t, func(w *world) {
		leader := w.prepare(replica.Options{})
		hung := make(chan struct{})
		defer close(hung)
		leader.machine.hook = func(string) error { <-hung; return nil }
		leader.start().awaitLeading()
		follower := w.follower("b:1")
		leader.beginSaying("a")
		time.Sleep(time.Minute)
		require.Contains(w, leader.said.String(), "Apply has not returned")
		leader.stop()
		follower.awaitLeading().requireSentence("a")
	})
}

func TestASnapshotThatIsDeniedEndsRun(t *testing.T) {
	simulated(t, func(w *world) {
		w.shrink()
		h := w.leader("a:1")
		h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/marks/", Fault: faultstore.Deny()})
		h.say("a")
		require.ErrorIs(w, h.failure(), controlplane.ErrAccessDenied)
	})
}

func TestAHostWithNoAddressWaitsOutTheLeaseOfItsOwnLastProcess(t *testing.T) {
	simulated(t, func(w *world) {
		crashed := w.leader("")
		crashed.cutOff("", "")
		key := layout.LeaseNamed("words").Key(layout.Fence, 1)
		record, err := w.bucket.Root().Get(w.Context(), key)
		require.NoError(w, err)
		require.NoError(w, w.bucket.Root().Put(w.Context(), key, []byte(strings.Replace(string(record), `"pid":`, `"pid":1`, 1))))
		w.prepare(replica.Options{}).start().say("a")
	})
}

func TestAReadThatPanicsLeavesTheNodeRunning(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("a:1")
		require.Panics(w, func() { _ = h.Read(w.Context(), func() error { panic("a bug") }) })
		h.say("a")
	})
}

func TestAStrayEntryIsSkippedWithAWarning(t *testing.T) {
	simulated(t, func(w *world) {
		leader, follower := w.leader("a:1"), w.follower("b:1")
		leader.say("a")
		w.appendByHand([]byte("stray"), nil, []byte(layout.ReplicaSignature+"\x01cut"))
		leader.say("b")
		for _, h := range []*host{leader, follower} {
			h.requireSentence("a b")
			require.EqualValues(w, 5, h.Status().Applied)
			require.Equal(w, 3, strings.Count(h.said.String(), "skipping an entry"))
		}
	})
}

func TestALogThatCannotBeUnderstoodEndsRunBeforeAnythingIsWritten(t *testing.T) {
	newer := []byte(layout.ReplicaSignature + "\x02 and so on")
	afterOurs := func(w *world) {
		h := w.leader("a:1")
		h.say("a")
		require.ErrorIs(w, h.end(), context.Canceled)
	}
	for name, c := range map[string]struct {
		write func(*world)
		says  string
	}{
		"another program's entries": {func(w *world) { w.appendByHand([]byte("{}")) }, "entry 1 of the log: no node wrote it"},
		"another program's snapshot": {func(w *world) {
			afterOurs(w)
			require.NoError(w, w.appendByHand(nil).Compact(w.Context(), 2, []byte("{}")))
		}, "the snapshot of the log: no node wrote it"},
		"a newer entry": {func(w *world) { afterOurs(w); w.appendByHand(newer) }, "version 2, which a newer bucketplane wrote"},
		"a newer snapshot": {func(w *world) {
			require.NoError(w, w.appendByHand(nil).Compact(w.Context(), 1, newer))
		}, "version 2, which a newer bucketplane wrote"},
		"a damaged slot": {func(w *world) {
			afterOurs(w)
			require.NoError(w, w.bucket.Root().Put(w.Context(), layout.LogNamed("words").Slot(2), nil))
		}, "corrupt: slot 2"},
		"a lost start": {func(w *world) {
			afterOurs(w)
			require.NoError(w, w.bucket.Root().Delete(w.Context(), layout.LogNamed("words").Slot(1)))
		}, "lost its start"},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w *world) {
				c.write(w)
				h := w.prepare(replica.Options{}).start()
				require.ErrorContains(w, h.failure(), c.says)
				for _, r := range h.link.Requests() {
					require.NotEqual(w, faultstore.Write, r.Op, r.Key)
				}
			})
		})
	}
}

func TestDeniedAccessEndsRunAndAnOutageDoesNot(t *testing.T) {
	simulated(t, func(w *world) {
		h := w.leader("a:1")
		heal := h.cutOff("", "")
		time.Sleep(10 * time.Minute)
		require.False(w, h.Status().Leader)
		heal()
		h.say("a")

		h.link.Inject(faultstore.Rule{Op: faultstore.Write, Key: slots, Fault: faultstore.Deny()})
		require.ErrorIs(w, (<-h.beginSaying("b")).err, controlplane.ErrAccessDenied)
		require.ErrorIs(w, h.failure(), controlplane.ErrAccessDenied)
	})
}

func TestALeaderThatCannotUseTheLogLetsAnotherLead(t *testing.T) {
	simulated(t, func(w *world) {
		leader, follower := w.leader("a:1"), w.follower("b:1")
		leader.cutOff(faultstore.Write, slots)
		leader.beginSaying("lost")
		follower.awaitLeading().say("a")
		follower.requireSentence("a")
	})
}

func TestANodeDoesNotLeadALogThatWasDeletedBeneathIt(t *testing.T) {
	simulated(t, func(w *world) {
		leader, follower := w.leader("a:1"), w.follower("b:1")
		leader.say("a b")
		follower.requireSentence("a b")
		require.ErrorIs(w, leader.end(), context.Canceled)
		keys, err := w.bucket.Root().List(w.Context(), layout.Logs)
		require.NoError(w, err)
		for _, key := range keys {
			require.NoError(w, w.bucket.Root().Delete(w.Context(), key))
		}
		require.ErrorIs(w, follower.failure(), commitlog.ErrCorrupt)
	})
}

func TestAHostThatRestartsWaitsOutItsOwnLeaseAndANamesakeIsReported(t *testing.T) {
	simulated(t, func(w *world) {
		crashed := w.leader("a:1")
		crashed.cutOff("", "")
		restarted := w.prepare(replica.Options{Address: "a:1"}).start()
		require.NoError(w, restarted.AwaitLeader(w.patient()))

		namesake := w.prepare(replica.Options{Address: "a:1"}).start()
		require.ErrorIs(w, namesake.AwaitLeader(w.patient()), replica.ErrNotLeader)
		synctest.Wait()
		require.Contains(w, namesake.said.String(), "give each host its own")
		require.NotContains(w, restarted.said.String(), "give each host its own")
	})
}
