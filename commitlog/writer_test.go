package commitlog_test

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/capability"
	"github.com/bucketplane/bucketplane/commitlog"
	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestWritersFollowOneAnotherAndEntriesKeepTheirFences(t *testing.T) {
	everywhere(t, func(w world) {
		w.requireEntries(0, "")
		first, _ := w.writer(3)
		last, err := first.Append(w.Context(), []byte("a"), nil, []byte("c"))
		require.NoError(w, err)
		require.EqualValues(w, 3, last)
		require.NoError(w, first.Close(w.Context()))
		require.NoError(w, first.Close(w.Context()))
		_, err = first.Append(w.Context(), nil)
		require.ErrorIs(w, err, fs.ErrClosed)
		require.Regexp(w, `: the writer is closed$`, err.Error())

		second, _ := w.writer(7)
		require.EqualValues(w, 3, second.Last())
		w.commit(second, "d")
		var got []commitlog.Entry
		for entry, err := range w.log().Entries(w.Context(), 1) {
			require.NoError(w, err)
			got = append(got, entry)
		}
		require.Equal(w, []commitlog.Entry{{Index: 2, Fence: 3, Data: []byte{}}, {Index: 3, Fence: 3, Data: []byte("c")}, {Index: 4, Fence: 7, Data: []byte("d")}}, got)
		w.requireEntries(99, "")

		status, err := w.log().Inspect(w.Context())
		require.NoError(w, err)
		require.Equal(w, commitlog.Status{Last: 4, Fence: 7}, status)
		_, err = w.log().Open(w.Context(), 6)
		require.ErrorIs(w, err, commitlog.ErrFenced)
		w.commit(second, "e")
	})
}

func TestAWriterThatHasBeenReplacedCommitsNothingAndKnowsIt(t *testing.T) {
	for name, fence := range map[string]int64{"by a higher fence": 2, "by an equal one": 1} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w world) {
				stale, _ := w.writer(1)
				w.commit(stale, "a")
				next, _ := w.writer(fence)
				for range 2 {
					_, err := stale.Append(w.Context(), []byte("stale"))
					require.ErrorIs(w, err, commitlog.ErrFenced)
					require.NotErrorIs(w, err, controlplane.ErrOutcomeUnknown)
				}
				require.ErrorIs(w, stale.Compact(w.Context(), 1, nil), commitlog.ErrFenced)
				require.NoError(w, stale.Close(w.Context()))
				w.commit(next, "b")
				w.requireEntries(0, "a b")
			})
		})
	}
}

func TestAFrozenWritersAppendIsFencedAfterItsSuccessorHasCompacted(t *testing.T) {
	everywhere(t, func(w world) {
		stale, process := w.writer(1)
		w.commit(stale, "a")
		process.Freeze()
		result := make(chan error)
		go func() {
			_, err := stale.Append(w.Context(), []byte("stale"))
			result <- err
		}()
		next, _ := w.writer(2)
		for _, word := range []string{"b", "c", "d"} {
			w.compactAfter(next, word)
		}
		require.Equal(w, []int{1, 3, 5, 6}, w.slots(), "two seals, and the slots from the mark before the last")

		process.Thaw()
		require.ErrorIs(w, <-result, commitlog.ErrFenced)
		w.requireEntries(2, "c d")
	})
}

func TestASealUnderANameThatCompactionFreedDoesNotCount(t *testing.T) {
	everywhere(t, func(w world) {
		current, _ := w.writer(1)
		w.commit(current, "a")
		log, process := w.process()
		process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/slots/", Times: 1, Fault: before(func() {
			w.commit(current, "b")
			w.compactAfter(current, "c")
			w.compactAfter(current, "d")
		})})
		late, err := log.Open(w.Context(), 2)
		require.NoError(w, err)
		require.EqualValues(w, 4, late.Last())
		w.commit(late, "e")
		w.requireEntries(4, "e")
	})
}

func TestAStraySealInPlaceOfABatchThatLandedIsNoCertainFailure(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		w.commit(writer, "a")
		opener, paused := w.process()
		seal, readBack := make(chan struct{}), make(chan struct{})
		paused.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/slots/", Times: 1, Fault: before(func() { <-seal })})
		opened := begin(func() error { _, err := opener.Open(w.Context(), 2); return err })
		process.Inject(faultstore.Rule{Op: faultstore.Write, Times: 1, Fault: faultstore.LoseReply()})
		process.Inject(faultstore.Rule{Op: faultstore.Stat, Fault: before(func() { <-readBack })})
		appended := w.beginAppend(writer, "landed")
		w.succeed()
		close(seal)
		require.NoError(w, <-opened)
		close(readBack)
		require.ErrorIs(w, <-appended, controlplane.ErrOutcomeUnknown)
	})
}

