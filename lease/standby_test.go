package lease_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

func nothingToDo(context.Context, *lease.Hold) error { return nil }

// startRun returns once another host has begun Monday's run, which ends with result after a while.
func (w world) startRun(lasts time.Duration, result error) {
	started, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		_, err := w.process(nil).RunOnce(context.Background(), "monday", func(context.Context, *lease.Hold) error {
			close(started)
			time.Sleep(lasts)
			return result
		})
		assert.ErrorIs(w, err, result)
	}()
	<-started
	w.Cleanup(func() { <-ended })
}

// awayFor makes a process's bucket fail from now on, for a while.
func awayFor(process *faultstore.Handle, d time.Duration) {
	time.AfterFunc(d, process.Inject(faultstore.Rule{Fault: faultstore.LoseRequest()}))
}

func TestAStandbyRunsTheJobOnlyIfTheHolderFails(t *testing.T) {
	for _, result := range []error{nil, assert.AnError} {
		simulated(t, func(w world) {
			w.startRun(time.Minute, result)
			began := time.Now()
			ran, err := w.process(nil).RunOrStandBy(w.Context(), "monday", time.Hour, nothingToDo)
			require.NoError(w, err)
			require.Equal(w, result != nil, ran)
			require.InDelta(w, 61, time.Since(began).Seconds(), 1.5)
			require.Equal(w, ran, strings.Contains(strings.Join(w.records(), " "), "fence-2"), "a fence is taken only for a run")
			require.NotContains(w, strings.Join(w.Keys(w.T), " "), "wanted-", "the holder was asked to stop")
		})
	}
}

func TestAStandbyThatGivesUpNamesTheHolderAndStartsNothingLate(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Minute} {
		simulated(t, func(w world) {
			w.startRun(time.Minute+time.Second-time.Nanosecond, assert.AnError)
			time.Sleep(time.Second)
			began := time.Now()
			ran, err := w.process(nil).RunOrStandBy(w.Context(), "monday", wait, nothingToDo)
			require.False(w, ran, "it started after its wait")
			var held *lease.HeldError
			require.ErrorAs(w, err, &held)
			require.EqualValues(w, 1, held.Fence)
			require.Equal(w, wait, time.Since(began))
		})
	}
}

func TestAPeriodIsDoneEvenIfItsRunnerNeverReleased(t *testing.T) {
	simulated(t, func(w world) {
		stuck := w.over(w.provider(denying(func(c rig.Call) bool { return c.Is(rig.Write, "released-") })), lease.Options{TTL: time.Hour})
		go func() {
			_, err := stuck.RunOnce(w.Context(), "monday", func(context.Context, *lease.Hold) error { time.Sleep(10 * time.Second); return nil })
			assert.ErrorIs(w, err, controlplane.ErrAccessDenied)
		}()
		time.Sleep(time.Second)
		ran, err := w.process(nil).RunOrStandBy(w.Context(), "monday", time.Minute, nothingToDo)
		require.NoError(w, err, "a period that is done was called held")
		require.False(w, ran)
	})
}

func TestAStandbyWaitsOutAFailingBucketButNoRefusal(t *testing.T) {
	simulated(t, func(w world) {
		w.startRun(time.Minute, assert.AnError)
		l, process := w.distant(lease.Options{}, 0)
		time.AfterFunc(30*time.Second, func() { awayFor(process, 5*time.Minute) })
		ran, err := l.RunOrStandBy(w.Context(), "monday", time.Hour, nothingToDo)
		require.NoError(w, err, "an outage ended the wait")
		require.True(w, ran)

		awayFor(process, 2*time.Minute)
		began := time.Now()
		_, err = l.RunOrStandBy(w.Context(), "tuesday", time.Minute, nothingToDo)
		require.ErrorAs(w, err, new(*driver.Error))
		require.InDelta(w, 65, time.Since(began).Seconds(), 5)

		began = time.Now()
		_, err = w.process(denying(func(rig.Call) bool { return true })).RunOrStandBy(w.Context(), "tuesday", time.Hour, nothingToDo)
		require.ErrorIs(w, err, controlplane.ErrAccessDenied)
		require.Zero(w, time.Since(began))
	})
}

