package lease_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/testonly/storm"
	"github.com/bucketplane/bucketplane/lease"
)

// These parts of the simulation check that the lease does not stall.

// watchReleasedFences checks that a fence record which a release has vouched for is never left
// without one, whatever becomes of the pruners.
func (s *simulation) watchReleasedFences() {
	root := s.Bucket.Root()
	vouchedAt := map[int64]time.Time{}
	for ; !s.Calm(); time.Sleep(250 * time.Millisecond) {
		keys, err := root.List(s.Context(), layout.Writer)
		assert.NoError(s, err)
		var fences []int64
		var released int64
		for _, key := range keys {
			switch kind, n, _ := layout.WriterLease.Parse(key); kind {
			case layout.Fence:
				fences = append(fences, n)
			case layout.Released:
				released = max(released, n)
			}
		}
		for _, fence := range fences {
			at, vouched := vouchedAt[fence]
			if fence <= released {
				if !vouched {
					s.Note("watcher", "released fence seen", fmt.Sprint(fence))
				}
				vouchedAt[fence] = time.Now()
			} else if vouched {
				// A younger record is a late create of a number that had been pruned.
				record, err := root.Read(s.Context(), layout.WriterLease.Key(layout.Fence, fence))
				if err == nil && record.Age > time.Since(at) {
					s.Violate("watcher", fmt.Sprintf("fence %d was released, and is open again", fence))
				}
			}
		}
	}
}

// raceForAPeriod has hosts with different floors call RunOnce together, once the storm is over.
// Exactly one must run the job.
func (s *simulation) raceForAPeriod() {
	const ttl = 3 * time.Second
	time.Sleep(30 * time.Second) // so that every fence of the storm has expired
	s.Note("cron", "race for a period", "")
	s.mu.Lock()
	floor := s.floor
	s.mu.Unlock()

	var runs atomic.Int32
	var hosts sync.WaitGroup
	for host := range uint64(3) {
		p := s.NewProcess(fmt.Sprint("cron", host), storm.Mix(s.Seed+host), 3)
		l, err := lease.New(p.Provider(), lease.Options{TTL: ttl, Floor: floorOf(floor + 10*int64(host))})
		assert.NoError(s, err)
		hosts.Go(func() {
			_, err := l.RunOnce(s.Context(), "the last", func(_ context.Context, hold *lease.Hold) error {
				s.granted(p.Name, hold, ttl)
				runs.Add(1)
				return nil
			})
			assert.NoError(s, err)
		})
	}
	hosts.Wait()
	if runs.Load() != 1 {
		s.Violate("cron", fmt.Sprintf("the period's job ran %d times", runs.Load()))
	}
}
