package lease_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
)

// These parts of the simulation check what is said of a job's periods.

// periodLog is what is known of one period.
type periodLog struct {
	succeeded atomic.Bool // some run's work has returned nil
	recorded  atomic.Bool // some caller has been told that it is done
}

// standBy comes for the period that all hosts share just now. The run fails if it is told to.
func (s *simulation) standBy(ctx context.Context, p *process, wait time.Duration, failing bool, work func(context.Context, *lease.Hold) error) {
	name := s.Elapsed().Truncate(periodLasts).String()
	known := &s.periods[s.Elapsed()/periodLasts]
	ran, err := p.lease.RunOrStandBy(ctx, name, wait, func(ctx context.Context, hold *lease.Hold) error {
		if known.recorded.Load() {
			s.Violate(p.Name, "the period's job ran again after it was done: "+name)
		}
		if err := work(ctx, hold); err != nil || failing {
			return assert.AnError
		}
		known.succeeded.Store(true)
		return nil
	})
	switch {
	case err == nil && !known.succeeded.Load():
		s.Violate(p.Name, "the period "+name+" was called done, and no run had succeeded")
	case err == nil && ran:
		known.recorded.Store(true)
		s.Note(p.Name, "period done", name)
	case err == nil:
		known.recorded.Store(true)
		s.Note(p.Name, "period found done", name)
	case errors.Is(err, lease.ErrHeld):
		s.Note(p.Name, "period left to a holder", name)
	}
}

// relieveFailedRuns has three hosts stand by together, once the storm is over. The first to run
// fails and the second crashes, so the third must do the job.
func (s *simulation) relieveFailedRuns() {
	const ttl = 3 * time.Second
	s.Note("cron", "relief of failed runs", "")
	var runs atomic.Int32
	var hosts sync.WaitGroup
	for host := range uint64(3) {
		p := s.NewProcess(fmt.Sprint("cron", host), storm.Mix(s.Seed+host), 3)
		l, err := lease.New(p.Provider(), lease.Options{TTL: ttl})
		assert.NoError(s, err)
		hosts.Go(func() {
			_, _ = l.RunOrStandBy(s.Context(), "the last", time.Minute, func(ctx context.Context, hold *lease.Hold) error { // two are meant to fail
				s.granted(p.Name, hold, ttl)
				time.Sleep(ttl)
				switch runs.Add(1) {
				case 1:
					return assert.AnError
				case 2:
					p.CrashAfter(time.Millisecond)
					<-ctx.Done()
				}
				return nil
			})
		})
	}
	hosts.Wait()
	if runs.Load() != 3 {
		s.Violate("cron", fmt.Sprintf("only %d of 3 standbys took their turn", runs.Load()))
	}
}