func TestAStandbyWaitsOutAnOutageThatBeginsAsItIsGrantedTheLease(t *testing.T) {
	simulated(t, func(w world) {
		process := faultstore.Open(w.Open(w.T), controlplane.Options{})
		outage := sync.OnceFunc(func() { awayFor(process, 2*time.Minute) })
		l := w.over(process.Provider(), lease.Options{Logger: slog.New(slog.NewTextHandler(onGrant(outage), nil))})
		began := time.Now()
		ran, err := l.RunOrStandBy(w.Context(), "monday", time.Hour, nothingToDo)
		require.NoError(w, err, "an outage ended the wait")
		require.True(w, ran)
		require.GreaterOrEqual(w, time.Since(began), 2*time.Minute)
	})
}

// onGrant is a log's destination that is called when the log tells of a grant.
type onGrant func()

func (call onGrant) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "acquired ") {
		call()
	}
	return len(line), nil
}

func TestASuccessIsRecordedThroughAnOutageOfUpToTheTTLOrAMinute(t *testing.T) {
	for _, test := range []struct {
		ttl, away time.Duration
		recorded  bool
	}{
		{time.Hour, 15 * time.Second, true},
		{30 * time.Second, 26 * time.Second, true}, // by when the hold's time has run out
		{time.Hour, 90 * time.Second, false},
		{30 * time.Second, 50 * time.Second, false},
	} {
		simulated(t, func(w world) {
			l, process := w.distant(lease.Options{TTL: test.ttl}, 0)
			_, err := l.RunOnce(w.Context(), "monday", func(context.Context, *lease.Hold) error {
				awayFor(process, test.away)
				return nil
			})
			require.NotErrorIs(w, err, lease.ErrLost, "the work had ended in time")
			require.Equal(w, test.recorded, err == nil, "whether the success was recorded, with %+v: %v", test, err)
			_, found, err := w.process(nil).LastSuccess(w.Context())
			require.NoError(w, err)
			require.Equal(w, test.recorded, found)
		})
	}
}

func TestTheLastSuccessIsTheLatestRunThatWasRecorded(t *testing.T) {
	simulated(t, func(w world) {
		l := w.named("backup")
		require.True(w, w.once(l, "sunday", assert.AnError))
		_, found, err := l.LastSuccess(w.Context())
		require.NoError(w, err)
		require.False(w, found)

		require.True(w, w.once(l, "monday", nil))
		require.True(w, w.once(l, "tuesday", nil))
		doneAt := time.Now().UTC()
		time.Sleep(time.Hour)
		require.True(w, w.once(l, "wednesday", assert.AnError))
		w.Plant(w.T, "_control/lineage/bucketplane/done/backup/notes.txt", "{")
		last, found, err := l.LastSuccess(w.Context())
		require.NoError(w, err)
		require.True(w, found)
		require.Equal(w, lease.Success{Period: "tuesday", Fence: 3, DoneAt: doneAt, Age: time.Hour}, last)
	})
}

func TestAClockThatIsAheadCannotMakeAnOldSuccessLookRecent(t *testing.T) {
	simulated(t, func(w world) {
		ahead := w.named("backup")
		ahead.ShiftWallClock(func() time.Duration { return 1000 * time.Hour })
		require.True(w, w.once(ahead, "monday", nil))
		time.Sleep(48 * time.Hour)
		last, _, err := w.named("backup").LastSuccess(w.Context())
		require.NoError(w, err)
		require.Equal(w, 48*time.Hour, last.Age, "an old run looks recent")
	})
}

func TestNoDayIsSkippedWhenLondonsClocksGoForward(t *testing.T) {
	london, err := time.LoadLocation("Europe/London")
	require.NoError(t, err)
	for zone, want := range map[*time.Location][]bool{london: {true, true, true}, nil: {true, false, true}} {
		simulated(t, func(w world) {
			var ran []bool
			for day := 28; day <= 30; day++ {
				midnight := time.Date(2027, time.March, day, 0, 0, 0, 0, london)
				ran = append(ran, w.once(w.named("backup"), lease.Period(midnight, 24*time.Hour, zone), nil))
			}
			require.Equal(w, want, ran)
		})
	}
}