func TestOpenGetsInBetweenAWritersAppends(t *testing.T) {
	everywhere(t, func(w world) {
		busy, _ := w.writer(1)
		log, process := w.process()
		process.Inject(faultstore.Rule{Op: faultstore.Write, Key: "/slots/", Times: 3, Fault: before(func() { w.commit(busy, strings.Repeat("x ", 10)) })})
		next, err := log.Open(w.Context(), 2)
		require.NoError(w, err)
		require.EqualValues(w, 30, next.Last())
	})
}

func TestALostReplyIsSettledThroughTheSDKs(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		var seen sync.Map
		proxy.Script(func(x *rig.Exchange) {
			if _, again := seen.LoadOrStore(x.Call, true); x.Mutates() && !again {
				x.Forward()
				x.Fail(http.StatusInternalServerError, "InternalError", "try again")
			}
		})
		w := world{T: t, Site: site}
		writer, err := w.logOver(proxy.Open(t).Provider()).Open(t.Context(), 1)
		require.NoError(t, err)
		w.compactAfter(writer, "a")
		w.compactAfter(writer, "b")
		require.NoError(t, writer.Close(t.Context()))
		w.requireEntries(0, "a b")
	})
}

func TestAFailedBatchFinishesTheWriterAndOpeningAgainSettlesIt(t *testing.T) {
	for name, c := range map[string]struct {
		fault faultstore.Fault
		holds string
	}{
		"denied":          {faultstore.Deny(), "a b"},
		"lost":            {faultstore.LoseRequest(), "a b"},
		"landing in time": {faultstore.LandLate(time.Second), "a doubtful b"},
		"landing late":    {faultstore.LandLate(time.Hour), "a b"},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(w world) {
				writer, process := w.writer(1)
				w.commit(writer, "a")
				process.Inject(faultstore.Rule{Op: faultstore.Write, Times: 1, Fault: c.fault})
				_, err := writer.Append(w.Context(), []byte("doubtful"))
				require.ErrorIs(w, err, controlplane.ErrOutcomeUnknown)
				require.Equal(w, 1, strings.Count(err.Error(), "outcome unknown"), err)

				sent := len(process.Requests())
				_, err = writer.Append(w.Context(), []byte("refused"))
				require.ErrorContains(w, err, "open the log again")
				require.NotErrorIs(w, err, controlplane.ErrOutcomeUnknown)
				require.NoError(w, writer.Close(w.Context()))
				require.Len(w, process.Requests(), sent, "a finished writer wrote")

				time.Sleep(time.Minute)
				again, _ := w.writer(1)
				w.commit(again, "b")
				time.Sleep(2 * time.Hour)
				w.requireEntries(0, c.holds)
			})
		})
	}
}

func TestAppendsThatArriveMeanwhileShareTheNextRequest(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		process.Inject(faultstore.Rule{Fault: faultstore.Delay(time.Second)})
		sent, indexes := len(process.Requests()), make([]int64, 5000) // more than the queue holds
		var appenders sync.WaitGroup
		for i := range indexes {
			appenders.Go(func() {
				var err error
				indexes[i], err = writer.Append(w.Context(), []byte("first"), fmt.Append(nil, i))
				assert.NoError(w, err)
			})
		}
		appenders.Wait()
		require.LessOrEqual(w, len(process.Requests())-sent, 4)

		got, err := read(w.Context(), w.log(), 0)
		require.NoError(w, err)
		words := strings.Fields(got)
		for i, last := range indexes {
			require.Equal(w, []string{"first", fmt.Sprint(i)}, words[last-2:last])
		}
	})
}

