package lease_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/conformance/faultstore"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
	"github.com/bucketplane/bucketplane/lease"
)

// loggingTo returns options with a logger. Read the log only once the lease is at rest.
func loggingTo(log io.Writer) lease.Options {
	return lease.Options{Logger: slog.New(slog.NewTextHandler(log, nil))}
}

func TestAWaitForAMovedHolderIsLoggedWithItsNamespace(t *testing.T) {
	simulated(t, func(w world) {
		w.Upgrade(w.T, "infra")
		w.Plant(w.T, "infra/"+key("fence", 7), foreignFence(7, ttl))

		var log bytes.Buffer
		w.requireRefused(w.over(w.provider(nil), loggingTo(&log)))
		require.Regexp(w, `level=WARN msg="an old client moved .* namespace=infra fence=8`, log.String())
	})
}

func TestAJobThatMustWaitForALowerRivalWarnsOnce(t *testing.T) {
	simulated(t, func(w world) {
		var log bytes.Buffer
		jumper, _ := w.jumper(loggingTo(&log))
		require.True(w, w.once(jumper, "monday", nil))
		require.Equal(w, 1, strings.Count(log.String(), "a rival with a lower floor"), log.String())
	})
}

func TestServeLogsAnOutageThatItWaitsOut(t *testing.T) {
	simulated(t, func(w world) {
		var log bytes.Buffer
		l, process := w.distant(loggingTo(&log), 0)
		time.AfterFunc(10*time.Minute, process.Inject(faultstore.Rule{Fault: faultstore.LoseRequest()}))

		err := l.Serve(w.Context(), func(context.Context, *lease.Hold) error { return assert.AnError })
		require.ErrorIs(w, err, assert.AnError)
		require.Contains(w, log.String(), `level=WARN msg="could not campaign for`)
	})
}

// slowLog takes a minute over each line, and counts those that it has finished.
type slowLog struct{ lines atomic.Int32 }

func (l *slowLog) Write(line []byte) (int, error) {
	time.Sleep(time.Minute)
	l.lines.Add(1)
	return len(line), nil
}

func TestAFailedAcquireHasFinishedLoggingWhenItReturns(t *testing.T) {
	simulated(t, func(w world) {
		var log slowLog
		late := w.provider(after(rig.Write, "fence-", func() { time.Sleep(ttl) }))
		_, err := w.over(late, loggingTo(&log)).TryAcquire(w.Context())
		require.ErrorIs(w, err, lease.ErrLost)
		require.EqualValues(w, 1, log.lines.Load(), "the watchdog's report of the loss")
	})
}
