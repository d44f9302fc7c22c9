package lease_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/pace"
	"github.com/bucketplane/bucketplane/internal/period"
	"github.com/bucketplane/bucketplane/lease"
)

// hostClocks are how far the five hosts' clocks are ahead.
var hostClocks = []time.Duration{-4 * time.Second, -time.Second, 0, 0, 3 * time.Second}

// fate is what becomes of a run, if its host gets to make one.
type fate string

const (
	succeeds       fate = "succeeds"
	fails          fate = "fails"
	timesOut       fate = "hangs until its timeout"
	hangs          fate = "hangs into the next period"
	isKilled       fate = "is killed"
	diesUnrecorded fate = "dies between its end and its record"
)

func TestEveryPeriodOfAYearIsDoneOnceOrAHostSaysWhyNot(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the heap is small, and would be collected all the time
	// London's clocks change at night, Santiago's at midnight, and Lord Howe's by half an hour.
	for seed, name := range []string{"UTC", "Europe/London", "America/Santiago", "Australia/Lord_Howe"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		for _, every := range []time.Duration{24 * time.Hour, 6 * time.Hour} {
			t.Run(fmt.Sprint(name, " ", every), func(t *testing.T) {
				simulated(t, func(w world) {
					y := &year{world: w, bucket: w.Open(w.T), zone: zone, every: every, random: rand.New(rand.NewPCG(uint64(seed), uint64(every)))}
					y.play()
				})
			})
		}
	}
}

// year is one job's, in one zone.
type year struct {
	world
	bucket *controlplane.Datastore
	zone   *time.Location
	every  time.Duration
	random *rand.Rand
}

// shift is what happened when the hosts' crons fired once.
type shift struct {
	due time.Time

	mu         sync.Mutex
	runs       []fate
	toldDone   int
	inTheWay   int // hosts that left because of a holder from an earlier period
	complaints int // hosts that lived to report an error
}

func (y *year) play() {
	// The schedule comes from the calendar, and not from the code that names periods.
	first, last := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2028, 1, 1, 0, 0, 0, 0, time.UTC)
	if testing.Short() { // in which each zone's clocks change once
		first, last = time.Date(2027, 3, 26, 0, 0, 0, 0, time.UTC), time.Date(2027, 4, 7, 0, 0, 0, 0, time.UTC)
	}
	var shifts []*shift
	var hosts sync.WaitGroup
	for reading := first; reading.Before(last); reading = reading.Add(y.every) {
		s := &shift{due: y.firstMomentOf(reading)}
		time.Sleep(time.Until(s.due.Add(-time.Minute)))
		for host, itsFate := range y.drawFates(len(shifts)) {
			hosts.Go(func() { y.fire(s, hostClocks[host], itsFate) })
		}
		shifts = append(shifts, s)
	}
	hosts.Wait()

	seen := map[string]int{}
	for _, s := range shifts {
		seen[y.judge(s)]++
		for _, run := range s.runs {
			seen["a run that "+string(run)]++
		}
	}
	y.Log(seen)
	if !testing.Short() {
		require.Len(y, seen, 4+6, "some verdict or some fate never came up")
	}
}

// firstMomentOf returns when cron fires for a reading of the zone's clock: the first time that
// the clock shows it, or has jumped over it.
func (y *year) firstMomentOf(reading time.Time) time.Time {
	moment := reading.Add(-15 * time.Hour)
	for moment.In(y.zone).Format(time.DateTime) < reading.Format(time.DateTime) {
		moment = moment.Add(30 * time.Minute)
	}
	return moment
}

// drawFates mostly lets runs succeed, since standing by is what costs time here.
func (y *year) drawFates(number int) []fate {
	choices := []fate{succeeds}
	switch {
	case number == 5:
		choices = []fate{hangs}
	case number%50 == 3:
		choices = []fate{fails, timesOut}
	case number%10 == 1:
		choices = []fate{succeeds, fails, timesOut, isKilled, diesUnrecorded}
	}
	fates := make([]fate, len(hostClocks))
	for host := range fates {
		fates[host] = choices[y.random.IntN(len(choices))]
	}
	if survivor := y.random.IntN(len(fates)); fates[survivor] == isKilled || fates[survivor] == diesUnrecorded {
		fates[survivor] = succeeds // If every host dies, only a monitor can tell.
	}
	return fates
}

// fire does what the command does, as a new process on a host.
func (y *year) fire(s *shift, clockAhead time.Duration, itsFate fate) {
	time.Sleep(time.Until(s.due.Add(-clockAhead)))
	process := faultstore.Open(y.bucket, controlplane.Options{})
	o := lease.Options{Name: "backup", TTL: ttl}
	if itsFate == hangs {
		o.TTL = time.Hour // which spares thousands of renewals
	}
	l := y.over(process.Provider(), o)
	l.ShiftWallClock(func() time.Duration { return clockAhead })

	now := period.Of(time.Now().Add(clockAhead), y.every, y.zone)
	ran, err := l.RunOrStandBy(y.Context(), now.Name(), now.Limit(2*time.Minute), func(ctx context.Context, _ *lease.Hold) error {
		s.mu.Lock()
		s.runs = append(s.runs, itsFate)
		s.mu.Unlock()
		lasts := map[fate]time.Duration{timesOut: 10 * time.Second, hangs: y.every + 90*time.Minute}[itsFate]
		assert.NoError(y, pace.Sleep(ctx, lasts+200*time.Millisecond))
		if itsFate == isKilled || itsFate == diesUnrecorded {
			process.Inject(faultstore.Rule{Fault: faultstore.Deny()})
		}
		if itsFate == succeeds || itsFate == diesUnrecorded {
			return nil
		}
		return assert.AnError
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	held, isHeld := errors.AsType[*lease.HeldError](err)
	switch {
	case !ran && err == nil:
		s.toldDone++
	case isHeld && now.Follows(held.AcquiredAt):
		s.inTheWay++
	case err != nil && !errors.Is(err, controlplane.ErrAccessDenied):
		s.complaints++
	}
}

// judge checks a shift, and says how it went.
func (y *year) judge(s *shift) string {
	count := map[fate]int{}
	for _, run := range s.runs {
		count[run]++
	}
	what := fmt.Sprintf("at %s, the runs were %q, and %d hosts were told that it was done", s.due.In(y.zone), s.runs, s.toldDone)
	require.LessOrEqual(y, count[succeeds], 1, "a period that was done was run again: %s", what)
	switch {
	case count[succeeds] == 1:
		require.Equal(y, len(hostClocks), len(s.runs)+s.toldDone, "a host gave up on a period that got done: %s", what)
		if count[diesUnrecorded] > 0 {
			return "done again after a death"
		}
		return "done once"
	case s.toldDone > 0:
		require.Fail(y, "a period was skipped in silence", what)
	case s.inTheWay > 0:
		require.Equal(y, len(hostClocks), s.inTheWay, what)
		return "blocked by an earlier period"
	case count[hangs] == 0:
		require.Len(y, s.runs, len(hostClocks), "a host left without taking its turn: %s", what)
	}
	require.Positive(y, s.complaints, "no host said why: %s", what)
	return "failed, and said so"
}