func TestACallerWhoGivesUpCancelsNobodyElseAndIsToldWhatIsKnown(t *testing.T) {
	simulated(t, func(w world) {
		writer, process := w.writer(1)
		process.Inject(faultstore.Rule{Fault: faultstore.Delay(2 * time.Second)})
		results := map[string]chan error{}
		for i, word := range []string{"sent", "queued", "batched", "patient"} {
			patience := map[string]time.Duration{"sent": time.Second, "queued": time.Second, "batched": 3 * time.Second, "patient": time.Hour}[word]
			ctx, cancel := context.WithTimeout(w.Context(), patience+time.Duration(i))
			defer cancel()
			result := make(chan error, 1)
			results[word] = result
			go func() {
				_, err := writer.Append(ctx, []byte(word))
				result <- err
			}()
			synctest.Wait()
		}
		require.NoError(w, writer.Close(w.Context()), "it waits for them")

		require.ErrorIs(w, <-results["sent"], controlplane.ErrOutcomeUnknown)
		require.ErrorIs(w, <-results["batched"], controlplane.ErrOutcomeUnknown)
		queued := <-results["queued"]
		require.ErrorIs(w, queued, context.DeadlineExceeded)
		require.NotErrorIs(w, queued, controlplane.ErrOutcomeUnknown)
		require.NoError(w, <-results["patient"])
		w.requireEntries(0, "sent batched patient")
	})
}

func TestTheLargestAppendFitsARecordAndALargerOneFinishesNothing(t *testing.T) {
	simulated(t, func(w world) {
		const most = 8<<20 - 1024
		writer, _ := w.writer(999_998_999_998)
		_, err := writer.Append(w.Context(), make([]byte, most-3))
		require.ErrorIs(w, err, controlplane.ErrTooLarge)
		var appenders sync.WaitGroup
		for range 3 {
			appenders.Go(func() {
				_, err := writer.Append(w.Context(), make([]byte, most-4))
				assert.NoError(w, err)
			})
		}
		appenders.Wait()
		require.ErrorIs(w, writer.Compact(w.Context(), 3, make([]byte, most+1)), controlplane.ErrTooLarge)
		require.NoError(w, writer.Compact(w.Context(), 3, make([]byte, most)))
	})
}

type undeclared struct{ controlplane.Provider }

func (undeclared) Capabilities() capability.Set { return capability.Set{} }

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	simulated(t, func(w world) {
		log, process := w.process()
		_, err := commitlog.New(undeclared{process.Provider()}, "orders", commitlog.Options{})
		require.ErrorAs(w, err, new(*capability.MissingError))
		for _, name := range []string{"", "Orders", "a/b", ".."} {
			_, err = commitlog.New(process.Provider(), name, commitlog.Options{})
			require.ErrorIs(w, err, controlplane.ErrInvalidKey)
		}
		for _, fence := range []int64{0, -1, 999_999_999_999} {
			_, err = log.Open(w.Context(), fence)
			require.ErrorContains(w, err, "must be from 1 to")
		}
		_, err = read(w.Context(), log, -1)
		require.ErrorContains(w, err, "no index -1")
		require.Empty(w, process.Requests())
	})
}

func TestAnEndpointThatIgnoresCreateOnlyGetsNoLog(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		proxy := site.Proxy(t)
		proxy.Script((*rig.Exchange).IgnoreCondition)
		w := world{T: t, Site: proxy.Site}
		_, err := w.log().Open(t.Context(), 1)
		require.ErrorIs(t, err, controlplane.ErrUnsupported)
		require.Empty(t, w.slots())
	})
}

func TestALogThatAnOldClientMovedIsNotStartedAfresh(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		w := world{T: t, Site: site}
		writer, _ := w.writer(1)
		w.commit(writer, "a")
		w.Upgrade(t, "infra")
		w.MoveEverything(t, "infra")
		_, err := w.log().Open(t.Context(), 2)
		require.ErrorIs(t, err, commitlog.ErrCorrupt)
		require.ErrorContains(t, err, `moved it into the namespace "infra"`)
		require.Empty(t, w.slots())
	})
}

func TestOpenTakesFiveRoundTripsAndAnAppendOne(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		crashed, _ := world{T: t, Site: site}.writer(1)
		proxy := site.Proxy(t)
		w := world{T: t, Site: proxy.Site}
		w.commit(crashed, "a")

		var writer *commitlog.Writer
		// The probe and two listings; two blocks; the last slot; the seal; the marks.
		proxy.RequireRoundTrips(t, []int{3, 2, 1, 1, 1}, func() { writer, _ = w.writer(2) })
		proxy.RequireRoundTrips(t, []int{1}, func() { w.commit(writer, "b") })
	})
}
